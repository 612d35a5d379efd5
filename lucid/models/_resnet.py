"""Residual networks, with the parameter names of torchvision and timm."""

from collections.abc import Sequence

from lucid import Tensor, nn
from lucid.nn import functional as F


def _conv(channels: int, out_channels: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(channels, out_channels, kernel, stride, padding=kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


def _shortcut(channels: int, out_channels: int, stride: int) -> nn.Module:
    if stride == 1 and channels == out_channels:
        return nn.Identity()
    return nn.Sequential(_conv(channels, out_channels, 1, stride), nn.BatchNorm2d(out_channels))


class BasicBlock(nn.Module):
    """Two 3×3 convolutions beside a shortcut."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(channels, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3), nn.BatchNorm2d(width)
        self.downsample = _shortcut(channels, width, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class Bottleneck(nn.Module):
    """A 3×3 convolution between two 1×1, the last to four times its width, beside a shortcut."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(channels, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _conv(width, 4 * width, 1), nn.BatchNorm2d(4 * width)
        self.downsample = _shortcut(channels, 4 * width, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = F.relu(self.bn1(self.conv1(x)))
        y = F.relu(self.bn2(self.conv2(y)))
        return F.relu(self.bn3(self.conv3(y)) + self.downsample(x))


class ResNet(nn.Module):
    """Maps (N, 3, H, W) images to (N, num_classes) logits.

    Args:
        layers: The number of blocks in each of the four stages.
        bottleneck: Use the three-convolution blocks of ResNet-50 and deeper.
        width: The channels of the first stage; each later one doubles them.

    >>> model = lucid.models.ResNet((1, 1, 1, 1), num_classes=10, width=4)
    >>> tuple(model(lucid.randn(2, 3, 32, 32)).shape)
    (2, 10)
    """

    def __init__(
        self,
        layers: Sequence[int],
        num_classes: int = 1000,
        *,
        bottleneck: bool = False,
        width: int = 64,
    ) -> None:
        super().__init__()
        if len(layers) != 4 or min(layers) < 1:
            raise ValueError(f"ResNet: layers must be four positive counts, not {layers}")
        block, expansion = (Bottleneck, 4) if bottleneck else (BasicBlock, 1)
        self.conv1, self.bn1 = _conv(3, width, 7, stride=2), nn.BatchNorm2d(width)
        self.relu = nn.ReLU()  # a child, so that `nn.Sequential(*children[:-1])` gives features
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        channels, stages = width, []
        for index, depth in enumerate(layers):
            blocks = []
            for position in range(depth):
                stride = 2 if index > 0 and position == 0 else 1
                blocks.append(block(channels, width * 2**index, stride))
                channels = expansion * width * 2**index
            stages.append(nn.Sequential(*blocks))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(channels, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(images))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


def resnet18(*, num_classes: int = 1000) -> ResNet:
    """Return an untrained ResNet-18."""
    return ResNet((2, 2, 2, 2), num_classes)


def resnet34(*, num_classes: int = 1000) -> ResNet:
    """Return an untrained ResNet-34."""
    return ResNet((3, 4, 6, 3), num_classes)


def resnet50(*, num_classes: int = 1000) -> ResNet:
    """Return an untrained ResNet-50."""
    return ResNet((3, 4, 6, 3), num_classes, bottleneck=True)


def resnet101(*, num_classes: int = 1000) -> ResNet:
    """Return an untrained ResNet-101."""
    return ResNet((3, 4, 23, 3), num_classes, bottleneck=True)


def resnet152(*, num_classes: int = 1000) -> ResNet:
    """Return an untrained ResNet-152."""
    return ResNet((3, 8, 36, 3), num_classes, bottleneck=True)
