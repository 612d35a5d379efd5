#!/usr/bin/env python
"""Compare the throughput of two one-thread ranks with that of one, in Lucid and in PyTorch.

    python benchmarks/distributed.py [resnet gpt] [--min-speedup 1.7]

Each rank takes a whole batch. Rounds alternate between one rank with no wrapper, all ranks with
DistributedDataParallel, and all ranks unconnected, which is the most that the machine allows.
PyTorch uses gloo over loopback. The traffic of a step then gives an estimate for many machines.
"""

import argparse
import importlib
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import workloads

STEPS_A_ROUND = 3  # few, so that a spell of noise on the machine meets all modes alike
#: Assumed, not measured: bytes a second, and seconds for one small message.
NETWORKS = {"1 Gb/s": (1.25e8, 100e-6), "10 Gb/s": (1.25e9, 30e-6), "100 Gb/s": (1.25e10, 5e-6)}


def wrapped_workload(T: ModuleType, name: str) -> workloads.Workload:
    plain = workloads.classifier

    def classifier(T: ModuleType, model: Any, *args: Any, **options: Any) -> workloads.Workload:
        return plain(T, T.nn.parallel.DistributedDataParallel(model), *args, **options)

    with mock.patch.object(workloads, "classifier", classifier):
        return workloads.WORKLOADS[name](T)


def traffic(workload: workloads.Workload) -> dict[str, int]:
    """Count the bytes that one step of Lucid hands to MPI, and the calls that carry them."""
    from lucid.distributed._transfers import Transfers

    def spy(name: str) -> Any:
        original = getattr(Transfers, name)
        return mock.patch.object(Transfers, name, autospec=True, side_effect=original)

    with spy("all_reduce") as reductions, spy("broadcast") as broadcasts:
        workload.step()
    calls = [*reductions.call_args_list, *broadcasts.call_args_list]
    return {"bytes": sum(call.args[1].nbytes for call in calls), "calls": len(calls)}


def measure(T: ModuleType, name: str, rounds: int) -> dict[str, float]:
    """Return rank 0's median milliseconds for a step in each mode."""
    plain, wrapped = workloads.WORKLOADS[name](T), wrapped_workload(T, name)
    modes = {"alone": plain, "together": wrapped, "unconnected": plain}
    times: dict[str, list[float]] = {mode: [] for mode in modes}
    for _ in range(rounds):
        for mode, workload in modes.items():
            T.distributed.barrier()
            if mode == "alone" and T.distributed.get_rank():
                continue
            workload.step()  # not timed: the caches still hold the other mode's model
            for _ in range(STEPS_A_ROUND):
                start = time.perf_counter()
                workload.step()
                times[mode].append(1e3 * (time.perf_counter() - start))
    medians = {mode: statistics.median(samples or [0]) for mode, samples in times.items()}
    return medians | (traffic(wrapped) if T.__name__ == "lucid" else {})


def run_rank(args: argparse.Namespace) -> None:
    T = importlib.import_module(args.worker)
    T.set_num_threads(1)
    rank = int(os.environ["PMI_RANK"])
    meeting = (args.folder / "meeting").as_uri()
    T.distributed.init_process_group("gloo", meeting, world_size=args.ranks, rank=rank)
    results = {name: measure(T, name, args.rounds) for name in args.workloads}
    T.distributed.barrier()
    T.distributed.destroy_process_group()
    if rank == 0:
        (args.folder / "results").write_text(json.dumps(results))


def launch(library: str, ranks: int) -> dict[str, dict[str, float]]:
    launcher = shutil.which("mpiexec.gforker", path=Path(sys.executable).parent)
    if launcher is None:
        sys.exit("this needs MPICH's launcher: pip install mpi4py mpich")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    env = {"OMP_NUM_THREADS": "1", "UCX_TLS": "self,sm", "GLOO_SOCKET_IFNAME": loopback}
    with tempfile.TemporaryDirectory() as folder:
        worker = [sys.executable, __file__, *sys.argv[1:], "--worker", library, "--folder", folder]
        subprocess.run([launcher, "-n", str(ranks), *worker], env=os.environ | env, check=True)
        return json.loads(Path(folder, "results").read_text())


def exchange_ms(row: dict[str, float], machines: int, bandwidth: float, latency: float) -> float:
    """Model an all-reduce: each machine sends its data nearly twice, in 2 log2(N) rounds."""
    sending = 2 * (machines - 1) / machines * row["bytes"] / bandwidth
    return 1e3 * (sending + row["calls"] * 2 * math.log2(machines) * latency)


def print_estimate(name: str, row: dict[str, float]) -> None:
    print(f"\n{name}: {row['bytes']:,} bytes a step in {row['calls']} calls. Estimated exchange:")
    for network, speeds in NETWORKS.items():
        cells = (f"{n} machines {exchange_ms(row, n, *speeds):5.1f} ms" for n in (8, 64))
        print(f"  {network:9}", *cells, sep="   ")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=["resnet", "gpt"], help="or mlp, cnn, lstm")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--lib", choices=["lucid", "torch"], help="measure only one")
    parser.add_argument("--min-speedup", type=float, default=0.0, help="least for Lucid")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.workloads) - {"mlp", "cnn", "resnet", "gpt", "lstm"}:
        parser.error(f"cannot run {', '.join(sorted(unknown))} on several ranks")
    if args.worker:
        run_rank(args)
        return 0
    results, too_slow = {}, False
    print(f"{'':14}{'1 rank':>10}{f'{args.ranks} ranks':>11}{'throughput':>12}{'unconnected':>13}")
    for library in [args.lib] if args.lib else ["lucid", "torch"]:
        results[library] = launch(library, args.ranks)
        for name, row in results[library].items():
            gain, most = (args.ranks * row["alone"] / row[m] for m in ("together", "unconnected"))
            times = f"{row['alone']:7.1f} ms{row['together']:8.1f} ms"
            print(f"{name:8}{library:6}{times}{gain:11.2f}x{most:12.2f}x", flush=True)
            too_slow |= library == "lucid" and gain < args.min_speedup
    for name, row in results.get("lucid", {}).items():
        print_estimate(name, row)
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main())
