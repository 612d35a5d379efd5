"""`torchvision.models`: ResNet and VGG. Weights come from the copies that timm publishes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from lucid import models, nn, transforms
from lucid._publishing import publish as _publish
from lucid.torch._vgg import VGG, pretrained_vgg

__all__ = [
    "ResNet18_Weights", "ResNet34_Weights", "ResNet50_Weights", "ResNet101_Weights",
    "ResNet152_Weights", "VGG11_Weights", "VGG13_Weights", "VGG16_Weights", "VGG19_Weights",
    "resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "vgg11", "vgg13", "vgg16",
    "vgg19",
]  # fmt: skip


@dataclass(frozen=True)
class _Weights:
    repository: str
    resize: int

    def transforms(self) -> transforms.Compose:
        """Return the preprocessing for a Pillow image with which these weights were scored."""
        normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        crop = transforms.CenterCrop(224)
        return transforms.Compose(
            [transforms.Resize(self.resize), crop, transforms.ToTensor(), normalize]
        )


def _choices(family: str, depth: int) -> SimpleNamespace:
    choices = {"IMAGENET1K_V1": _Weights(f"timm/{family}{depth}.tv_in1k", 256)}
    if depth >= 50:
        choices["IMAGENET1K_V2"] = _Weights(f"timm/{family}{depth}.tv2_in1k", 232)
    return SimpleNamespace(**choices, DEFAULT=choices[max(choices)])


def _build(
    family: str,
    depth: int,
    pretrained: bool = False,
    *,
    weights: Any = None,
    progress: bool = True,
    num_classes: int = 1000,
) -> nn.Module:
    name, choices = f"{family}{depth}", vars(_choices(family, depth))
    if weights is None and not pretrained:
        if family == "vgg":
            return VGG(depth, num_classes)
        return getattr(models, name)(num_classes=num_classes)
    chosen = choices.get("IMAGENET1K_V1" if weights in (None, True) else weights, weights)
    if chosen not in choices.values() or num_classes != 1000:
        raise ValueError(
            f"{name}: pretrained weights are one of {', '.join(choices)}, with 1000 classes, "
            f"but got {weights!r} with {num_classes}"
        )
    if family == "vgg":
        return pretrained_vgg(depth, chosen.repository)
    return models.from_pretrained(chosen.repository).train()


def _model(family: str, depth: int) -> tuple[Callable[..., nn.Module], SimpleNamespace]:
    return functools.partial(_build, family, depth), _choices(family, depth)


resnet18, ResNet18_Weights = _model("resnet", 18)
resnet34, ResNet34_Weights = _model("resnet", 34)
resnet50, ResNet50_Weights = _model("resnet", 50)
resnet101, ResNet101_Weights = _model("resnet", 101)
resnet152, ResNet152_Weights = _model("resnet", 152)
vgg11, VGG11_Weights = _model("vgg", 11)
vgg13, VGG13_Weights = _model("vgg", 13)
vgg16, VGG16_Weights = _model("vgg", 16)
vgg19, VGG19_Weights = _model("vgg", 19)


_publish(__name__)
