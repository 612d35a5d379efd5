#!/usr/bin/env python
"""Time a fine-tuning step through transformers, peft and timm, on Lucid and on PyTorch.

    tools/test_packages.sh                                   # once, to make the environment
    build/venv-packages/bin/python benchmarks/packages.py [distilbert smollm_lora convnext]

Each library runs in a process of its own, and they take steps in turn. The step is the least of
`--steps`. Start-up runs from the start of the process to the end of the first step, and memory is
the process's peak. A workload counts only if both libraries agree on every loss.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent


def distilbert(torch: Any, rng: Any) -> tuple[Any, Any]:
    from transformers import AutoModelForSequenceClassification

    name, off = "distilbert/distilbert-base-uncased", {"seq_classif_dropout": 0.0}
    model = AutoModelForSequenceClassification.from_pretrained(name, **off)
    fill(torch, rng, model, "classifier")
    tokens, labels = torch.tensor(rng.integers(1000, 9000, (8, 64))), torch.arange(8) % 2
    return model, lambda: model(tokens, torch.ones_like(tokens), labels=labels).loss


def smollm_lora(torch: Any, rng: Any) -> tuple[Any, Any]:
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM"))
    fill(torch, rng, model, "lora_A")
    tokens = torch.tensor(rng.integers(1000, 9000, (2, 128)))
    return model, lambda: model(tokens, labels=tokens).loss


def convnext(torch: Any, rng: Any) -> tuple[Any, Any]:
    import timm

    model = timm.create_model("convnext_atto", num_classes=10)
    fill(torch, rng, model, "")
    images = torch.tensor(rng.standard_normal((8, 3, 224, 224), np.float32))
    return model, lambda: torch.nn.functional.cross_entropy(model(images), torch.arange(8))


WORKLOADS = {workload.__name__: workload for workload in (distilbert, smollm_lora, convnext)}


def fill(torch: Any, rng: Any, model: Any, part: str) -> None:
    """Give the new parameters the same values in both libraries."""
    for name, parameter in model.named_parameters():
        if part in name and (parameter.ndim > 1 or "bias" in name):
            parameter.data.copy_(torch.tensor(rng.normal(0, 0.02, tuple(parameter.shape))))


def build(name: str) -> Any:
    """Return a function that takes a step and gives its loss. Dropout is off, to compare them."""
    import torch

    if "lucid" not in torch.__version__:
        from parity import with_torchvision  # noqa: F401

    model, compute_loss = WORKLOADS[name](torch, np.random.default_rng(0))
    optimizer = torch.optim.AdamW([p for p in model.eval().parameters() if p.requires_grad], 2e-5)

    def step() -> float:
        (loss := compute_loss()).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def serve(name: str) -> None:
    step = build(name)
    for _ in sys.stdin:
        start, loss = time.perf_counter(), step()
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)[2]
        megabytes = peak / 2 ** (20 if sys.platform == "darwin" else 10)
        print(json.dumps({"loss": loss, "seconds": seconds, "megabytes": megabytes}), flush=True)


class Worker:
    def __init__(self, name: str, path: list[Path]) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, path)), "USE_HUB_KERNELS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "TRANSFORMERS_VERBOSITY": "error",
        }  # fmt: skip
        start, pipe = time.perf_counter(), subprocess.PIPE
        command = [sys.executable, __file__, "--serve", name]
        self.process: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, env=environment, text=True
        )
        self.steps: list[dict[str, float]] = []
        self.step()
        self.start_up = time.perf_counter() - start

    def step(self) -> None:
        print(file=self.process.stdin, flush=True)
        self.steps.append(json.loads(self.process.stdout.readline()))

    def column(self, key: str) -> list[float]:
        return [step[key] for step in self.steps]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.serve)
    print("Lucid / PyTorch         step, ms  speed-up     memory, MB    start-up, s")
    for name in options.workloads:
        both = Worker(name, [ROOT]), Worker(name, [Path(sys.prefix, "pytorch"), ROOT / "tests"])
        for worker in both * options.steps:
            worker.step()
        for worker in both:
            worker.process.communicate()
        np.testing.assert_allclose(*(worker.column("loss") for worker in both), rtol=1e-3)
        ours, theirs = (1000 * min(worker.column("seconds")) for worker in both)
        memory = " / ".join(f"{max(worker.column('megabytes')):.0f}" for worker in both)
        start_up = " / ".join(f"{worker.start_up:.1f}" for worker in both)
        speed = f"{ours:6.0f} / {theirs:4.0f} {theirs / ours:8.2f}x"
        print(f"{name:<18} {speed} {memory:>14} {start_up:>14}")


if __name__ == "__main__":
    main()
