"""Checks and conversions of the arguments that the solvers share."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, DType, is_complex, real_part
from clarrays._core.layout import contiguous
from clarrays._core.stack import innermost_scope
from clarrays._numpy.arguments import device_of
from clarrays._primitives.map.filling import conformed, filled
from clarrays._runtime.device import Device
from clarrays._runtime.selection import default_device


def is_traced_or_batched() -> bool:
    scope = innermost_scope()
    return bool(scope and (scope.trace or scope.batches))


def device_for(b: Any, x0: Any, *matrices: Any) -> Device:
    own = (getattr(x, name, None) for x in matrices for name in ("device", "_own_device"))
    return device_of([b, x0]) or next((x for x in own if isinstance(x, Device)), None) or default_device()


def solved_in(dtype: DType) -> DType:
    return dtype if dtype.char in "fdFD" else FLOAT64


def as_vector(what: str, x: CLArray, size: int, dtype: DType) -> CLArray:
    if x.shape not in ((size,), (size, 1)):
        raise ValueError(f"{what} must have shape ({size},) or ({size}, 1), not {x.shape}; map over several with vmap")
    if is_complex(x.dtype) and not is_complex(dtype):
        raise TypeError(f"{what} is {x.dtype}, but the system is {dtype}; make b complex")
    return conformed(x.reshape(size), contiguous(dtype, (size,)))


def as_tolerance(what: str, given: Any, dtype: DType, device: Device) -> CLArray:
    """One that is on the device is not read, and counts as 0 if it is negative."""
    if isinstance(given, CLArray) and not given.ndim and not is_complex(given.dtype):
        return given.astype(real_part(dtype))
    number = given[()] if isinstance(given, np.ndarray) else given
    if not isinstance(number, int | float | np.integer | np.floating) or not number >= 0:
        raise ValueError(f"{what} must be a real number of at least 0, not {given!r}")
    return filled(device, real_part(dtype), (), number)


def as_count(what: str, given: Any) -> int:
    try:
        count = operator.index(given)
    except TypeError as error:
        raise TypeError(f"{what} must be a Python integer, not a {given.__class__.__name__}") from error
    if count < 1:
        raise ValueError(f"{what} must be at least 1, not {count}")
    return count
