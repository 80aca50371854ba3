"""NumPy's `.npy`, `.npz` and text files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._creation import asarray
from clarrays._operands import on_host
from clarrays._runtime.selection import DeviceLike


def save(file: Any, arr: Any, allow_pickle: bool = False) -> None:
    """`numpy.save` of the array's values."""
    np.save(file, np.asarray(arr), allow_pickle)


def savez(file: Any, *args: Any, **kwds: Any) -> None:
    """`numpy.savez` of the arrays' values."""
    np.savez(file, *map(on_host, args), **{name: on_host(x) for name, x in kwds.items()})


def savez_compressed(file: Any, *args: Any, **kwds: Any) -> None:
    """`numpy.savez_compressed` of the arrays' values."""
    np.savez_compressed(file, *map(on_host, args), **{name: on_host(x) for name, x in kwds.items()})


def savetxt(fname: Any, X: Any, *arguments: Any, **options: Any) -> None:
    """`numpy.savetxt` of the array's values."""
    np.savetxt(fname, on_host(X), *arguments, **options)


def loadtxt(fname: Any, *arguments: Any, device: DeviceLike | None = None, **options: Any) -> CLArray:
    """`numpy.loadtxt`, onto a device."""
    return asarray(np.loadtxt(fname, *arguments, **options), device=device)


class Archive(Mapping[str, CLArray]):
    """An open `.npz` file, which uploads each array when it is asked for."""

    def __init__(self, opened: Any, device: DeviceLike | None) -> None:
        self._opened, self._device, self.files, self.close = opened, device, opened.files, opened.close

    def __getitem__(self, name: str) -> CLArray:
        return asarray(self._opened[name], device=self._device)

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def load(file: Any, *, device: DeviceLike | None = None, **options: Any) -> Any:
    """`numpy.load`, onto a device: an array for `.npy`, and a mapping of them for `.npz`."""
    loaded = np.load(file, **options)
    return asarray(loaded, device=device) if isinstance(loaded, np.ndarray) else Archive(loaded, device)
