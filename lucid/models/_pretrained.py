"""Builds a model from a folder or hub repository in the layout of transformers or timm."""

import inspect
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lucid
from lucid import Tensor, nn
from lucid._extras import require
from lucid.models._gpt2 import GPT2
from lucid.models._llama import Llama
from lucid.models._resnet import ResNet, resnet18, resnet34, resnet50, resnet101, resnet152

Config = dict[str, Any]
Weights = dict[str, Tensor]

MAX_CONFIG_BYTES = 16 * 2**20
_SAFETENSORS = ("model.safetensors", "model.safetensors.index.json")
_PICKLED = "pytorch_model.bin"
_RESNETS = {f.__name__: f for f in (resnet18, resnet34, resnet50, resnet101, resnet152)}


def from_pretrained(
    name_or_folder: str | os.PathLike[str], *, revision: str | None = None
) -> nn.Module:
    """Return a pretrained GPT-2, Llama or ResNet: in float32, on the CPU and in eval mode.

    Args:
        name_or_folder: A folder with `config.json` and the weights, or else the name of a model
            on the Hugging Face hub, such as "distilbert/distilgpt2", which is downloaded once.
        revision: A branch, tag or commit of the hub's repository.
    """
    if isinstance(name_or_folder, os.PathLike) or os.path.exists(name_or_folder):
        if revision is not None:
            raise ValueError(f"from_pretrained: the folder {name_or_folder} has no revisions")
        folder = Path(name_or_folder)
    else:
        folder = _download(name_or_folder, revision)
    config = _read_config(folder / "config.json")
    build = _builder(config, folder)
    model, weights = build(config, _read_weights(folder))
    model.load_state_dict(weights)
    if not isinstance(model, ResNet):
        if (folder / "generation_config.json").is_file():
            config |= _read_config(folder / "generation_config.json")
        model.eos_token_id = config.get("eos_token_id")
    return model.eval()


def _download(name: str, revision: str | None) -> Path:
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise FileNotFoundError(f"from_pretrained: there is no folder {name}")
    hub = require("huggingface_hub", extra="models")

    def fetch(*patterns: str) -> Path:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(patterns)))

    folder = fetch("config.json", "generation_config.json")
    _builder(_read_config(folder / "config.json"), name)  # Refuse before the long download.
    folder = fetch(*_SAFETENSORS, "model-*.safetensors")
    return folder if any((folder / file).is_file() for file in _SAFETENSORS) else fetch(_PICKLED)


def _read_config(path: Path) -> Config:
    if not path.is_file():
        raise FileNotFoundError(f"from_pretrained: {path.parent} is no folder with a {path.name}")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise ValueError(f"from_pretrained: {path} is over the limit of {MAX_CONFIG_BYTES} bytes")
    try:
        config = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"from_pretrained: {path} is not valid JSON: {error}") from None
    if not isinstance(config, dict):
        raise ValueError(f"from_pretrained: {path} must hold a JSON object")
    return config


def _read_weights(folder: Path) -> Weights:
    for name in (*_SAFETENSORS, _PICKLED):
        if (folder / name).is_file():
            weights = lucid.load(folder / name)
            if not isinstance(weights, dict) or not all(map(lucid.is_tensor, weights.values())):
                raise ValueError(f"from_pretrained: {folder / name} is not a flat state_dict")
            return weights
    raise FileNotFoundError(f"from_pretrained: {folder} has none of {(*_SAFETENSORS, _PICKLED)}")


def _kind(config: Config) -> str:
    return str(config.get("model_type", config.get("architecture")))


def _builder(config: Config, source: object) -> Callable[[Config, Weights], tuple[Any, Weights]]:
    kind = _kind(config)
    builders = {"gpt2": _gpt2, "llama": _llama} | dict.fromkeys(_RESNETS, _resnet)
    if kind not in builders:
        raise ValueError(
            f"from_pretrained: {source} holds a model of type {kind!r}. Lucid has gpt2 and llama "
            f"in the layout of transformers, and {', '.join(_RESNETS)} in that of timm."
        )
    return builders[kind]


def _gpt2(config: Config, weights: Weights) -> tuple[GPT2, Weights]:
    _refuse_others(
        config,
        activation_function=("gelu_new", "gelu_pytorch_tanh"),
        scale_attn_weights=(True,),
        scale_attn_by_inverse_layer_idx=(False,),
        add_cross_attention=(False,),
    )
    converted = {}
    for name, weight in weights.items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):  # stored causal masks
            continue
        transposed = name.endswith((".c_attn.weight", ".c_proj.weight", ".c_fc.weight"))
        converted[name.removeprefix("transformer.")] = weight.T if transposed else weight
    if config.get("tie_word_embeddings", True):
        _tie(converted, "wte.weight")
    _check_sizes(config, converted, "n_layer", "vocab_size", "n_positions", "n_embd", "n_inner")
    return _construct(GPT2, config), converted


def _llama(config: Config, weights: Weights) -> tuple[Llama, Weights]:
    _refuse_others(config, hidden_act=("silu",), attention_bias=(False,), mlp_bias=(False,))
    if rope := config.get("rope_parameters"):  # Newer files keep the rotary options together.
        config = {**config, **rope, "rope_scaling": rope}
    converted = {k.removeprefix("model."): v for k, v in weights.items() if "rotary_emb" not in k}
    if config.get("tie_word_embeddings", False):
        _tie(converted, "embed_tokens.weight")
    widths = "vocab_size", "hidden_size", "intermediate_size", "num_attention_heads", "head_dim"
    _check_sizes(config, converted, "num_hidden_layers", *widths)
    return _construct(Llama, config), converted


def _resnet(config: Config, weights: Weights) -> tuple[ResNet, Weights]:
    _refuse_others(config, model_args=({},), global_pool=("avg",))
    _check_sizes(config, weights, None, "num_classes")
    return _construct(_RESNETS[_kind(config)], config), weights


def _construct(model: Any, config: Config) -> Any:
    """Call a class or function with the options that it names, and draw no initial values."""
    parameters = inspect.signature(model).parameters
    if missing := [k for k, p in parameters.items() if p.default is p.empty and k not in config]:
        raise ValueError(f"from_pretrained: config.json lacks {', '.join(missing)}")
    return nn.utils.skip_init(model, **{k: config[k] for k in parameters if k in config})


def _refuse_others(config: Config, **supported: tuple[Any, ...]) -> None:
    """Refuse options that would change the results, rather than load a different model."""
    for name, values in supported.items():
        if config.get(name) not in (None, *values):
            raise ValueError(
                f"from_pretrained: config.json sets {name}={config[name]!r}, "
                f"but Lucid supports only {' or '.join(map(repr, values))}"
            )


def _check_sizes(config: Config, weights: Weights, depth: str | None, *widths: str) -> None:
    """Refuse sizes that the weights cannot have, before a model of those sizes is built."""
    longest = max((size for weight in weights.values() for size in weight.shape), default=0)
    for name in filter(None, (depth, *widths)):
        size, most = config.get(name), len(weights) if name == depth else longest
        if size is not None and not (type(size) is int and 0 <= size <= most):
            raise ValueError(
                f"from_pretrained: config.json sets {name}={size!r}, but the weights are "
                f"{len(weights)} tensors with no dimension over {longest}"
            )


def _tie(weights: Weights, embedding: str) -> None:
    """Files hold a tied matrix once, under either of its names."""
    for name, other in ((embedding, "lm_head.weight"), ("lm_head.weight", embedding)):
        if name in weights:
            weights.setdefault(other, weights[name])
