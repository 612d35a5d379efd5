"""VGG, with torchvision's parameter names. Scripts use its `features` for perceptual losses."""

from __future__ import annotations

from typing import Any

import lucid
from lucid import Tensor, nn
from lucid._extras import require
from lucid._publishing import publish as _publish

_CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
_WIDTHS = (64, 128, 256, 512, 512)
_HIDDEN = 4096
# timm keeps the two hidden layers as convolutions, with the same numbers in the same order.
_TIMM_LAYERS = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}


class VGG(nn.Module):
    """Five stages of 3×3 convolutions, each ending in a pool, and three linear layers."""

    def __init__(self, depth: int, num_classes: int = 1000) -> None:
        super().__init__()
        self.features, channels = nn.Sequential(), 3
        for count, width in zip(_CONVOLUTIONS[depth], _WIDTHS, strict=True):
            for _ in range(count):
                self.features.extend([_convolution(channels, width), nn.ReLU(inplace=True)])
                channels = width
            self.features.append(nn.MaxPool2d(2))
        self.avgpool = nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential(
            *(_linear(channels * 7 * 7, _HIDDEN), nn.ReLU(inplace=True), nn.Dropout()),
            *(_linear(_HIDDEN, _HIDDEN), nn.ReLU(inplace=True), nn.Dropout()),
            _linear(_HIDDEN, num_classes),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


def _convolution(inputs: int, outputs: int) -> nn.Module:
    layer: Any = nn.Conv2d(inputs, outputs, 3, padding=1)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    nn.init.zeros_(layer.bias)
    return layer


def _linear(inputs: int, outputs: int) -> nn.Module:
    layer: Any = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.zeros_(layer.bias)
    return layer


def pretrained_vgg(depth: int, repository: str) -> VGG:
    """Return a VGG with the weights of one of timm's repositories on the hub."""
    hub = require("huggingface_hub", extra="models")
    weights = {}
    for name, weight in lucid.load(hub.hf_hub_download(repository, "model.safetensors")).items():
        layer, _, kind = name.rpartition(".")
        if layer in _TIMM_LAYERS:
            layer, weight = _TIMM_LAYERS[layer], weight.flatten(1) if kind == "weight" else weight
        weights[f"{layer}.{kind}"] = weight
    model = VGG(depth)
    model.load_state_dict(weights, assign=True)
    return model


_publish(__name__)
