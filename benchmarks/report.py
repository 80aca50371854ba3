"""Writes the figures of the manual, from the times that `python -m benchmarks --save` stored."""

from __future__ import annotations

import argparse
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.harness import Groups, Timing, load, mean_speed

_DOCS = Path(__file__).parent.parent / "docs"
_NOISY = 1.5  # times that differ this much between runs are given as a range

_PROGRAMS = {
    "programs": "Networks, stencils, n-body, k-means",
    "loops": "Simulations and filters",
    "integrate": "Many differential equations",
    "optimize": "Many fits",
    "transforms": "LSTMs, `vmap` and Hessians",
    "eager": "Eager programs",
}
_OPERATIONS = {
    "core": "Maps, reductions and `repeat`",
    "jit": "Fused functions",
    "indexing": "Indexing and `add.at`",
    "sorting": "Sorting",
    "matmul": "Matrix products",
    "linalg": "Factorisations",
    "fft": "Fourier transforms",
    "nn": "Convolution and attention",
    "sparse": "Sparse products",
    "solvers": "Iterative solvers",
    "special": "Special functions",
    "ndimage": "Images",
    "signal": "Signals",
    "distances": "Distances",
    "random": "Random numbers",
}
# These compare unlike work, or time the bus, and so stay out of the means.
_OTHERS = {
    "analysis": "A sparse matrix's first product",
    "crossover": "Our sparse product against the peers' dense one",
    "transfers": "Transfers",
}
_NAMES = {
    "clarrays": "clarrays",
    "cupy": "CuPy",
    "torch": "PyTorch",
    "torch.compile": "`torch.compile`",
    "torch.graphs": "PyTorch's graphs",
    "jax": "JAX",
    "numpy": "NumPy",
    "pyopencl": "pyopencl",
}
_HEAD = """\
# Every benchmark

`python -m benchmarks.report` writes this page. [Performance](performance.md) has the summary, the hardware and the
method. Times are in ms. *Speed* is the fastest peer's time over ours. Where a *target* names a peer, the speed against
that one follows. A time is the median of the runs, or their range if the slowest took half as long again as the
fastest."""


def _same_case(timing: Timing, group: str, run: Groups) -> Timing | None:
    return next((other for other in run.get(group, []) if other.name == timing.name), None)


def _all_times(group: str, timing: Timing, library: str, runs: Sequence[Groups]) -> set[float]:
    """A time that one run took over from another counts once."""
    twins = filter(None, (_same_case(timing, group, run) for run in runs))
    return {twin.seconds[library] for twin in twins if library in twin.seconds}


def _medians(runs: Sequence[Groups]) -> Groups:
    """The first run's cases and libraries, with the median of their times in all the runs."""

    def row(group: str, timing: Timing) -> Timing:
        seconds = {name: statistics.median(_all_times(group, timing, name, runs)) for name in timing.seconds}
        return replace(timing, seconds=seconds)

    return {group: [row(group, timing) for timing in timings] for group, timings in runs[0].items()}


def _with_our_times(groups: Groups, other: Groups) -> Groups:
    """The peers' times of one run, beside ours from another."""

    def row(timing: Timing, twin: Timing | None) -> Timing:
        ours = {name: each for name, each in twin.seconds.items() if name == "clarrays"} if twin else {}
        return replace(timing, seconds={n: each for n, each in timing.seconds.items() if n != "clarrays"} | ours)

    return {group: [row(each, _same_case(each, group, other)) for each in rows] for group, rows in groups.items()}


def _times(speed: float | None) -> str:
    return f"{speed:.{3 if speed < 0.01 else 2 if speed < 10 else 0}f}×" if speed else ""


def _range(speeds: Sequence[float]) -> str:
    return f"{_times(min(speeds))} to {_times(max(speeds))}"


def _table(columns: dict[str, Sequence[str]]) -> str:
    """Without its empty columns."""
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    head, *rows = (f"| {' | '.join(row)} |" for row in [filled, *zip(*filled.values(), strict=True)])
    return "\n".join([head, "|---" * len(filled) + "|", *rows])


def _speeds(timings: Iterable[Timing]) -> list[float]:
    return [speed for timing in timings if (speed := timing.speed())]


def _summary(groups: Groups, portable: Groups) -> str:
    rows: dict[str, Iterable[str]] = {}
    for total, titles in (("**Whole programs**", _PROGRAMS), ("**Single operations**", _OPERATIONS)):
        present = [group for group in titles if _speeds(groups.get(group, []))]
        rows |= {total: present} | {titles[group]: [group] for group in present} if present else {}
    usual, without = ([[x for g in own for x in run.get(g, [])] for own in rows.values()] for run in (groups, portable))
    return _table(
        {
            "Work": list(rows),
            "Cases": [str(len(_speeds(each))) for each in usual],
            "Speed": [_times(mean_speed(each)) for each in usual],
            "Median": [_times(statistics.median(_speeds(each))) for each in usual],
            "Range": [_range(_speeds(each)) for each in usual],
            "Portable": [_times(mean_speed(each)) for each in without],
            # Only where CuPy ran most of the cases.
            "Against CuPy": [
                _times(mean_speed(each, "cupy")) if 2 * sum("cupy" in x.seconds for x in each) > len(each) else ""
                for each in usual
            ],
        }
    )


def _target(timing: Timing) -> str:
    reached = timing.speed(timing.rival)
    if not timing.target or not reached:
        return ""
    against = f" {_NAMES[timing.rival]}: {_times(reached)}" if timing.rival else ""
    return f"{timing.target:g}×{against}{', missed' if reached < timing.target else ''}"


def _details(group: str, timings: list[Timing], portable: list[Timing], runs: list[Groups]) -> str:
    def seen(timing: Timing, library: str) -> list[float]:
        """The median time, or the extremes if the runs disagree."""
        if library not in timing.seconds:
            return []
        times = _all_times(group, timing, library, runs)
        return [min(times), max(times)] if max(times) >= _NOISY * min(times) else [timing.seconds[library]]

    def milliseconds(times: Iterable[float]) -> str:
        return " to ".join(f"{each * 1e3:.{4 if each < 1e-4 else 3 if each < 1e-2 else 1}f}" for each in times)

    def speed(timing: Timing) -> str:
        peers = [seen(timing, name) for name in timing.seconds if name != "clarrays"]
        if not (ours := seen(timing, "clarrays")) or not peers:
            return ""
        low, high = min(map(min, peers)) / max(ours), min(map(max, peers)) / min(ours)
        return _range([low, high]) if high >= _NOISY * low else _times(timing.speed())

    return _table(
        {
            "Work": [f"`{timing.name}`" for timing in timings],
            **{title: [milliseconds(seen(row, name)) for row in timings] for name, title in _NAMES.items()},
            "Speed": list(map(speed, timings)),
            "Target": list(map(_target, timings)),
            "Portable speed": [_times(timing.speed()) for timing in portable],
            "Launches": [str(timing.launches or "") for timing in timings],
        }
    )


def _chart(path: Path, groups: Groups, portable: Groups) -> None:
    from matplotlib import pyplot

    titles = {group: title.replace("`", "") for group, title in (_PROGRAMS | _OPERATIONS).items() if group in groups}
    figure, axes = pyplot.subplots(figsize=(10, 0.36 * len(titles) + 1), layout="constrained")
    for run, shift, label in ((groups, -0.15, "As installed"), (portable, 0.15, "Portable")):
        dots = [(speed, row + shift) for row, group in enumerate(titles) for speed in _speeds(run.get(group, []))]
        axes.scatter([x for x, _ in dots], [y for _, y in dots], s=16, alpha=0.6, linewidths=0, label=label)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(titles)), list(titles.values()))
    axes.set(xlabel="Speed of each case against its fastest peer", ylim=(len(titles) - 0.4, -0.6), axisbelow=True)
    axes.grid(axis="x", alpha=0.4)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=90)


def _replace_table(page: Path, name: str, table: str) -> None:
    """The one that follows the comment `<!-- name -->`."""
    text = re.sub(rf"(<!-- {name} -->\n\n)(\|.*\n)+", lambda old: f"{old[1]}{table}\n", page.read_text("utf-8"))
    page.write_text(text, encoding="utf-8")


def _report_gpu(runs: list[Groups], portable_run: Groups) -> None:
    groups = _medians(runs)
    portable = _with_our_times(groups, portable_run)
    sections = (
        f"## {title}\n\nGroup `{group}`.\n\n{_details(group, groups[group], portable[group], runs)}"
        for group, title in (_PROGRAMS | _OPERATIONS | _OTHERS).items()
        if group in groups
    )
    (_DOCS / "benchmarks.md").write_text("\n\n".join([_HEAD, *sections]) + "\n", encoding="utf-8")
    _replace_table(_DOCS / "performance.md", "GPU summary", _summary(groups, portable))
    _chart(_DOCS / "performance.png", groups, portable)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("runs", type=Path, nargs="*", help="on one kind of GPU; the first has every case and peer")
    parser.add_argument("--portable", type=Path, metavar="FILE", help="one with CLARRAYS_PORTABLE=1")
    parser.add_argument("--cpu", type=Path, metavar="FILE", help="a run on a CPU")
    options = parser.parse_args()
    if bool(options.runs) != bool(options.portable) or not (options.runs or options.cpu):
        parser.error("give a GPU's runs with --portable, or --cpu, or both")
    if options.runs:
        _report_gpu(list(map(load, options.runs)), load(options.portable))
    if options.cpu:
        _replace_table(_DOCS / "performance.md", "CPU summary", _summary(load(options.cpu), {}))


if __name__ == "__main__":
    main()
