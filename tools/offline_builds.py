"""Compiles a folder of kernels for AMD's and Intel's GPUs, which needs neither. `ci/offline` sets it up."""

from __future__ import annotations

import argparse
import itertools
import subprocess
import sys
import tempfile
from multiprocessing.pool import ThreadPool
from pathlib import Path

TARGETS = ("gfx1030", "gfx90a", "dg2", "pvc")


def _command(source: Path, target: str) -> list[str]:
    if not target.startswith("gfx"):
        return ["ocloc", "compile", "-q", "-file", str(source), "-device", target, "-options", "-cl-std=CL1.2 -w"]
    libraries = next(Path("/usr/lib").glob("*/amdgcn/bitcode"))
    options = ["-cl-std=CL1.2", "-w", "-O2", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}"]
    return ["clang-15", *options, f"--rocm-device-lib-path={libraries}", str(source), "-o", "kernel.hsaco"]


def _failure(job: tuple[Path, str]) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        built = subprocess.run(_command(*job), cwd=folder, capture_output=True, text=True)
    return f"{job[0]} for {job[1]}:\n{(built.stdout + built.stderr)[-1500:]}" if built.returncode else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every N-th kernel")
    options = parser.parse_args()
    sources = sorted(options.folder.resolve().glob("*.cl"))[:: options.every]
    # dg2 has no float64, so it is never given a kernel that needs it.
    jobs = [
        (source, target)
        for source, target in itertools.product(sources, TARGETS)
        if target != "dg2" or "cl_khr_fp64" not in source.read_text()
    ]
    with ThreadPool() as pool:
        failures = [failure for failure in pool.imap(_failure, jobs) if failure]
    print(
        *failures, f"{len(jobs) - len(failures)} of {len(jobs)} builds of {len(sources)} programs succeeded", sep="\n"
    )
    sys.exit(bool(failures) or not jobs)


if __name__ == "__main__":
    main()
