"""Whole programs: the example, and a script that was written for PyTorch."""

import re
from pathlib import Path

from parallel.launching import launch

import lucid

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_distributed.py"

# In one launch, since starting takes longer than training: two epochs, then one and one more.
THREE_RUNS = """
import runpy, sys
example = sys.argv[1]
for epochs, checkpoint in (("2", "straight"), ("1", "resumed"), ("2", "resumed")):
    sys.argv[1:] = ["--epochs", epochs, "--checkpoint", checkpoint]
    runpy.run_path(example, run_name="__main__")
"""

PYTORCH_SCRIPT = """
import os
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data.distributed import DistributedSampler

rank, size = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group(backend="gloo", init_method="env://", rank=rank, world_size=size)
data = torch.arange(4.0).view(4, 1)
model = DDP(torch.nn.Linear(1, 1), find_unused_parameters=True)
for x in torch.utils.data.DataLoader(data, batch_size=2, sampler=DistributedSampler(data)):
    model(x).sum().backward()
total = x.sum()
dist.all_reduce(total, op=dist.ReduceOp.SUM, group=dist.group.WORLD)
if dist.get_rank() == 0:
    print(total.item(), model.module.weight.grad.item())
dist.destroy_process_group()
"""


def test_the_example_learns_and_resumes_exactly(tmp_path):
    run = launch(2, ["-c", THREE_RUNS, EXAMPLE], tmp_path)
    epochs = re.findall(r"epoch (\d): test accuracy ([\d.]+)%", run.stdout)
    assert [epoch for epoch, _ in epochs] == ["1", "2", "1", "2"], run.stdout
    assert float(epochs[-1][1]) > 85
    straight, resumed = (lucid.load(tmp_path / name)["model"] for name in ("straight", "resumed"))
    assert all(lucid.equal(straight[key], resumed[key]) for key in straight)


def test_a_pytorch_script_runs_unchanged(tmp_path):
    (tmp_path / "train.py").write_text(PYTORCH_SCRIPT)
    run = launch(2, ["-m", "lucid.torch", "train.py"], tmp_path)
    assert run.stdout == "6.0 3.0\n"
