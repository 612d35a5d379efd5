"""Reads a `config.json`. Each field is honoured, refused, known to be harmless, or warned of."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lucid.models._gpt2 import GPT2
from lucid.models._llama import ROPE_FIELDS, Llama
from lucid.models._resnet import resnet18, resnet34, resnet50, resnet101, resnet152

Config = dict[str, Any]

MAX_CONFIG_BYTES = 16 * 2**20
_TYPES: dict[Any, tuple[str, list[type]]] = {
    bool: ("true or false", [bool]),
    int: ("an integer", [int]),
    int | None: ("an integer", [int]),
    float: ("a number", [int, float]),
}


@dataclass(frozen=True)
class Family:
    """How to read the fields of one kind of model. The arguments of `build` are honoured."""

    build: Callable[..., Any]
    #: The fields that would change the results, with the values that Lucid has.
    only: Mapping[str, tuple[Any, ...]]
    #: The fields that cannot change the logits or their gradients, or that are read elsewhere.
    harmless: str
    #: Other names of arguments, which win over the usual ones.
    aliases: Mapping[str, str] = field(default_factory=dict)
    #: The classes of transformers that compute what `build` does.
    architectures: tuple[str, ...] = ()


_TRANSFORMERS_ONLY = {
    "is_causal": (True,),
    "add_cross_attention": (False,),
    "is_encoder_decoder": (False,),
    "pruned_heads": ({},),
    "quantization_config": (),
}
_TRANSFORMERS_HARMLESS = """
    model_type architectures transformers_version transformers.js_config _name_or_path name_or_path
    _commit_hash _from_model_config unsloth_version unsloth_fixed tokenizer_class dtype torch_dtype
    use_bfloat16 attn_implementation _attn_implementation _attn_implementation_autoset torchscript
    use_cache gradient_checkpointing chunk_size_feed_forward initializer_range return_dict
    output_attentions output_hidden_states output_past is_decoder tie_encoder_decoder tf_legacy_loss
    cross_attention_hidden_size id2label label2id num_labels _num_labels problem_type
    finetuning_task task_specific_params prefix bos_token_id eos_token_id pad_token_id sep_token_id
    unk_token_id decoder_start_token_id
    max_length min_length do_sample early_stopping num_beams num_beam_groups diversity_penalty
    temperature top_k top_p typical_p repetition_penalty length_penalty no_repeat_ngram_size
    encoder_no_repeat_ngram_size bad_words_ids num_return_sequences output_scores
    return_dict_in_generate forced_bos_token_id forced_eos_token_id remove_invalid_values
    exponential_decay_length_penalty suppress_tokens begin_suppress_tokens
"""
_GPT2 = Family(
    GPT2,
    {
        **_TRANSFORMERS_ONLY,
        "activation_function": ("gelu_new", "gelu_pytorch_tanh"),
        "scale_attn_weights": (True,),
        "scale_attn_by_inverse_layer_idx": (False,),
    },
    f"""{_TRANSFORMERS_HARMLESS} n_ctx reorder_and_upcast_attn summary_activation
    summary_first_dropout summary_proj_to_labels summary_type summary_use_proj""",
    {
        "hidden_size": "n_embd",
        "max_position_embeddings": "n_positions",
        "num_attention_heads": "n_head",
        "num_hidden_layers": "n_layer",
    },
    ("GPT2LMHeadModel", "GPT2Model"),
)
_LLAMA = Family(
    Llama,
    {
        **_TRANSFORMERS_ONLY,
        "hidden_act": ("silu", "swish"),
        "attention_bias": (False,),
        "mlp_bias": (False,),
        "partial_rotary_factor": (1,),
        "rope_interleaved": (False,),
    },
    f"""{_TRANSFORMERS_HARMLESS} pretraining_tp is_llama_config max_sequence_length
    rope_parameters original_max_position_embeddings""",
    architectures=("LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"),
)
_TIMM_ONLY = {"model_args": ({},), "global_pool": ("avg",)}
_TIMM_HARMLESS = "architecture num_features pretrained_cfg label_names label_descriptions labels"
_RESNETS = {
    build.__name__: Family(build, _TIMM_ONLY, _TIMM_HARMLESS)
    for build in (resnet18, resnet34, resnet50, resnet101, resnet152)
}


def read_json(path: Path) -> Config:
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


def family_of(config: Config, source: object) -> Family:
    kind = str(config.get("model_type", config.get("architecture")))
    families = {"gpt2": _GPT2, "llama": _LLAMA, **_RESNETS}
    if kind not in families:
        raise ValueError(
            f"from_pretrained: {source} holds a model of type {kind!r}. Lucid has gpt2 and llama "
            f"in the layout of transformers, and {', '.join(_RESNETS)} in that of timm."
        )
    return families[kind]


def arguments(config: Config, family: Family) -> Config:
    """Return the arguments of `family.build`, or refuse what would be another model."""
    for name, values in family.only.items():
        if config.get(name) not in (None, *values):
            only = f"supports only {' or '.join(map(repr, values))}" if values else "lacks that"
            raise refusal(name, config[name], f"Lucid {only}")
    parameters = inspect.signature(family.build).parameters
    found = {}
    for name in [*parameters, *family.aliases]:
        parameter = parameters[family.aliases.get(name, name)]
        if config.get(name) is not None:
            found[parameter.name] = _checked(name, config[name], parameter)
    if missing := [k for k, p in parameters.items() if p.default is p.empty and k not in found]:
        raise ValueError(f"from_pretrained: config.json lacks {', '.join(missing)}")
    if family is _LLAMA:
        found["rope_scaling"] = _rope(config)
        if not -found["vocab_size"] <= found.get("pad_token_id", 0) < found["vocab_size"]:
            found.pop("pad_token_id", None)  # no token has that number
    return found


def unknown_fields(config: Config, family: Family) -> list[str]:
    known = {*inspect.signature(family.build).parameters, *family.only, *family.aliases}
    unknown = sorted(config.keys() - known - set(family.harmless.split()))
    if family is _LLAMA:
        unknown += [f"{name} (rotary)" for name in _rope(config) if name not in ROPE_FIELDS]
    classes = config.get("architectures") or []
    if not isinstance(classes, list) or any(name not in family.architectures for name in classes):
        unknown.append(f"architectures={classes!r}")
    return unknown


def refusal(name: str, value: object, reason: str) -> ValueError:
    return ValueError(f"from_pretrained: config.json sets {name}={value!r}, but {reason}")


def _checked(name: str, value: Any, parameter: inspect.Parameter) -> Any:
    """Refuse a value of the wrong type, such as "false", which is true."""
    wanted = _TYPES.get(parameter.annotation)
    if wanted and type(value) not in wanted[1]:
        raise refusal(name, value, f"it must be {wanted[0]}")
    return value


def _rope(config: Config) -> Config:
    """Gather the rotary options, which files keep in three places, as transformers does."""
    name = "rope_scaling" if config.get("rope_scaling") else "rope_parameters"
    rope = config.get(name) or {}
    if not isinstance(rope, dict) or any(isinstance(value, dict) for value in rope.values()):
        raise refusal(name, rope, "Lucid supports only one set of options for all layers")
    original = "original_max_position_embeddings"
    return rope | {original: config[original]} if original in config else rope
