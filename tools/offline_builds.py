"""Checks that the main kernels fit AMD's and Intel's GPUs, and that others build for them. `ci/offline` sets it up."""

from __future__ import annotations

import argparse
import itertools
import re
import sys
from collections.abc import Iterator
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from clarrays._runtime.families import Family
from tools import main_kernels
from tools.compilers import TARGETS, CompileError, Usage, compile_for

LEAST_OCCUPANCY = 0.25
_ROW = "{:6} {:44} {:26} {:>9} {:>13} {:>8} {:>9}  {}"


class Job(NamedTuple):
    family: Family
    name: str
    source: str
    kernel: str = ""  # which must fit. Without one, the program need only build


def misfit(usage: Usage) -> str:
    """What is wrong with a main kernel, if anything."""
    if usage.spilled_bytes:
        return "SPILLS"
    return "TOO FEW WAVES" if usage.occupancy < LEAST_OCCUPANCY else ""


def _main_jobs(families: list[Family], pattern: str) -> Iterator[Job]:
    for family in families:
        device, seen = main_kernels.card(family), set()
        for case in main_kernels.cases(device):
            found = main_kernels.sources(device, case) if re.fullmatch(pattern, case.name) else {}
            for kernel, texts in found.items():
                yield from (Job(family, case.name, text, kernel) for text in texts if text not in seen)
                seen.update(texts)


def _other_jobs(families: list[Family], paths: list[Path]) -> Iterator[Job]:
    """Each program goes to one card of each vendor, and the cards take turns."""
    for (turn, path), is_amd in itertools.product(enumerate(paths), (True, False)):
        source = path.read_text(encoding="utf-8")
        able = [x for x in families if main_kernels.card(x).has_float64 or "cl_khr_fp64" not in source]
        if own := [family for family in able if TARGETS[family].is_amd == is_amd]:
            yield Job(own[turn % len(own)], str(path), source)


def _outcome(job: Job) -> tuple[str, bool]:
    """What to print, and whether it is a failure."""
    try:
        kernels = compile_for(job.family, job.source, disassembles=False).kernels
    except CompileError as error:
        return f"{job.name} does not build for {job.family}:\n{error}", True
    if not job.kernel:
        return "", False
    usage = kernels[job.kernel]
    figures = usage.registers, usage.spilled_bytes, f"{usage.local_bytes / 1024:.1f}", f"{usage.occupancy:.0%}"
    return _ROW.format(job.family, job.name, job.kernel, *figures, misfit(usage)).rstrip(), bool(misfit(usage))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="of other programs, as .cl files")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every N-th of those")
    parser.add_argument("--family", action="append", choices=list(TARGETS), help="only for this one")
    parser.add_argument("--cases", default=".*", metavar="PATTERN", help="only the main kernels of these")
    parser.add_argument("--tightest", dest="cases", action="store_const", const=main_kernels.TIGHTEST)
    options = parser.parse_args()
    families = options.family or list(TARGETS)
    paths = sorted(options.folder.glob("*.cl"))[:: options.every] if options.folder else []
    if options.folder and not paths:
        sys.exit(f"{options.folder} has no programs")
    failures = []
    print(_ROW.format("Family", "Case", "Kernel", "Registers", "Spilled bytes", "Local KB", "Occupancy", "").rstrip())
    with ThreadPool() as pool:
        # The compilers start while later cases are still being planned.
        jobs = itertools.chain(_other_jobs(families, paths), _main_jobs(families, options.cases))
        pending = [pool.apply_async(_outcome, [job]) for job in jobs]
        for line, has_failed in (each.get() for each in pending):
            failures += [line] * has_failed
            if line:
                print(line, flush=True)
    print(f"\n{len(failures)} of {len(pending)} builds failed, with {len(paths)} other programs", *failures, sep="\n")
    sys.exit(bool(failures) or not pending)


if __name__ == "__main__":
    main()
