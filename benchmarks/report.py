#!/usr/bin/env python
"""Print the table of docs/performance.md as Markdown, and draw its chart.

    python report.py                            # every workload; writes docs/performance.svg
    python report.py mlp --no-compile --chart /tmp/chart.svg

Lucid, `lucid.compile`, Lucid's NumPy-only path, PyTorch and PyTorch with `torch.compile` on the
loss and the optimizer step each run in a fresh process, and are timed in turns. If JAX is
installed, its `jit` follows on the small workloads. Needs matplotlib.
"""

import contextlib
import importlib.util
import statistics
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from machine import cpu_name, peak_gflops
from memory import peak_after
from versus_torch import ALL_WORKLOADS, GROUPS, expanded, jax_ms
from workers import Session, Worker, in_turns, load, parser_for, require_agreement

#: A step with less arithmetic than this is bound by other things, and gets no limit.
LEAST_FLOPS = 1e8


@dataclass
class Row:
    spec: str
    ms: dict[str, float]  # by variant; "compiled" may be missing
    mb: dict[str, float]
    flops: float

    def speed(self, variant: str, over: str = "torch") -> float | None:
        return self.ms[over] / self.ms[variant] if {variant, over} <= self.ms.keys() else None


def step_flops(session: Session) -> float:
    """Count the forward arithmetic, and as much again for the gradient of each factor."""

    class Counter(session.library.count_flops):
        with_backward = 0

        def forward(self, op: Any, args: tuple[Any, ...], run: Any) -> Any:
            before = self.total
            result = super().forward(op, args, run)
            tracked = [arg for arg in args if getattr(arg, "requires_grad", False)]
            gradients = min(2, sum(arg.ndim > 1 for arg in tracked))  # a bias costs no product
            self.with_backward += (self.total - before) * (1 + gradients)
            return result

    with Counter() as counter:
        session.workload.loss()
    return counter.with_backward


def thread_count(session: Session) -> int:
    return session.library.get_num_threads()


def measure(spec: str, variants: list[str], rounds: int, seconds: float) -> Row:
    with contextlib.ExitStack() as stack:
        workers = {variant: stack.enter_context(Worker(variant)) for variant in variants}
        loads = {variant: worker.start(load, spec) for variant, worker in workers.items()}
        if "compiled" in loads and (error := loads["compiled"].exception()):
            print(f"{spec}: torch.compile fails: {str(error).splitlines()[0]}", file=sys.stderr)
            del workers["compiled"]
        for variant in workers:
            require_agreement(
                f"{spec}, {variant}", loads[variant].result(), loads["torch"].result()
            )
        ms = dict(zip(workers, in_turns(list(workers.values()), rounds, seconds), strict=True))
        mb = {variant: worker.run(peak_after, 0) for variant, worker in workers.items()}
        if spec in GROUPS["small"] and importlib.util.find_spec("jax"):
            ms["jax"] = jax_ms(spec)
        print(spec, {variant: round(t, 2) for variant, t in ms.items()}, file=sys.stderr)
        return Row(spec, ms, mb, workers["lucid"].run(step_flops))


def table(rows: list[Row], gflops: float) -> str:
    def ratio(value: float | None) -> str:
        return "" if value is None else f"{value:.2f}×"

    def mean(variant: str, over: str) -> str:
        speeds = [speed for row in rows if (speed := row.speed(variant, over))]
        return f"**{ratio(statistics.geometric_mean(speeds))}**" if speeds else ""

    pairs = [(variant, "torch") for variant in ("lucid", "replayed", "compiled", "jax", "numpy")]
    header = [
        "Workload", "PyTorch, ms", "Lucid", "`lucid.compile`", "`torch.compile`", "JAX `jit`",
        "Lucid, NumPy only", "Lucid's share of the limit", "Lucid, MB", "Compiled, MB",
        "PyTorch, MB",
    ]  # fmt: skip
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    for row in rows:
        share = row.flops / (gflops * 1e6) / row.ms["lucid"]
        lines.append([
            f"`{row.spec}`", f"{row.ms['torch']:.2f}",
            *(ratio(row.speed(*pair)) for pair in pairs),
            f"{share:.0%}" if row.flops >= LEAST_FLOPS else "",
            *(f"{row.mb[variant]:.0f}" for variant in ("lucid", "replayed", "torch")),
        ])  # fmt: skip
    lines.append(["Geometric mean", "", *(mean(*pair) for pair in pairs), *[""] * 4])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(rows: list[Row], gflops: float, title: str, path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lucid", "font.size": 9})
    figure = Figure((7, 1 + 0.45 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = [
        ("lucid", "Lucid", "#1f6feb"),
        ("replayed", "lucid.compile", "#8ab8f8"),
        ("compiled", "torch.compile", "#e8853a"),
    ]
    handles, backing = [], {"facecolor": "white", "linewidth": 0, "pad": 0.5}
    for slot, (variant, label, colour) in enumerate(bars):
        speeds = {i + 0.28 * (slot - 1): s for i, r in enumerate(rows) if (s := r.speed(variant))}
        if speeds:
            handles.append(
                axes.barh(list(speeds), speeds.values(), 0.27, label=label, color=colour)
            )
            axes.bar_label(handles[-1], fmt="%.1f", padding=2, fontsize=8, bbox=backing)
    heavy = {i: row for i, row in enumerate(rows) if row.flops >= LEAST_FLOPS}
    limits = [row.ms["torch"] * gflops * 1e6 / row.flops for row in heavy.values()]
    starts, ends = ([i + side for i in heavy] for side in (-0.42, 0.42))
    handles.append(axes.vlines(limits, starts, ends, "black", "dotted", label="Arithmetic limit"))
    handles.append(axes.axvline(1, color="black", linewidth=0.8, zorder=0, label="PyTorch eager"))
    axes.set_yticks(range(len(rows)), [row.spec for row in rows])
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(title=title, xlabel="Speed over PyTorch eager", ylim=(len(rows) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    chart = Path(__file__).parents[1] / "docs" / "performance.svg"
    parser = parser_for(__doc__)
    parser.add_argument(
        "specs", nargs="*", default=list(ALL_WORKLOADS), help="as for versus_torch.py"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.4, help="timed seconds in each round")
    parser.add_argument("--no-compile", nargs="*", help="leave out torch.compile, on these or all")
    parser.add_argument("--chart", type=Path, default=chart)
    args = parser.parse_args()
    with Worker("lucid") as worker:
        threads = worker.run(thread_count)
    gflops = peak_gflops(threads)
    rows = []
    for spec in expanded(args.specs):
        skips = args.no_compile is not None and spec in (args.no_compile or [spec])
        variants = ["lucid", "replayed", "torch", "numpy", *([] if skips else ["compiled"])]
        rows.append(measure(spec, variants, args.rounds, args.seconds))
    gflops = max(gflops, peak_gflops(threads))
    machine = f"{cpu_name()}, {threads} threads"
    print(table(rows, gflops))
    print(
        f"\n{machine}; PyTorch {version('torch')}, NumPy {version('numpy')}. Each time is the "
        f"median step of the best of {args.rounds} rounds. The limit is the time of the step's "
        f"arithmetic at the measured float32 peak, {gflops:.0f} GFLOP/s. Memory is the peak "
        "resident size of the process."
    )
    draw(rows, gflops, machine, args.chart)


if __name__ == "__main__":
    main()
