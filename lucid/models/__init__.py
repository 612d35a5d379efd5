"""ResNet, GPT-2 and Llama, short enough to read, and their pretrained weights."""

from lucid._publishing import publish as _publish
from lucid.models._gpt2 import GPT2
from lucid.models._language_model import KeyValueCache, LanguageModel
from lucid.models._llama import Llama
from lucid.models._pretrained import from_pretrained
from lucid.models._resnet import ResNet, resnet18, resnet34, resnet50, resnet101, resnet152

__all__ = [
    "GPT2",
    "KeyValueCache",
    "LanguageModel",
    "Llama",
    "ResNet",
    "from_pretrained",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
]

_publish(__name__)
