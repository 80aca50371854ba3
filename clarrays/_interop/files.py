"""NumPy's `.npy`, `.npz` and text files, and other sources on the host."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BFLOAT16
from clarrays._numpy.arguments import on_host
from clarrays._numpy.creation.conversion import asarray
from clarrays._runtime.selection import DeviceLike

# NumPy's files have no name for bfloat16, and describe it as two raw bytes. No other dtype of ours is stored so.
_STORED_BFLOAT16 = np.dtype("V2")


def save(file: Any, arr: Any, allow_pickle: bool = False) -> None:
    """Write an array to a file in NumPy's `.npy` format. Unlike in NumPy, `allow_pickle` is off by default."""
    np.save(file, np.asarray(arr), allow_pickle)


def savez(file: Any, *args: Any, **kwds: Any) -> None:
    """Write several arrays to one file in NumPy's `.npz` format, with keywords as their names."""
    np.savez(file, *map(on_host, args), **{name: on_host(x) for name, x in kwds.items()})


def savez_compressed(file: Any, *args: Any, **kwds: Any) -> None:
    """Write several arrays to one compressed file in NumPy's `.npz` format, with keywords as their names."""
    np.savez_compressed(file, *map(on_host, args), **{name: on_host(x) for name, x in kwds.items()})


def savetxt(fname: Any, X: Any, *arguments: Any, **options: Any) -> None:
    """Write a vector or a matrix to a text file. It takes the arguments of `numpy.savetxt`."""
    np.savetxt(fname, on_host(X), *arguments, **options)


def loadtxt(
    fname: Any, dtype: DTypeLike = float, *arguments: Any, device: DeviceLike | None = None, **options: Any
) -> Any:
    """Read a text file into an array on `device`. It takes the arguments of `numpy.loadtxt`."""
    return _parsed(np.loadtxt, fname, dtype, arguments, options, device)


def genfromtxt(
    fname: Any, dtype: DTypeLike | None = float, *arguments: Any, device: DeviceLike | None = None, **options: Any
) -> Any:
    """Read a text file with missing values into an array on `device`. It takes the arguments of `numpy.genfromtxt`."""
    return _parsed(np.genfromtxt, fname, dtype, arguments, options, device)


def fromstring(
    string: str | bytes, dtype: DTypeLike = float, count: int = -1, *, sep: str, device: DeviceLike | None = None
) -> CLArray:
    """A vector on `device` of the numbers in a text, with `sep` between them."""
    return _parsed(np.fromstring, string, dtype, [count], {"sep": sep}, device)


def _parsed(
    parse: Callable[..., Any], text: Any, dtype: Any, arguments: Any, options: Any, device: DeviceLike | None
) -> Any:
    if dtype is not None and np.dtype(dtype) == BFLOAT16:  # which NumPy cannot parse
        return asarray(parse(text, float, *arguments, **options), BFLOAT16, device=device)
    loaded = parse(text, dtype, *arguments, **options)
    if isinstance(loaded, list):  # the unpacked fields of a structured dtype
        return [asarray(field, device=device) for field in loaded]
    return _read_as(loaded, dtype, device)


def _read_as(host: np.ndarray, dtype: Any, device: DeviceLike | None) -> CLArray:
    """Python's `float` and `complex` are read in double precision, and then become the device's default."""
    return asarray(host, dtype if dtype is float or dtype is complex else None, device=device)


def fromfile(
    file: Any,
    dtype: DTypeLike = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    device: DeviceLike | None = None,
) -> CLArray:
    """A vector on `device` from a file of raw bytes, or of text if there is a separator `sep`."""
    if sep:
        return _parsed(np.fromfile, file, dtype, [count, sep, offset], {}, device)
    return _read_as(np.fromfile(file, dtype, count, sep, offset), dtype, device)


def frombuffer(
    buffer: Any, dtype: DTypeLike = float, count: int = -1, offset: int = 0, *, device: DeviceLike | None = None
) -> CLArray:
    """A vector on `device` from the bytes of a buffer on the host. Unlike in NumPy, it is a copy."""
    return _read_as(np.frombuffer(buffer, dtype, count, offset), dtype, device)


def fromiter(iter: Iterable[Any], dtype: DTypeLike, count: int = -1, *, device: DeviceLike | None = None) -> CLArray:
    """A vector on `device` of the numbers that an iterable gives."""
    return _read_as(np.fromiter(iter, dtype, count), dtype, device)


class Archive(Mapping[str, CLArray]):
    """An open `.npz` file, which uploads each array when it is asked for."""

    def __init__(self, opened: Any, device: DeviceLike | None) -> None:
        self._opened, self._device, self.files, self.close = opened, device, opened.files, opened.close

    @property
    def f(self) -> _Members:
        """The arrays as attributes: `archive.f.x` is `archive["x"]`."""
        return _Members(self)

    def __getitem__(self, name: str) -> Any:
        return _uploaded(self._opened[name], self._device)

    def __contains__(self, name: object) -> bool:
        return name in self._opened

    def __repr__(self) -> str:
        return repr(self._opened)

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


class _Members:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_archive", ()):
            raise AttributeError(name)
        return self._archive[name]

    def __dir__(self) -> list[str]:
        return list(self._archive)


def load(
    file: Any, mmap_mode: str | None = None, *arguments: Any, device: DeviceLike | None = None, **options: Any
) -> Any:
    """Read a file onto `device`: an array from `.npy`, or a mapping of names to arrays from `.npz`.

    The array is a copy, whatever `mmap_mode` is.
    """
    loaded = np.load(file, mmap_mode, *arguments, **options)  # type: ignore[arg-type]
    if isinstance(loaded, np.memmap) and loaded.mode in ("r+", "w+"):
        warnings.warn(
            f"load: despite mmap_mode={mmap_mode!r}, writes to the array will not reach the file; use save",
            stacklevel=2,
        )
    return Archive(loaded, device) if isinstance(loaded, np.lib.npyio.NpzFile) else _uploaded(loaded, device)


def _uploaded(loaded: Any, device: DeviceLike | None) -> Any:
    """Upload `loaded` if it is an array. A pickle, or an archive's member, may be something else."""
    if not isinstance(loaded, np.ndarray):
        return loaded
    return asarray(loaded.view(BFLOAT16) if loaded.dtype == _STORED_BFLOAT16 else loaded, device=device)
