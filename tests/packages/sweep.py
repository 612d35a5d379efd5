"""Compare a small model of each architecture in transformers and timm with PyTorch's.

usage: tools/test_packages.sh --sweep [NAME...]

Run on PyTorch, this records outputs and gradients. Run on Lucid, it compares its own with them.
A text model goes through `save_pretrained` and `from_pretrained`, as a user's would.

What differs is run again with `--float64`, on two images. Some untrained models magnify rounding
errors, and for a single image PyTorch's batch norm can read its gradient in the wrong layout.
"""

import collections
import functools
import json
import os
import re
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
from parity import with_torchvision  # noqa: F401

# isort: split
import timm
import torch
import transformers
from support import filled, normal
from transformers.models.auto import modeling_auto

ON_LUCID = "lucid" in torch.__version__
RESULTS = Path(os.environ["PYTORCH_RESULTS"])
DTYPE = torch.float64 if "--float64" in sys.argv else torch.float32
IMAGES = 2 if torch.float64 == DTYPE else 1
NAMES = {*sys.argv[1:]} - {"--float64"}
TOLERANCE = 2e-3
VOCABULARY = 96

#: The first pattern that matches an integer setting gives its small value.
SMALL = {
    r".*vocab_size.*": VOCABULARY,
    r".*token_(id|index)|(pad|bos|eos|unk|mask)_index": 1,
    r"(num_|n_)?(hidden_|(en|de)coder_)?layers?|depth": 4,
    r"(num_|n_)(key_value|kv)_heads|num_query_groups": 4,
    r".*heads?": 4,
    r"qk_head_dim|mamba_d_head": 16,
    r".*head_(dim|size)|d_kv|d_head|kv_channels|.*_rank|.*state_size|.*d_state": 8,
    r"rotary_dim": 4,
    r".*(intermediate|ffn|inner).*(size|dim)|d_ff|dff|d_inner|n_inner|hidden_dim": 64,
    r"hidden_size.*|d_model|n_embd|dim|.*emb.*_(size|dim)|d_embed|.*_hidden_size": 32,
    r".*experts_per_tok.*|(moe_)?top_?k(_experts)?|moe_k": 2,
    r"(moe_)?(num|n)_(local_|routed_)?experts": 4,
    r"n_groups?|topk_group|first_k_dense_replace": 1,
    r"sliding_window|attention_window|.*chunk_size": 4,
    r"max_position_embeddings|n_positions": 64,
}

#: Settings that some defaults leave out, but their models need.
NEEDED = [
    "head_dim",
    "num_key_value_heads",
    "num_experts_per_tok",
    "n_routed_experts",
    "vocab_size",
    "pad_token_id",
]
#: Settings that depend on each other in ways of their own.
SPECIAL = {
    "dots1": {"n_shared_experts": 1},
    "esmc": {"vocab_size": VOCABULARY},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "mamba2": {"head_dim": 16},
    "reformer": {
        "axial_pos_embds_dim": [16, 16],
        "axial_pos_shape": [8, 8],
        "lsh_attn_chunk_length": 8,
    },
    "xmod": {"default_language": "en_XX"},
}


def shrunk(config):
    """Return the settings of a configuration that differ in a small model."""
    changes = {}
    settings = config.to_dict()
    depths = {
        value
        for name, value in settings.items()
        if re.fullmatch(r"n.*_layers?", name) and type(value) is int
    }
    for name, value in settings.items():
        small = next((v for pattern, v in SMALL.items() if re.fullmatch(pattern, name)), None)
        if isinstance(part := vars(config).get(name), transformers.PreTrainedConfig):
            changes[name] = {"model_type": part.model_type, **shrunk(part)}
        elif type(value) is int and small is not None and value > 0:
            changes[name] = min(value, small)
        elif value is None and name in NEEDED:
            changes[name] = small
        elif isinstance(value, list) and name.endswith("token_id"):
            changes[name] = 1
        elif isinstance(value, list) and len(value) in depths and len(value) > 4:
            changes[name] = value[:3] + value[-1:]
    return changes | SPECIAL.get(config.model_type, {})


def text_model(kind, auto):
    if ON_LUCID:
        return auto.from_pretrained(RESULTS / kind)
    default = transformers.AutoConfig.for_model(kind)
    config = type(default)(**shrunk(default))
    with torch.device("meta"):
        if auto.from_config(config).num_parameters() > 5e6:
            raise ValueError("it could not be made small")
    filled(auto.from_config(config, dtype=torch.float32)).save_pretrained(RESULTS / kind)
    return auto.from_pretrained(RESULTS / kind)


def run_text(kind, auto):
    model = text_model(kind, auto).to(DTYPE)
    tokens, mask = (normal("tokens", 2, 8).abs() * 30).long() % 80 + 4, torch.ones(2, 8).long()
    mask[1, 6:] = 0
    extra = (
        {"decoder_input_ids": tokens[:, :6]} if auto is transformers.AutoModelForSeq2SeqLM else {}
    )
    return model, model(input_ids=tokens, attention_mask=mask, **extra).logits[:, :6]


def smallest(names):
    """Guess the least of a family's models from its name."""
    words = [
        "zepto",
        "atto",
        "femto",
        "pico",
        "nano",
        "xxs",
        "micro",
        "mini",
        "xs",
        "tiny",
        "_t",
        "_ti",
        "lite",
        "small",
        "_s",
    ]

    def size(name):
        rank = next((i for i, word in enumerate(words) if re.search(rf"{word}(\b|_|\d)", name)), 99)
        return rank, [int(digits) for digits in re.findall(r"\d+", name)], len(name)

    return min(names, key=size)


def run_image(name):
    if not ON_LUCID:
        with torch.device("meta"):
            if sum(p.numel() for p in timm.create_model(name, num_classes=8).parameters()) > 1e8:
                raise ValueError("it could not be made small")
    skipped = dict.fromkeys(["uniform_", "normal_", "erfinv_"], lambda self, *args, **kwargs: self)
    with mock.patch.multiple(torch.Tensor, **skipped):  # `filled` replaces what they would draw
        model = timm.create_model(name, num_classes=8)
    model = filled(model).eval().to(DTYPE)
    settings = model.pretrained_cfg
    shape = settings["input_size"]
    if not settings.get("fixed_input_size"):
        shape = settings.get("min_input_size") or (shape[0], 96, 96)
    try:
        return model, model(normal("images", IMAGES, *shape).to(DTYPE))
    except (AssertionError, RuntimeError):
        return model, model(normal("images", IMAGES, *settings["input_size"]).to(DTYPE))


def architectures():
    found = {}
    for task, names in [
        ("CausalLM", modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES),
        ("MaskedLM", modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES),
        ("Seq2SeqLM", modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES),
    ]:
        auto = getattr(transformers, f"AutoModelFor{task}")
        found |= {f"transformers {kind}": functools.partial(run_text, kind, auto) for kind in names}
    for family in timm.list_modules():
        name = smallest(timm.list_models(module=family))
        found[f"timm {family}"] = functools.partial(run_image, name)
    return found


def measured(run):
    """Return the output, and up to 256 evenly spread elements of each gradient."""
    torch.manual_seed(0)
    model, output = run()
    (output * normal("seed", *output.shape)).sum().backward()
    found = {"output": output.detach().float().numpy()}
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            gradient = parameter.grad.float().numpy().ravel()
            found[name] = gradient[:: gradient.size // 256 | 1]
    return found


def difference(found, expected):
    """Return the worst relative error, and where it is. Tiny gradients count by the larger ones."""
    floor = np.median([np.abs(x).max(initial=0) for x in expected.values()]) / 10
    errors = {}
    for name in found.keys() | expected.keys():
        ours, theirs = found.get(name, 0.0), expected.get(name, 0.0)
        error = np.linalg.norm(np.ravel(ours - theirs))
        errors[name] = error / max(
            np.linalg.norm(np.ravel(theirs)), floor * (name != "output"), 1e-30
        )
    worst = max(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
    return errors[worst], worst


def verdict(name, run):
    path = RESULTS / f"{name}{' float64' * (torch.float64 == DTYPE)}.npz"
    if ON_LUCID and not path.exists():
        return "does not run in PyTorch", ""
    try:
        found = measured(run)
    except Exception as error:
        return "raises", repr(error)[:200]
    if not ON_LUCID:
        if not all(np.isfinite(x).all() for x in found.values()):
            return "is not finite", ""
        np.savez(path, **found)
        return "recorded", ""
    error, where = difference(found, dict(np.load(path)))
    return ("agrees" if error < TOLERANCE else "DIFFERS"), f"{error:.1e} in {where}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(50)
    counts = collections.Counter()
    for name, run in architectures().items():
        if not NAMES or NAMES & {*name.split()}:
            outcome, detail = verdict(name, run)
            counts[f"{name.split()[0]}: {outcome}"] += 1
            print(f"{name}: {outcome} {detail}", flush=True)
    print(json.dumps(counts, indent=2, sort_keys=True))
    sys.exit(any("DIFFERS" in outcome for outcome in counts))
