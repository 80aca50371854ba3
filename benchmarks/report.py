"""Turns the times that `python -m benchmarks --save` wrote into the tables and the chart of docs/performance.md."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Groups, Timing, load, mean_speed

# The other groups compare unlike work, or time the bus, and so stay out of the means.
_COMPUTING = ("core", "eager", "indexing", "matmul", "sparse", "special", "sorting", "jit", "programs")
_NAMES = {
    "cupy": "CuPy",
    "torch": "PyTorch",
    "torch.compile": "`torch.compile`",
    "torch.graphs": "With CUDA graphs",
    "jax": "JAX",
    "numpy": "NumPy",
}


def _with_our_times(groups: Groups, other: Groups) -> Groups:
    """The peers' times of one run, beside ours from another."""
    return {
        group: [
            replace(first, seconds=first.seconds | {"clarrays": second.seconds["clarrays"]})
            for first, second in zip(groups[group], timings, strict=True)
        ]
        for group, timings in other.items()
    }


def _times(speed: float | None) -> str:
    return f"{speed:.{2 if speed < 10 else 0}f}×" if speed else ""


def _table(columns: dict[str, Sequence[str]]) -> str:
    """Without its empty columns."""
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    head, *rows = (f"| {' | '.join(row)} |" for row in [filled, *zip(*filled.values(), strict=True)])
    return "\n".join([head, "|---" * len(filled) + "|", *rows])


def _computing(groups: Groups) -> Groups:
    chosen = {f"`{group}`": groups.get(group, []) for group in _COMPUTING}
    return chosen | {"All": [timing for timings in chosen.values() for timing in timings]}


def _summary(groups: Groups, portable: Groups) -> str:
    def means(timings: Iterable[list[Timing]], rival: str | None = None) -> list[str]:
        return [_times(mean_speed(each, rival)) for each in timings]

    usual, without = _computing(groups), _computing(portable).values()
    speeds = [[speed for timing in timings if (speed := timing.speed())] for timings in usual.values()]
    return _table(
        {
            "Group": list(usual),
            "Cases": [str(len(each)) for each in speeds],
            "Speed": means(usual.values()),
            "Range": [f"{_times(min(each))} to {_times(max(each))}" if each else "" for each in speeds],
            "Against CuPy": means(usual.values(), "cupy"),
            "Portable speed": means(without),
            "Portable, against CuPy": means(without, "cupy"),
        }
    )


def _target(timing: Timing) -> str:
    reached = timing.speed(timing.rival)
    if not timing.target or not reached:
        return ""
    against = f" {_NAMES[timing.rival]}: {_times(reached)}" if timing.rival else ""
    return f"{timing.target:g}×{against}{', missed' if reached < timing.target else ''}"


def _details(timings: list[Timing], portable: list[Timing]) -> str:
    def milliseconds(rows: list[Timing], library: str) -> list[str]:
        return [f"{row.seconds[library] * 1e3:.4f}" if library in row.seconds else "" for row in rows]

    return _table(
        {
            "Work": [f"`{timing.name}`" for timing in timings],
            **{title: milliseconds(timings, name) for name, title in ({"clarrays": "clarrays"} | _NAMES).items()},
            "Speed": [_times(timing.speed()) for timing in timings],
            "Target": list(map(_target, timings)),
            "Portable": milliseconds(portable, "clarrays"),
        }
    )


def _chart(path: Path, groups: Groups, portable: Groups) -> None:
    from matplotlib import pyplot

    usual, without = _computing(groups)["All"], _computing(portable)["All"]
    speeds = [timing.speed() or 1 for timing in usual]
    figure, axes = pyplot.subplots(figsize=(10, 0.17 * len(usual) + 1), layout="constrained")
    colours = ["tab:blue" if speed >= 1 else "tab:orange" for speed in speeds]
    axes.barh([timing.name for timing in usual], [speed - 1 for speed in speeds], left=1, color=colours)
    axes.plot([timing.speed() or 1 for timing in without], range(len(without)), "k|", label="with CLARRAYS_PORTABLE=1")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set(xlabel="Speed against the fastest peer", ylim=(len(usual), -1), axisbelow=True)
    axes.tick_params(labelsize=8, labeltop=True)
    axes.grid(axis="x", alpha=0.4)
    axes.legend(loc="upper left", fontsize=8)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("times", type=Path)
    parser.add_argument("--portable", type=Path, metavar="FILE", help="a run with CLARRAYS_PORTABLE=1")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where to save the chart; needs matplotlib")
    options = parser.parse_args()
    groups = load(options.times)
    portable = _with_our_times(groups, load(options.portable)) if options.portable else {}
    print(_summary(groups, portable))
    for group, timings in groups.items():
        print(f"\n## {group}\n\n{_details(timings, portable.get(group, []))}")
    if options.chart:
        _chart(options.chart, groups, portable)


if __name__ == "__main__":
    main()
