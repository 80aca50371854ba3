"""Compiles a folder of kernels for AMD's and Intel's GPUs, which needs neither. `ci/offline` sets it up."""

from __future__ import annotations

import argparse
import itertools
import sys
from multiprocessing.pool import ThreadPool
from pathlib import Path

from clarrays._runtime.families import Family
from tools.compilers import CompileError, compile_for

TARGETS: tuple[Family, ...] = ("rdna3", "cdna", "arc-b")


def _failure(job: tuple[Path, Family]) -> str | None:
    try:
        compile_for(job[1], job[0].read_text())
    except CompileError as error:
        return f"{job[0]} for {job[1]}:\n{error}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every N-th kernel")
    options = parser.parse_args()
    sources = sorted(options.folder.resolve().glob("*.cl"))[:: options.every]
    jobs = list(itertools.product(sources, TARGETS))
    with ThreadPool() as pool:
        failures = [failure for failure in pool.imap(_failure, jobs) if failure]
    print(
        *failures, f"{len(jobs) - len(failures)} of {len(jobs)} builds of {len(sources)} programs succeeded", sep="\n"
    )
    sys.exit(bool(failures) or not jobs)


if __name__ == "__main__":
    main()
