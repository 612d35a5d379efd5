"""The residual networks' sizes, loading and training."""

import json

import pytest
from numpy.testing import assert_allclose

import lucid
from lucid import models
from lucid.nn import functional as F


@pytest.mark.parametrize("name, count", [("resnet18", 11_689_512), ("resnet50", 25_557_032)])
def test_published_parameter_counts(name, count):
    assert sum(p.numel() for p in getattr(models, name)().parameters()) == count


def test_loads_a_folder_in_the_layout_of_timm(tmp_path):
    saved, images = models.resnet18(num_classes=3).eval(), lucid.randn(1, 3, 32, 32)
    assert {"layer2.0.downsample.1.running_var", "fc.bias"} < set(saved.state_dict())
    lucid.save(saved.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "resnet18", "num_classes": 3}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_allclose(models.from_pretrained(tmp_path)(images).numpy(), saved(images).numpy())


@pytest.mark.parametrize("bottleneck", [False, True])
def test_learns_a_batch(bottleneck, device):
    lucid.manual_seed(0)
    model = models.ResNet((1, 2, 1, 1), 4, bottleneck=bottleneck, width=2).to(device)
    images, labels = lucid.randn(4, 3, 20, 20).to(device), lucid.arange(4).to(device)
    optimizer, losses = lucid.optim.SGD(model.parameters(), lr=0.01), []
    for _ in range(6):
        optimizer.zero_grad()
        losses.append(F.cross_entropy(model(images), labels))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1].item() < losses[0].item()
