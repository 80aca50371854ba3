"""Turning a function's operands into device arrays, all on one device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL
from clarrays._core.traced_number import SCALAR_TYPES
from clarrays._core.views import with_own_dtype
from clarrays._numpy.arguments import DIRECT_TYPES, device_of, taken_in
from clarrays._numpy.creation.conversion import as_input, asarray
from clarrays._runtime.device import Device


def on_its_side(x: Any) -> Any:
    """`x` as a `CLArray` if any of it is on a device, and else as a NumPy array."""
    return as_input(x) if device_of([x]) else np.asarray(taken_in(x))


def as_operands(operands: Sequence[Any], beside: Sequence[CLArray | None] = ()) -> list[Any]:
    """Scalars and device arrays as they are, and anything else moved to those arrays' device."""
    device = device_of([*beside, *operands])
    return [x if type(x) in DIRECT_TYPES else _from_host(x, device) for x in operands]


def _from_host(x: Any, device: Device | None) -> Any:
    if isinstance(x, np.ndarray) and x.ndim == 0 and x.dtype.type in SCALAR_TYPES:
        return taken_in(x)[()]
    return asarray(x, device=device)


def as_arrays(operands: Sequence[Any]) -> list[CLArray]:
    """Device arrays, each with a dtype of its own: a Python number gets the default, also if it is on a device."""
    device = device_of(operands)
    return [with_own_dtype(x) if isinstance(x, CLArray) else asarray(x, device=device) for x in operands]


def as_mask(name: str, where: Any, device: Device | None) -> CLArray:
    """A `where=` argument as a boolean device array. Lists and numbers are converted, but an array must be boolean."""
    if isinstance(where, CLArray | np.ndarray) and where.dtype != BOOL:
        raise TypeError(f"{name}: `where` must be boolean, not {where.dtype}")
    return where if isinstance(where, CLArray) else asarray(where, BOOL, device=device)
