#!/usr/bin/env python
"""Compare pretrained models with the same weights in PyTorch: their logits, and their speed.

    pip install transformers huggingface_hub
    python benchmarks/pretrained.py [NAME ...] [--dtype bfloat16]

It downloads about 700 MB. It fails if logits differ by more than 1e-3, if greedy generation
gives other tokens, or if that is slower than in transformers. Each library runs in a process of
its own. In 16 bits the two round differently, so only the speed can fail.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

RESNET = "timm/resnet18.a1_in1k"
MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct", RESNET]
PROMPT = (
    "A small library is easier to read than a large one, and a library that can be read in an "
    "afternoon is easier to trust. Here are ten more reasons to keep software small:"
)
TOLERANCE = 1e-3


def torch_resnet18(name: str) -> Callable[[Any], Any]:
    """ResNet-18 in eval mode, as a function of its weights."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional as F

    weights = load_file(hf_hub_download(name, "model.safetensors"))

    def conv_norm(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{conv}.weight"]
        parts = "running_mean", "running_var", "weight", "bias"
        x = F.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return F.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    def forward(x: Any) -> Any:
        x = F.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for b in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
            stride = 2 if f"{b}.downsample.0.weight" in weights else 1
            y = conv_norm(x, f"{b}.conv1", f"{b}.bn1", stride).relu()
            if stride == 2:
                x = conv_norm(x, f"{b}.downsample.0", f"{b}.downsample.1", stride)
            x = (x + conv_norm(y, f"{b}.conv2", f"{b}.bn2")).relu()
        return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])

    return forward


def load(library: str, name: str, tokens: int, dtype: str) -> tuple[Any, Callable, Callable]:
    """The library, a function that gives logits, and the function to time."""
    if library == "lucid":
        import lucid

        model = lucid.models.from_pretrained(name, dtype=getattr(lucid, dtype))
        if name == RESNET:
            return lucid, model, model
        model.eos_token_id = None
        return lucid, model, lambda ids: model.generate(ids, tokens)

    import torch

    if name == RESNET:
        forward = torch_resnet18(name)
        return torch, forward, forward
    # transformers imports torchvision if it finds it, and a CUDA build fails beside CPU PyTorch.
    sys.modules["torchvision"] = None
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype)).eval()
    model.generation_config.eos_token_id = None
    options = {"max_new_tokens": tokens, "do_sample": False}
    return torch, lambda ids: model(ids).logits, lambda ids: model.generate(ids, **options)


def measure(library: str, name: str, tokens: int, rounds: int, dtype: str) -> dict[str, Any]:
    if name == RESNET:
        given = np.random.default_rng(0).standard_normal((8, 3, 224, 224), dtype=np.float32)
    else:
        from tokenizers import Tokenizer

        given = np.array([Tokenizer.from_pretrained(name).encode(PROMPT).ids])
    lib, logits, timed = load(library, name, tokens, dtype)
    x, times = lib.tensor(given), []
    with lib.no_grad():
        for _ in range(rounds):
            start = time.perf_counter()
            result = timed(x)
            times.append(time.perf_counter() - start)
        return {
            "logits": logits(x).float().numpy(),
            "result": result.numpy(),
            "seconds": min(times),
        }


def compare(name: str, options: list[str], exact: bool) -> bool:
    """Print one row and return whether Lucid agrees and keeps up."""
    runs = []
    with tempfile.TemporaryDirectory() as folder:
        for library in ("lucid", "torch"):
            path = Path(folder, f"{library}.npz")
            command = [sys.executable, __file__, name, *options, "--worker", library, str(path)]
            run = subprocess.run(command, capture_output=True, text=True, check=False)
            if run.returncode:
                sys.exit(f"{name} fails in {library}:\n{run.stderr[-2000:]}")
            with np.load(path) as saved:
                runs.append(dict(saved))
    ours, theirs = runs
    error = np.abs(ours["logits"] - theirs["logits"]).max()
    speedup = theirs["seconds"] / ours["seconds"]
    same = name == RESNET or np.array_equal(ours["result"], theirs["result"])
    print(
        f"{name:36} logits within {error:.1e}   {ours['seconds']:6.3f} s   "
        f"torch {theirs['seconds']:6.3f} s   {speedup:5.2f}x" + ("" if same else "   OTHER TOKENS")
    )
    return bool((not exact or (error <= TOLERANCE and same)) and (name == RESNET or speedup >= 1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--tokens", type=int, default=64, help="tokens to generate")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--dtype",
        default="float32",
        choices=["float32", "bfloat16", "float16"],
        help="for the language models",
    )
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        library, path = args.worker
        np.savez(path, **measure(library, args.names[0], args.tokens, args.rounds, args.dtype))
        return 0
    options = ["--tokens", str(args.tokens), "--rounds", str(args.rounds), "--dtype", args.dtype]
    exact = args.dtype == "float32"
    passed = [compare(name, options, exact) for name in args.names if exact or name != RESNET]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
