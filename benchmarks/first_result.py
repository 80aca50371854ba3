"""Prints the time from starting Python to a first result on the host, with empty kernel caches and with full ones."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec

_WORK = "x = {ones}; assert float((xp.exp(x - 1) * x).sum()) == 1000"
_PROGRAMS = {
    "clarrays": "import clarrays as xp; " + _WORK.format(ones="xp.ones(1000, 'float32')"),
    "cupy": "import cupy as xp; " + _WORK.format(ones="xp.ones(1000, 'float32')"),
    "torch": "import torch as xp; " + _WORK.format(ones="xp.ones(1000, device='cuda')"),
    "jax": "import jax.numpy as xp; " + _WORK.format(ones="xp.ones(1000, 'float32')"),
}
_CACHES = ["XDG_CACHE_HOME", "CLARRAYS_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR"]


def _seconds(program: str, folder: str) -> float:
    """Up to the result, as libraries differ in how long they take to exit."""
    caches = {name: os.path.join(folder, name) for name in _CACHES}
    start = time.time()
    command = [sys.executable, "-c", f"{program}; import time; print(time.time())"]
    return float(subprocess.check_output(command, env=os.environ | caches)) - start


def main() -> None:
    print("| Library | Cold caches, s | Warm caches, s |\n|---|---|---|")
    for name in filter(find_spec, _PROGRAMS):
        with tempfile.TemporaryDirectory() as folder:
            cold, warm = (_seconds(_PROGRAMS[name], folder) for _ in range(2))
        print(f"| {name} | {cold:.2f} | {warm:.2f} |", flush=True)


if __name__ == "__main__":
    main()
