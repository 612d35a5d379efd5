"""Builds a model from a folder or hub repository in the layout of transformers or timm."""

import glob
import os
import warnings
from pathlib import Path
from typing import Any

import lucid
from lucid import Tensor, nn
from lucid._extras import require
from lucid.models._config import Config, arguments, family_of, read_json, refusal, unknown_fields
from lucid.models._gpt2 import GPT2
from lucid.models._language_model import LanguageModel
from lucid.models._llama import Llama

Weights = dict[str, Tensor]

_WEIGHT_FILES = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
)
_DEPTHS = ("n_layer", "num_hidden_layers")
_WIDTHS = (
    *("vocab_size", "n_positions", "n_embd", "n_inner", "hidden_size", "intermediate_size"),
    *("num_attention_heads", "num_key_value_heads", "head_dim", "num_classes"),
)


def from_pretrained(
    name_or_folder: str | os.PathLike[str],
    *,
    revision: str | None = None,
    dtype: lucid.dtype = lucid.float32,
) -> nn.Module:
    """Return a pretrained GPT-2, Llama or ResNet, on the CPU and in eval mode.

    Args:
        name_or_folder: A folder with `config.json` and the weights, or else the name of a model
            on the Hugging Face hub, such as "distilbert/distilgpt2", which is downloaded once.
        revision: A branch, tag or commit of the hub's repository.
        dtype: That of the model. A language model generates faster in 16 bits.
    """
    if not (isinstance(dtype, lucid.dtype) and dtype.is_floating_point):
        raise TypeError(f"from_pretrained: dtype must be a floating-point dtype, got {dtype!r}")
    if isinstance(name_or_folder, os.PathLike) or os.path.exists(name_or_folder):
        if revision is not None:
            raise ValueError(f"from_pretrained: the folder {name_or_folder} has no revisions")
        folder = Path(name_or_folder)
    else:
        folder = _download(name_or_folder, revision)
    config = read_json(folder / "config.json")
    family = family_of(config, folder)
    options = arguments(config, family)
    if unknown := unknown_fields(config, family):
        warnings.warn(
            f"from_pretrained: Lucid does not know {', '.join(unknown)} in config.json, and builds "
            "the model without. If they matter, its results differ from the published ones.",
            stacklevel=2,
        )
    weights = _read_weights(folder)
    _check_sizes(options, weights)
    if family.build is GPT2:
        weights = _gpt2_weights(weights)
        _settle_tying(weights, "wte.weight", options, default=True)
    elif family.build is Llama:
        weights = {k.removeprefix("model."): v for k, v in weights.items() if "rotary_emb" not in k}
        _settle_tying(weights, "embed_tokens.weight", options, default=False)
    model: Any = nn.utils.skip_init(family.build, **options)  # type: ignore[arg-type]
    model.to(dtype).load_state_dict(weights)
    if isinstance(model, LanguageModel):
        if (folder / "generation_config.json").is_file():
            config |= read_json(folder / "generation_config.json")
        model.eos_token_id, pad = config.get("eos_token_id"), config.get("pad_token_id")
        is_token = type(pad) is int and 0 <= pad < model.lm_head.out_features
        model.pad_token_id = pad if is_token else None
    return model.eval()


def _download(name: str, revision: str | None) -> Path:
    if name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise FileNotFoundError(f"from_pretrained: there is no folder {name}")
    hub = require("huggingface_hub", extra="models")

    def fetch(*patterns: str) -> Path:
        return Path(hub.snapshot_download(name, revision=revision, allow_patterns=list(patterns)))

    folder = fetch("config.json", "generation_config.json")
    config = read_json(folder / "config.json")
    arguments(config, family_of(config, name))  # Refuse before the long download.
    for file in _WEIGHT_FILES:
        if (path := fetch(file) / file).is_file():
            shards = read_json(path).get("weight_map") if path.suffix == ".json" else None
            if isinstance(shards, dict) and shards:
                fetch(*sorted({glob.escape(str(shard)) for shard in shards.values()}))
            break
    return folder


def _read_weights(folder: Path) -> Weights:
    for name in _WEIGHT_FILES:
        if (folder / name).is_file():
            weights = lucid.load(folder / name, map_location="cpu")
            if not isinstance(weights, dict) or not all(map(lucid.is_tensor, weights.values())):
                raise ValueError(f"from_pretrained: {folder / name} is not a flat state_dict")
            return weights
    raise FileNotFoundError(f"from_pretrained: {folder} has none of {_WEIGHT_FILES}")


def _check_sizes(options: Config, weights: Weights) -> None:
    """Refuse sizes that the weights cannot have, before a model of those sizes is built."""
    longest = max((size for weight in weights.values() for size in weight.shape), default=0)
    for name, most in (
        dict.fromkeys(_DEPTHS, len(weights)) | dict.fromkeys(_WIDTHS, longest)
    ).items():
        if not 0 <= options.get(name, 0) <= most:
            found = f"the weights are {len(weights)} tensors with no dimension over {longest}"
            raise refusal(name, options[name], found)


def _gpt2_weights(weights: Weights) -> Weights:
    converted = {}
    for name, weight in weights.items():
        if name.endswith((".attn.bias", ".attn.masked_bias")):  # stored causal masks
            continue
        transposed = name.endswith((".c_attn.weight", ".c_proj.weight", ".c_fc.weight"))
        converted[name.removeprefix("transformer.")] = weight.T if transposed else weight
    return converted


def _settle_tying(weights: Weights, embedding: str, options: Config, default: bool) -> None:
    """Files hold a tied matrix once, under either of its names. Two that differ are not tied."""
    head, is_tied = "lm_head.weight", options.get("tie_word_embeddings", default)
    stored = [weights[name] for name in (embedding, head) if name in weights]
    if len(stored) == 1 and not is_tied:
        missing = embedding if head in weights else head
        raise refusal("tie_word_embeddings", False, f"the weights have no {missing}")
    if len(stored) == 1:
        weights[embedding] = weights[head] = stored[0]
    elif stored and is_tied and not lucid.equal(stored[0], stored[1].to(stored[0].dtype)):
        options["tie_word_embeddings"] = False
        warnings.warn(
            f"from_pretrained: the stored {head} differs from {embedding}, so they are left "
            "untied. Set tie_word_embeddings to false in config.json.",
            stacklevel=3,
        )
