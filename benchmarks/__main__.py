"""Prints each case's time beside the peers', as a Markdown table."""

from __future__ import annotations

import argparse
import os
import re
import signal
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import clarrays as ca
from benchmarks import libraries, runners
from benchmarks.groups import GROUPS
from benchmarks.harness import Comparison, Groups, Timing, load, mean_speed, randoms, save, seconds_per_call


def _copy_rate(ours: libraries.Library) -> float:
    """Bytes read and written each second by a large copy."""
    (x,) = map(ca.asarray, randoms((72_000_000,)))
    return 2 * x.nbytes / seconds_per_call(x.copy, ours)


def _row(timing: Timing, names: list[str], copy_rate: float) -> str:
    ours, speed = timing.seconds.get("clarrays"), timing.speed(timing.rival) or timing.speed()
    times = [f"{timing.seconds[name] * 1e3:.4f}" if name in timing.seconds else "" for name in names]
    target = f"{timing.target:g}×" if timing.target and ca.default_device().kind == "gpu" else ""
    rate = ""
    if ours:
        flops = timing.flops / ours
        rate = f"{flops / 1e12:.3g} TFLOP/s" if flops else f"{timing.moved_bytes / ours / copy_rate:.0%}"
    first = " / ".join(f"{timing.first_seconds[name]:.1f}" if name in timing.first_seconds else "-" for name in names)
    cells = [timing.name, *times, f"{speed:.2f}×" if speed else "", target, rate, str(timing.launches or ""), first]
    return f"| {' | '.join(cells)} |{' FAILED' if timing.problems else ''}"


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--match", default="", metavar="REGEX", help="only the cases whose names match")
    parser.add_argument("--peers", nargs="*", metavar="NAME", help="only these peers")
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the times there, as JSON")
    parser.add_argument(
        "--peers-from",
        type=Path,
        metavar="FILE",
        help="take the peers' times from an earlier --save; those named in --peers are timed where it lacks them",
    )
    parser.add_argument("--jobs", type=int, metavar="N", help="compile in N processes, and time one at a time")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"no group named {', '.join(unknown)}")
    if unknown := set(arguments.peers or ()) - set(libraries.peers()):
        parser.error(f"no peer named {', '.join(unknown)} here, only {', '.join(libraries.peers())}")
    if arguments.jobs is not None and arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    if arguments.save and arguments.peers_from and arguments.save.resolve() == arguments.peers_from.resolve():
        parser.error("--save would drop the cases of --peers-from that this run leaves out; name another file")
    if arguments.peers is None:
        arguments.peers = [] if arguments.peers_from else libraries.peers()
    return arguments


def _run(arguments: argparse.Namespace, earlier: Groups, copy_rate: float) -> Groups:
    """Prints each row once it and those before it are complete."""
    pending = {
        (group, place): Comparison(case, next((row for row in earlier.get(group, []) if row.name == case.name), None))
        for group in arguments.groups or GROUPS
        for place, case in enumerate(runners.cases_of(group))
        if re.search(arguments.match, case.name)
    }
    timings: Groups = {}
    for (group, _), comparison in pending.items():
        timings.setdefault(group, []).append(comparison.timing)
    jobs = [
        runners.Job(group, place, name)
        for (group, place), comparison in pending.items()
        for name in ["clarrays", *arguments.peers]
        if runners.cases_of(group)[place].forms_for(name) and name not in comparison.timing.seconds
    ]
    left = Counter((job.group, job.place) for job in jobs)
    unprinted = {key: comparison.timing for key, comparison in pending.items()}
    with closing(runners.in_parallel(jobs, arguments.jobs) if arguments.jobs else runners.in_turn(jobs)) as finished:
        for (group, place, name), outcomes in finished:
            if isinstance(outcomes, str):
                pending[group, place].timing.problems.append(f"{name} failed: {outcomes}")
            else:
                for outcome in outcomes:
                    pending[group, place].add(name, outcome)
            if arguments.save:  # each time, so that an interrupted run keeps what it has
                save(timings, arguments.save)
            left[group, place] -= 1
            if not left[group, place]:
                del pending[group, place]  # with the results that it holds
            while unprinted and not left[first := next(iter(unprinted))]:
                timed = [job.library for job in jobs if job.group == first[0]]
                _print_row(first[0], unprinted.pop(first), timings[first[0]], timed, copy_rate)
    return timings


def _print_row(group: str, timing: Timing, rows: list[Timing], timed: list[str], copy_rate: float) -> None:
    """With the table's head before the first of its `rows`, and their mean after the last."""
    names = list(dict.fromkeys(timed + [name for row in rows for name in row.seconds]))
    if timing is rows[0]:
        titles = [group, *names, "speed", "target", "of copy rate", "launches", "first calls, s"]
        print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")
    print(_row(timing, names, copy_rate), flush=True)
    if timing is rows[-1] and (mean := mean_speed(rows)):
        print(f"\nGeometric mean: {mean:.2f}× the fastest peer.", flush=True)


def main() -> None:
    arguments = _arguments()
    earlier = load(arguments.peers_from) if arguments.peers_from else {}
    copy_rate = _copy_rate(libraries.named("clarrays"))
    if arguments.jobs:  # unwinding ends the jobs' processes, which a signal to this one's group does not reach
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    print(f"{ca.default_device().name}, which copies at {copy_rate / 1e9:,.0f} GB/s. Times are in ms.")
    timings = _run(arguments, earlier, copy_rate)
    if problems := [f"{row.name}: {text}" for rows in timings.values() for row in rows for text in row.problems]:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    os.environ.setdefault("CLARRAYS_RACE", "0")  # the figures are those of the default tilings
    main()
