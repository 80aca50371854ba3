"""The supported dtypes, and what becomes of them on a device without float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from clarrays._runtime.device import Device

DType: TypeAlias = np.dtype[Any]

BOOL, INT32, INT64, UINT32, UINT64 = map(np.dtype, ("bool", "int32", "int64", "uint32", "uint64"))
FLOAT16, FLOAT32, FLOAT64 = map(np.dtype, ("float16", "float32", "float64"))
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
COMPLEX64, COMPLEX128 = map(np.dtype, ("complex64", "complex128"))


class Traits(NamedTuple):
    """What the library knows about a dtype. Nothing else asks NumPy for a dtype's `kind`."""

    dtype: DType
    kind: str  # NumPy's letter: "b", "i", "u", "f" or "c"
    c_name: str  # of an element in memory
    computed_as: DType  # 16-bit floats are only stored, and arithmetic on them is done in float32
    real_part: DType


def _traits(name: str, kind: str, c_name: str, *, computed_as: str = "", real_part: str = "") -> Traits:
    return Traits(np.dtype(name), kind, c_name, np.dtype(computed_as or name), np.dtype(real_part or name))


TRAITS = {
    traits.dtype: traits
    for traits in [
        _traits("bool", "b", "uchar"),
        _traits("int8", "i", "char"),
        _traits("int16", "i", "short"),
        _traits("int32", "i", "int"),
        _traits("int64", "i", "long"),
        _traits("uint8", "u", "uchar"),
        _traits("uint16", "u", "ushort"),
        _traits("uint32", "u", "uint"),
        _traits("uint64", "u", "ulong"),
        _traits("float16", "f", "half", computed_as="float32"),
        _traits("bfloat16", "f", "ushort", computed_as="float32"),
        _traits("float32", "f", "float"),
        _traits("float64", "f", "double"),
        _traits("complex64", "c", "float2", real_part="float32"),
        _traits("complex128", "c", "double2", real_part="float64"),
    ]
}
_SINGLE: dict[DType, DType] = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


def supported(dtype: DTypeLike) -> DType:
    """`dtype` in native byte order and under its usual name (int64, not longlong)."""
    given = np.dtype(dtype)
    found = TRAITS.get(given if given.isnative else given.newbyteorder("="))
    if found is None:
        raise TypeError(f"clarrays has no dtype {given}; convert to one of {', '.join(map(str, TRAITS))}")
    return found.dtype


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
    """A dtype that NumPy's rules chose, narrowed to single precision if the device has no float64."""
    found = supported(dtype)
    return found if device.has_float64 else _SINGLE.get(found, found)


def requested_or_default(dtype: DTypeLike | None, default: DTypeLike, device: Device) -> DType:
    return inferred(default, device) if dtype is None else requested(dtype, device)


def real_part(dtype: DType) -> DType:
    return TRAITS[dtype].real_part if dtype in TRAITS else dtype


def computed_as(dtype: DType) -> DType:
    return TRAITS[dtype].computed_as if dtype in TRAITS else dtype


def is_16_bit_float(dtype: DType) -> bool:
    return computed_as(dtype) != dtype


def kind_of(dtype: DType) -> str:
    """NumPy's letter for the kind of `dtype`. It also takes unsupported dtypes, which host data may have."""
    traits = TRAITS.get(dtype)
    return traits.kind if traits else dtype.kind


def _is_among(kinds: str) -> Callable[[DType], bool]:
    return lambda dtype: kind_of(dtype) in kinds


is_boolean, is_integer, is_exact = _is_among("b"), _is_among("iu"), _is_among("biu")
is_real_float, is_complex, is_inexact = _is_among("f"), _is_among("c"), _is_among("fc")
