"""`torchvision.models`: the ResNets. Their weights come from the copies that timm publishes."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from lucid import models, nn, transforms

__all__ = [
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
]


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


def _choices(depth: int) -> SimpleNamespace:
    choices = {"IMAGENET1K_V1": _Weights(f"timm/resnet{depth}.tv_in1k", 256)}
    if depth >= 50:
        choices["IMAGENET1K_V2"] = _Weights(f"timm/resnet{depth}.tv2_in1k", 232)
    return SimpleNamespace(**choices, DEFAULT=choices[max(choices)])


def _resnet(
    depth: int,
    pretrained: bool = False,
    *,
    weights: Any = None,
    progress: bool = True,
    num_classes: int = 1000,
) -> nn.Module:
    name, choices = f"resnet{depth}", vars(_choices(depth))
    if weights is None and not pretrained:
        return getattr(models, name)(num_classes=num_classes)
    chosen = choices.get(weights or "IMAGENET1K_V1", weights)
    if chosen not in choices.values() or num_classes != 1000:
        raise ValueError(
            f"{name}: pretrained weights are one of {', '.join(choices)}, with 1000 classes, "
            f"but got {weights!r} with {num_classes}"
        )
    return models.from_pretrained(chosen.repository).train()


_DEPTHS = (18, 34, 50, 101, 152)
resnet18, resnet34, resnet50, resnet101, resnet152 = (
    functools.partial(_resnet, d) for d in _DEPTHS
)
ResNet18_Weights, ResNet34_Weights, ResNet50_Weights, ResNet101_Weights, ResNet152_Weights = map(
    _choices, _DEPTHS
)
