"""Prints the time from starting Python to a first result on the host, with empty kernel caches and with full ones."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec

# Each defines `xp`, and `array` to make one on the device.
_LIBRARIES = {
    "clarrays": "import clarrays as xp; array = xp.asarray",
    "cupy": "import cupy as xp; array = xp.asarray",
    "torch": "import torch as xp; array = lambda host: xp.asarray(host, device='cuda')",
    "jax": "import jax.numpy as xp; array = xp.asarray",
}
_MATRIX = "a = array((np.eye(500) + 1 / np.add.outer(*[np.arange(1, 501)] * 2)).astype('float32'))"
_WORK = {
    "sum": "x = array(np.ones(1000, 'float32')); assert float((xp.exp(x - 1) * x).sum()) == 1000",
    "cholesky": f"{_MATRIX}; assert float(xp.linalg.cholesky(a)[0, 0]) > 1",
    "solve": f"{_MATRIX}; assert abs(float(xp.linalg.solve(a, a[0])[0]) - 1) < 1e-3",
    "eigh": f"{_MATRIX}; assert float(xp.linalg.eigh(a)[0][-1]) > 1",
    "svd": f"{_MATRIX}; assert float(xp.linalg.svd(a)[1][0]) > 1",
}
_CACHES = ["XDG_CACHE_HOME", "CLARRAYS_CACHE_DIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR"]


def _seconds(program: str, folder: str) -> float:
    """Up to the result, as libraries differ in how long they take to exit."""
    caches = {name: os.path.join(folder, name) for name in _CACHES}
    start = time.time()
    command = [sys.executable, "-c", f"import numpy as np; {program}; import time; print(time.time())"]
    return float(subprocess.check_output(command, env=os.environ | caches)) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=_WORK, default=list(_WORK))
    parser.add_argument("--libraries", nargs="+", choices=_LIBRARIES, default=list(filter(find_spec, _LIBRARIES)))
    options = parser.parse_args()
    print("| Work | Library | Cold caches, s | Warm caches, s |\n|---|---|---|---|")
    for work in options.work:
        for library in options.libraries:
            with tempfile.TemporaryDirectory() as folder:
                cold, warm = (_seconds(f"{_LIBRARIES[library]}; {_WORK[work]}", folder) for _ in range(2))
            print(f"| {work} | {library} | {cold:.2f} | {warm:.2f} |", flush=True)


if __name__ == "__main__":
    main()
