"""Prints each case's time beside the peers', as a Markdown table."""

from __future__ import annotations

import argparse
import json
import re
from dataclasses import asdict
from pathlib import Path

import clarrays as ca
from benchmarks import (
    cases_core,
    cases_indexing,
    cases_jit,
    cases_matmul,
    cases_sorting,
    cases_sparse,
    cases_special,
    cases_transfers,
    libraries,
)
from benchmarks.harness import Timing, mean_speed, measure, randoms, seconds_per_call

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
    "transfers": cases_transfers.CASES,
}


def _copy_rate(ours: libraries.Library) -> float:
    """Bytes read and written each second by a large copy."""
    (x,) = map(ca.asarray, randoms((72_000_000,)))
    return 2 * x.nbytes / seconds_per_call(x.copy, ours)


def _row(timing: Timing, names: list[str], copy_rate: float) -> str:
    ours, speed = timing.seconds["clarrays"], timing.speed(timing.rival) or timing.speed()
    times = [f"{timing.seconds[name] * 1e3:.4f}" if name in timing.seconds else "" for name in names]
    flops = timing.flops / ours
    rate = f"{flops / 1e12:.3g} TFLOP/s" if flops else f"{timing.moved_bytes / ours / copy_rate:.0%}"
    target = f"{timing.target:g}×" if timing.target and ca.default_device().kind == "gpu" else ""
    return f"| {' | '.join([timing.name, *times, f'{speed:.2f}×' if speed else '', target, rate])} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--match", default="", metavar="REGEX", help="only the cases whose names match")
    parser.add_argument("--peers", nargs="*", metavar="NAME", help="only these peers")
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the times there, as JSON")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"no group named {', '.join(unknown)}")

    contenders = [libraries.clarrays(), *libraries.peers(arguments.peers)]
    names, copy_rate = [library.name for library in contenders], _copy_rate(contenders[0])
    print(f"{ca.default_device().name}, which copies at {copy_rate / 1e9:,.0f} GB/s. Times are in ms.")
    timings: dict[str, list[Timing]] = {}
    for group in arguments.groups or GROUPS:
        print(f"\n| {group} | {' | '.join(names)} | speed | target | of copy rate |\n|{'---|' * (len(names) + 4)}")
        timings[group] = []
        for case in GROUPS[group]:
            if re.search(arguments.match, case.name):
                timings[group].append(measure(case, contenders))
                print(_row(timings[group][-1], names, copy_rate), flush=True)
                if arguments.save:  # each time, so that an interrupted run keeps what it has
                    arguments.save.write_text(json.dumps(timings, default=asdict), encoding="utf-8")
        if mean := mean_speed(timings[group]):
            print(f"\nGeometric mean: {mean:.2f}× the fastest peer.")


if __name__ == "__main__":
    main()
