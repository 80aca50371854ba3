"""Argument handling that the public functions share."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL
from clarrays._core.layout import Shape, ShapeLike, as_integers
from clarrays._core.trace import active_trace
from clarrays._core.traced_number import TracedNumber
from clarrays._core.upward import ca
from clarrays._runtime.device import Device

SCALAR_TYPES = frozenset(
    [bool, int, float, complex, *(np.dtype(code).type for code in "?bhilqBHILQefdFD"), TracedNumber]
)
# What `bind` takes as it is.
DIRECT_TYPES = SCALAR_TYPES | {CLArray}
_NESTING = frozenset([CLArray, list, tuple])


def device_of(operands: Sequence[Any]) -> Device | None:
    """The device of the first array among `operands`, or in their nested lists and tuples."""
    for x in operands:
        if isinstance(x, CLArray):
            return x.device
        # The set tells at C speed that a long list holds only numbers.
        if isinstance(x, list | tuple) and _NESTING.intersection(map(type, x)) and (device := device_of(x)):
            return device
    return None


def taken_in(x: Any) -> Any:
    """Host data on its way in. Any trace is told that it depends on a NumPy array's values."""
    # NumPy imports `ma` at first use, and until then there can be no masked array.
    if (ma := sys.modules.get("numpy.ma")) and _holds(x, ma.MaskedArray):
        raise TypeError("a masked array would lose its mask on the device; pass its filled() values")
    if isinstance(x, np.ndarray) and (trace := active_trace()):
        trace.hosts.append(x)
    return x


def _holds(x: Any, kind: type) -> bool:
    """Whether `x`, or anything in its nested lists and tuples, is of this kind."""
    if not isinstance(x, list | tuple):
        return isinstance(x, kind)
    is_plain = SCALAR_TYPES.issuperset(map(type, x))
    return not is_plain and any(_holds(item, kind) for item in x)


def on_its_side(x: Any) -> Any:
    """`x` as a `CLArray` if any of it is on a device, and else as a NumPy array."""
    return ca.asarray(x) if device_of([x]) else np.asarray(taken_in(x))


def as_operands(operands: Sequence[Any], beside: CLArray | None = None) -> list[Any]:
    """Scalars and device arrays as they are, and anything else moved to those arrays' device."""
    device = device_of([beside, *operands])
    return [x if type(x) in DIRECT_TYPES else _from_host(x, device) for x in operands]


def _from_host(x: Any, device: Device | None) -> Any:
    if isinstance(x, np.ndarray) and x.ndim == 0 and x.dtype.type in SCALAR_TYPES:
        return taken_in(x)[()]
    return ca.asarray(x, device=device)


def as_arrays(operands: Sequence[Any]) -> list[CLArray]:
    device = device_of(operands)
    return [x if isinstance(x, CLArray) else ca.asarray(x, device=device) for x in operands]


def as_mask(name: str, where: Any, device: Device | None) -> CLArray:
    """A `where=` argument. An array must be boolean, but lists and numbers count by their truth."""
    if isinstance(where, CLArray | np.ndarray) and where.dtype != BOOL:
        raise TypeError(f"{name}: `where` must be boolean, not {where.dtype}")
    return where if isinstance(where, CLArray) else ca.asarray(where, BOOL, device=device)


def as_output(name: str, out: Any) -> CLArray | None:
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if out is not None and not isinstance(out, CLArray):
        raise TypeError(f"{name}: the output must be a CLArray, not {type(out).__name__}; use get() to fetch a result")
    return out


def require_destination(name: str, x: Any) -> None:
    if not isinstance(x, CLArray):
        raise TypeError(f"{name}: the destination must be a CLArray, not {type(x).__name__}")


def deliver(name: str, result: CLArray, out: Any, casting: str = "unsafe") -> CLArray:
    """`result`, or `out` after copying the result into it."""
    target = as_output(name, out)
    if target is None:
        return result
    if target.shape != result.shape:
        raise ValueError(f"{name}: the result has shape {result.shape}, but the output has shape {target.shape}")
    ca._numpy.data_types.copy_into(name, target, ca._numpy.data_types.as_assigned(name, result, target, casting))
    return target


def as_axes(axis: ShapeLike | None, ndim: int) -> Shape:
    """The named axes, or all of them, counted from zero."""
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(as_integers(axis), ndim)


def on_host(x: Any) -> Any:
    """A device array's values, and anything else as it is."""
    return x.get() if isinstance(x, CLArray) else x
