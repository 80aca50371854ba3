"""The supported dtypes, and what becomes of them on a device without float64."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from clarrays._runtime.device import Device

DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64, UINT64 = map(np.dtype, ("bool", "int32", "int64", "uint64"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))
COMPLEX64, COMPLEX128 = map(np.dtype, ("complex64", "complex128"))

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
_SUPPORTED: dict[DType, DType] = {np.dtype(name): np.dtype(name) for name in _NAMES.split()}
_SINGLE: dict[DType, DType] = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


def supported(dtype: DTypeLike) -> DType:
    """`dtype` in native byte order and under its usual name (int64, not longlong)."""
    given = np.dtype(dtype)
    found = _SUPPORTED.get(given if given.isnative else given.newbyteorder("="))
    if found is None:
        raise TypeError(f"clarrays has no dtype {given}; convert to one of {', '.join(_NAMES.split())}")
    return found


def requested(dtype: DTypeLike, device: Device) -> DType:
    """A dtype that the user named. Python's `float` and `complex` stand for the device's default."""
    if dtype is float or dtype is complex:
        return inferred(dtype, device)
    found = supported(dtype)
    if found in _SINGLE and not device.has_float64:
        raise TypeError(
            f"{device.name} has no float64, so it cannot hold {found}; "
            f"pass dtype={_SINGLE[found]} or use another device"
        )
    return found


def inferred(dtype: DTypeLike, device: Device) -> DType:
    """A dtype that NumPy's rules chose, in single precision where the device has no other."""
    found = supported(dtype)
    return found if device.has_float64 else _SINGLE.get(found, found)


def requested_or_default(dtype: DTypeLike | None, default: DTypeLike, device: Device) -> DType:
    return inferred(default, device) if dtype is None else requested(dtype, device)


def real_part(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def computed_as(dtype: DType) -> DType:
    """float16 is only stored; arithmetic on it is done in float32."""
    return FLOAT32 if dtype == FLOAT16 else dtype


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fc"
