import collections
import copy
import dataclasses
import functools
import importlib
import io
import pickle
import sys
import types

import numpy as np
import pytest
from PIL import Image

import lucid
import lucid.torch as torch

SAME = {
    "zeros": "zeros",
    "conv2d": "nn.functional.conv2d",
    "nn.Linear": "nn.Linear",
    "nn.parameter.Parameter": "nn.Parameter",
    "nn.modules.module.Module": "nn.Module",
    "nn.functional.relu": "nn.functional.relu",
    "nn.init.normal_": "nn.init.normal_",
    "nn.init.xavier_uniform": "nn.init.xavier_uniform_",
    "optim.optimizer.required": "optim.optimizer.required",
    "autograd.function.once_differentiable": "autograd.function.once_differentiable",
    "autograd.profiler.record_function": "profiler.record_function",
    "nn.utils.rnn.pad_sequence": "nn.utils.rnn.pad_sequence",
    "optim.optimizer.Optimizer": "optim.Optimizer",
    "optim.lr_scheduler.StepLR": "optim.lr_scheduler.StepLR",
    "utils.data.sampler.Sampler": "data.Sampler",
    "utils.data.distributed.DistributedSampler": "data.DistributedSampler",
    "autograd.function.Function": "autograd.Function",
    "distributions.categorical.Categorical": "distributions.Categorical",
    "vision.transforms.functional.resize": "transforms.functional.resize",
    "vision.datasets.MNIST": "datasets.MNIST",
}


@pytest.mark.parametrize("name", SAME)
def test_a_name_is_lucids_own_object_by_attribute_and_by_import(name):
    expected = functools.reduce(getattr, SAME[name].split("."), lucid)
    assert functools.reduce(getattr, name.split("."), torch) is expected
    module, _, last = f"lucid.torch.{name}".rpartition(".")
    assert getattr(importlib.import_module(module), last) is expected


@pytest.mark.parametrize(
    "code, message",
    [
        ("torch.nonesuch", r"Lucid lacks torch\.nonesuch\."),
        ("torch.nn.Nonesuch", r"Lucid lacks torch\.nn\.Nonesuch\."),
        ("from lucid.torch.nn import Nonesuch", r"Lucid lacks torch\.nn\.Nonesuch\."),
        ("import lucid.torch.utils.mkldnn", r"Lucid lacks torch\.utils\.mkldnn\."),
        ("torch.vision.models.alexnet", r"Lucid lacks torchvision\.models\.alexnet\."),
        ("from lucid.torch.vision.models import alexnet", r"lacks torchvision\.models\.alexnet"),
        ("torch.vision.datasets.LSUN", "ImageFolder"),
        ("torch.jit.freeze", "no TorchScript"),
        ("torch.onnx.verification", "ONNX"),
        ("torch.sparse_bsr_tensor", "to_dense"),
    ],
)
def test_a_missing_name_says_that_lucid_lacks_it(code, message):
    with pytest.raises((AttributeError, ImportError), match=message):
        exec(code, {"torch": torch})


def test_star_imports_and_dir():
    names = {}
    exec("from lucid.torch import *\nfrom lucid.torch.nn import *", names)
    assert names["Tensor"] is torch.Tensor and names["Linear"] is lucid.nn.Linear
    assert {"DataParallel", "Linear"} <= set(dir(torch.nn))


def test_names_can_be_looked_up_in_a_modules_dict():
    assert "resnet152" in vars(torch.vision.models) and "Adadelta" in vars(torch.optim)
    assert vars(torch)["Tensor"] is torch.Tensor is not lucid.Tensor


def test_the_version_is_ordered_by_number():
    version = torch.__version__
    assert "2.9" < version < "2.100" and (2, 13) <= version <= "2.13.0" and version > (1, 13, 1)
    assert version.split(".")[:2] == ["2", "13"]


def test_questions_about_the_build():
    assert torch.version.cuda is torch.backends.cudnn.version() is None
    assert not (torch.xpu.is_available() or torch.compiler.is_compiling())
    assert torch.compiler.disable(len) is len and torch.get_default_device() == "cpu"


def test_constructors():
    assert torch.Tensor(2, 3).shape == torch.Tensor(torch.Size([2, 3])).shape == (2, 3)
    assert (torch.Tensor().shape, torch.LongTensor(4).shape) == ((0,), (4,))
    assert torch.Tensor([2, 3]).tolist() == torch.Tensor((2, 3)).tolist() == [2, 3]
    assert torch.Tensor([1]).dtype == torch.FloatTensor(np.ones(1)).dtype == lucid.float32
    assert torch.cuda.LongTensor([1.5]).tolist() == [1] and torch.cuda.FloatTensor(1).is_gpu
    with pytest.raises(TypeError, match=r"torch\.tensor"):
        torch.Tensor(1.5)


def test_types():
    x = torch.Tensor([1])
    assert type(x) is lucid.Tensor and type(x) == torch.Tensor  # noqa: E721
    assert isinstance(torch.nn.Parameter(x), torch.Tensor) and not isinstance(1, torch.Tensor)
    assert isinstance(x, torch.FloatTensor) and not isinstance(x, torch.LongTensor)
    assert isinstance(x, torch.autograd.Variable) and torch.Tensor.add(x, 1).item() == 2
    assert x.type(torch.LongTensor).dtype == x.type("torch.LongTensor").dtype == lucid.int64
    assert x.long().type(torch.Tensor).dtype == lucid.float32
    assert x.type(torch.cuda.FloatTensor).is_gpu and x.type() == "torch.FloatTensor"

    class Mine(torch.Tensor):
        pass

    assert isinstance(Mine([1]), Mine) and not isinstance(x, Mine)


def test_the_default_tensor_type():
    torch.set_default_tensor_type("torch.cuda.FloatTensor")
    assert torch.ones(1).is_gpu
    torch.set_default_tensor_type(torch.DoubleTensor)
    made = torch.Tensor([1])
    torch.set_default_tensor_type("torch.FloatTensor")
    assert (made.dtype, torch.ones(1).dtype) == (lucid.float64, lucid.float32)


def test_private_base_classes():
    modules = torch.nn.modules
    assert isinstance(torch.nn.BatchNorm2d(1), modules.batchnorm._BatchNorm)
    assert isinstance(torch.nn.ConvTranspose1d(1, 1, 1), modules.conv._ConvNd)
    assert isinstance(torch.nn.CrossEntropyLoss(), modules.loss._Loss)
    assert (modules.utils._pair(3), modules.utils._pair([1, 2])) == ((3, 3), (1, 2))


def test_patching_the_class_reaches_every_tensor():
    torch.Tensor.twice = lambda self: 2 * self
    assert lucid.ones(1).twice().item() == 2
    del torch.Tensor.twice
    assert not hasattr(lucid.ones(1), "twice")


def test_a_variable_is_a_new_leaf_on_the_same_memory():
    data = torch.ones(2)
    variable = torch.autograd.Variable(data, requires_grad=True)
    data.add_(1)
    (grad,) = torch.autograd.grad((variable**2).sum(), variable)
    assert grad.tolist() == [4, 4] and not data.requires_grad


def test_axis_gives_indices_too():
    x = torch.tensor([[1, 5], [7, 3]])
    assert torch.max(x, axis=1)[1].tolist() == [1, 0] and torch.min(x, axis=1)[0].tolist() == [1, 3]


def test_devices():
    for name in (
        "cuda",
        "cuda:0",
        "mps",
        torch.device("cuda", 0),
        torch.accelerator.current_accelerator(),
    ):
        assert torch.ones(1, device=name).is_gpu and torch.ones(1).to(name).is_cuda
    assert torch.cuda.device_count() == 1 and torch.backends.mps.is_available()
    torch.cuda.set_device(0)
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    with pytest.raises(RuntimeError, match="index"):
        torch.cuda.set_device(1)


def test_the_gpus_random_state_restores():
    states = torch.cuda.get_rng_state_all()
    first = torch.rand(3, device="cuda")
    torch.cuda.set_rng_state_all(states)
    assert torch.equal(torch.rand(3, device="cuda"), first)


def test_compile_returns_its_argument():
    model = torch.nn.ReLU()
    assert torch.compile(model) is torch.compile(mode="max-autotune")(model) is model


def test_data_parallel_keeps_the_keys_and_moves_the_input(device):
    model = torch.nn.DataParallel(torch.nn.Linear(1, 1).to(device))
    assert list(model.state_dict()) == ["module.weight", "module.bias"]
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin(torch.zeros(1)).item() == model.module.bias.item()


def test_a_whole_model_is_saved_as_data_rather_than_lost(tmp_path):
    model, config = torch.nn.Linear(2, 1), dataclasses.make_dataclass("Config", ["depth"])(3)
    counts = collections.Counter("aab")
    state = {"parts": [model, config], "best": torch.arange(3).max(0), "counts": counts}
    with pytest.warns(UserWarning, match=r"Config as a Simple.*Linear as its state_dict"):
        torch.save(state, tmp_path / "a.pt")
    loaded = torch.load(tmp_path / "a.pt")
    assert torch.equal(loaded["parts"][0]["weight"], model.weight) and loaded["parts"][1].depth == 3
    assert loaded["best"] == (2, 2) and loaded["counts"].most_common() == counts.most_common()
    with pytest.raises(TypeError, match=r"obj\[1\] is a builtin"):
        torch.save([model, len], tmp_path / "a.pt")


def test_image_grids():
    images = torch.tensor([2.0, 4.0, 6.0]).reshape(3, 1, 1, 1)
    file = io.BytesIO()
    torch.vision.utils.save_image(
        images, file, "PNG", nrow=2, padding=1, normalize=True, pad_value=1
    )
    expected = np.full((5, 5, 3), 255)
    expected[1, 1], expected[1, 3] = 0, 128
    assert (np.asarray(Image.open(file)) == expected).all()


def test_sixteen_bit_images_are_rounded_once():
    images, file = torch.linspace(0, 1, 200).bfloat16().reshape(1, 1, 200), io.BytesIO()
    torch.vision.utils.save_image(images, file, "PNG")
    expected = np.floor(images.double().numpy()[0] * 255 + 0.5)
    assert (np.asarray(Image.open(file))[..., 0] == expected).all()


def test_transforms_v2():
    v2 = torch.vision.transforms.v2
    steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    assert steps(Image.new("L", (1, 1), 255)).tolist() == [[[1]]]


def test_torchvision_weights_name_their_copies(monkeypatch):
    asked, models = [], torch.vision.models
    monkeypatch.setattr(
        lucid.models, "from_pretrained", lambda name: asked.append(name) or lucid.nn.ReLU().eval()
    )
    assert models.resnet18(pretrained=True).training
    models.resnet50(weights=models.ResNet50_Weights.DEFAULT)
    models.resnet50(weights="IMAGENET1K_V1")
    assert asked == ["timm/resnet18.tv_in1k", "timm/resnet50.tv2_in1k", "timm/resnet50.tv_in1k"]
    with pytest.raises(ValueError, match="IMAGENET1K_V1"):
        models.resnet18(weights="IMAGENET1K_V2")


def test_vgg_takes_its_weights_from_timms_layout(monkeypatch, tmp_path):
    monkeypatch.setattr("lucid.torch._vgg._WIDTHS", (4, 4, 4, 4, 4))
    monkeypatch.setattr("lucid.torch._vgg._HIDDEN", 5)
    original = torch.vision.models.vgg16()
    weights = {f"features.{name}": t for name, t in original.features.state_dict().items()}
    for name, index, shape in [
        ("pre_logits.fc1", 0, (5, 4, 7, 7)),
        ("pre_logits.fc2", 3, (5, 5, 1, 1)),
        ("head.fc", 6, (1000, 5)),
    ]:
        layer = original.classifier[index]
        weights |= {f"{name}.weight": layer.weight.reshape(shape), f"{name}.bias": layer.bias}
    (tmp_path / "timm/vgg16.tv_in1k").mkdir(parents=True)
    lucid.save(weights, tmp_path / "timm/vgg16.tv_in1k/model.safetensors")
    hub = types.SimpleNamespace(hf_hub_download=tmp_path.joinpath)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    loaded = torch.vision.models.vgg16(weights=torch.vision.models.VGG16_Weights.IMAGENET1K_V1)
    for ours, theirs in zip(loaded.parameters(), original.parameters(), strict=True):
        assert torch.equal(ours, theirs) and ours.requires_grad


def test_a_resnets_children_in_turn_are_the_resnet():
    model, images = torch.vision.models.resnet18().eval(), torch.randn(1, 3, 32, 32)
    features = torch.nn.Sequential(*list(model.children())[:-1])
    assert torch.equal(model.fc(features(images).flatten(1)), model(images))
