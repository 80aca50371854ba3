"""NumPy's `.npy` and `.npz` files."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._creation import asarray
from clarrays._runtime.selection import DeviceLike


def _on_host(x: Any) -> Any:
    return x.get() if isinstance(x, CLArray) else x


def save(file: Any, arr: Any, allow_pickle: bool = False) -> None:
    """`numpy.save` of the array's values."""
    np.save(file, np.asarray(arr), allow_pickle)


def savez(file: Any, *args: Any, **kwds: Any) -> None:
    """`numpy.savez` of the arrays' values."""
    np.savez(file, *map(_on_host, args), **{name: _on_host(x) for name, x in kwds.items()})


def load(file: Any, *, device: DeviceLike | None = None, **options: Any) -> Any:
    """`numpy.load`, onto a device: an array for `.npy`, and a dict of them for `.npz`."""
    loaded = np.load(file, **options)
    if isinstance(loaded, np.ndarray):
        return asarray(loaded, device=device)
    with loaded:
        return {name: asarray(host, device=device) for name, host in loaded.items()}
