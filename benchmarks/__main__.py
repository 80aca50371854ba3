"""Prints each case's time beside the peers', as a Markdown table."""

from __future__ import annotations

import argparse
import re
import statistics

import clarrays as ca
from benchmarks import (
    cases_core,
    cases_indexing,
    cases_jit,
    cases_matmul,
    cases_sorting,
    cases_sparse,
    cases_special,
    libraries,
)
from benchmarks.harness import Case, Timing, measure, randoms, seconds_per_call

GROUPS = {
    "core": cases_core.CASES,
    "indexing": cases_indexing.CASES,
    "matmul": cases_matmul.cases(),
    "sparse": cases_sparse.cases(),
    "analysis": cases_sparse.analysis_cases(),
    "crossover": cases_sparse.crossover_cases(),
    "special": cases_special.CASES,
    "sorting": cases_sorting.CASES,
    "jit": cases_jit.cases(),
}


def _copy_rate(ours: libraries.Library) -> float:
    """Bytes read and written each second by a large copy."""
    (x,) = map(ca.asarray, randoms((72_000_000,)))
    return 2 * x.nbytes / seconds_per_call(x.copy, ours)


def _speed(case: Case, timing: Timing) -> float | None:
    others = {name: seconds for name, seconds in timing.seconds.items() if name != "clarrays"}
    best = others.get(case.rival or "") or min(others.values(), default=None)
    return best and best / timing.seconds["clarrays"]


def _row(case: Case, timing: Timing, names: list[str], copy_rate: float) -> str:
    ours, speed = timing.seconds["clarrays"], _speed(case, timing)
    times = [f"{timing.seconds[name] * 1e3:.4f}" if name in timing.seconds else "" for name in names]
    rate = f"{case.flops / ours / 1e12:.3g} TFLOP/s" if case.flops else f"{timing.moved_bytes / ours / copy_rate:.0%}"
    target = f"{case.target:g}×" if case.target and ca.default_device().kind == "gpu" else ""
    return f"| {' | '.join([case.name, *times, f'{speed:.2f}×' if speed else '', target, rate])} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--match", default="", metavar="REGEX", help="only the cases whose names match")
    parser.add_argument("--peers", nargs="*", metavar="NAME", help="only these peers")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"no group named {', '.join(unknown)}")

    contenders = [libraries.clarrays(), *libraries.peers(arguments.peers)]
    names, copy_rate = [library.name for library in contenders], _copy_rate(contenders[0])
    print(f"{ca.default_device().name}, which copies at {copy_rate / 1e9:,.0f} GB/s. Times are in ms.")
    for group in arguments.groups or GROUPS:
        print(f"\n| {group} | {' | '.join(names)} | speed | target | of copy rate |\n|{'---|' * (len(names) + 4)}")
        speeds = []
        for case in GROUPS[group]:
            if re.search(arguments.match, case.name):
                timing = measure(case, contenders)
                print(_row(case, timing, names, copy_rate), flush=True)
                speeds.append(_speed(case, timing))
        if measured := list(filter(None, speeds)):
            print(f"\nGeometric mean: {statistics.geometric_mean(measured):.2f}× the fastest peer.")


if __name__ == "__main__":
    main()
