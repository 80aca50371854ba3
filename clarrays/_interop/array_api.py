"""The array API standard's inspection, and questions about dtypes and shapes."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import COMPLEX128, FLOAT64, INT64, DType, inferred, is_complex
from clarrays._core.layout import MAX_RANK, Shape
from clarrays._core.namespaces import counterparts
from clarrays._core.views import layout_of
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import as_input
from clarrays._numpy.indexing.masked import Masked
from clarrays._runtime.device import Device
from clarrays._runtime.selection import DeviceLike, default_device, devices, find_device

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class __array_namespace_info__:
    """What this package and its devices can do, in the array API standard's terms."""

    def capabilities(self) -> dict[str, Any]:
        """Which of the standard's optional features are supported, and the largest number of axes."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        """The device that new arrays go to when none is named."""
        return default_device()

    def devices(self) -> tuple[Device, ...]:
        """All the OpenCL devices that clarrays can use."""
        return tuple(devices())

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """The dtypes that Python's numbers become on `device`."""
        real, complex = (inferred(dtype, find_device(device)) for dtype in (FLOAT64, COMPLEX128))
        return {"real floating": real, "complex floating": complex, "integral": INT64, "indexing": INT64}

    def dtypes(self, *, device: DeviceLike | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes that `device` has, by name."""
        found = np.__array_namespace_info__().dtypes(kind=kind).items()
        return {name: dtype for name, dtype in found if inferred(dtype, find_device(device)) == dtype}


def namespace(api_version: str | None) -> Any:
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"version {api_version!r} of the array API standard is not among {', '.join(API_VERSIONS)}")
    return counterparts["numpy"]


def _dtype_of(x: Any) -> Any:
    return x.dtype if isinstance(x, CLArray | Masked) else x


def finfo(dtype: Any, /) -> np.finfo:
    """The limits of a floating-point dtype, or of an array's dtype, as a `numpy.finfo`."""
    return np.finfo(_dtype_of(dtype))


def iinfo(dtype: Any, /) -> np.iinfo:
    """The limits of an integer dtype, or of an array's dtype, as a `numpy.iinfo`."""
    return np.iinfo(_dtype_of(dtype))


def _described(a: Any) -> Any:
    """A stand-in for `a` with its shape and dtype, which NumPy can inspect without a transfer."""
    return layout_of(as_input(a)).phantom() if device_of([a]) or type(a) is Masked else a


def shape(a: Any) -> Shape:
    """The shape of an array, or of anything that `asarray` takes."""
    return np.shape(_described(a))


def ndim(a: Any) -> int:
    """The number of axes."""
    return a.ndim if type(a) is Masked else np.ndim(_described(a))


def size(a: Any, axis: int | None = None) -> int:
    """The number of elements, or the length of `axis`."""
    return np.size(_described(a), axis)


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return is_complex(x.dtype) if type(x) is Masked else np.iscomplexobj(_described(x))


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)
