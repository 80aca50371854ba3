"""Helpers that check and normalise arguments without making an array."""

from __future__ import annotations

import sys
from abc import ABC
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from clarrays._core.array import CLArray
from clarrays._core.host_reads import note_host_input
from clarrays._core.layout import Shape, ShapeLike, as_integers
from clarrays._core.traced_number import SCALAR_TYPES
from clarrays._runtime.device import Device

# The types that `bind` takes without conversion.
DIRECT_TYPES = SCALAR_TYPES | {CLArray}

_NESTING = frozenset([CLArray, list, tuple])


class PandasData(ABC):  # noqa: B024
    """Matches pandas' Series, DataFrame, Index and arrays. They cannot wrap ours, so they count as host data."""

    @classmethod
    def __subclasshook__(cls, kind: type) -> bool:
        return any(x.__module__.split(".")[0] == "pandas" and "__pandas_priority__" in vars(x) for x in kind.__mro__)


PANDAS_PRIORITY = 5000  # above a DataFrame's, so that pandas leaves `series * x` to us


def device_of(operands: Sequence[Any]) -> Device | None:
    """The device of the first array among `operands`, or in their nested lists and tuples."""
    for x in operands:
        if isinstance(x, CLArray):
            return x.device
        # The set operation avoids a Python loop over a long list of numbers.
        if isinstance(x, list | tuple) and _NESTING.intersection(map(type, x)) and (device := device_of(x)):
            return device
    return None


def taken_in(x: Any) -> Any:
    """Check host data that is about to be uploaded, and tell any trace that it depends on a NumPy array's values."""
    # NumPy imports `ma` at first use, and until then there can be no masked array.
    if (ma := sys.modules.get("numpy.ma")) and _holds(x, ma.MaskedArray):
        raise TypeError("a masked array would lose its mask on the device; pass its filled() values")
    if isinstance(x, np.ndarray):
        note_host_input(x)
    return x


def _holds(x: Any, kind: type) -> bool:
    """Whether `x`, or anything in its nested lists and tuples, is of this kind."""
    if not isinstance(x, list | tuple):
        return isinstance(x, kind)
    is_plain = SCALAR_TYPES.issuperset(map(type, x))
    return not is_plain and any(_holds(item, kind) for item in x)


def unwrapped(out: Any) -> Any:
    """NumPy passes a lone `out` as a tuple of one."""
    return out[0] if isinstance(out, tuple) and len(out) == 1 else out


def as_output(name: str, out: Any) -> CLArray | None:
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if out is not None and not isinstance(out, CLArray):
        raise TypeError(f"{name}: the output must be a CLArray, not {type(out).__name__}; use get() to fetch a result")
    return out


def require_destination(name: str, x: Any) -> None:
    if not isinstance(x, CLArray):
        raise TypeError(f"{name}: the destination must be a CLArray, not {type(x).__name__}")


def as_axes(axis: ShapeLike | None, ndim: int) -> Shape:
    """The named axes, or all of them, counted from zero."""
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(as_integers(axis), ndim)


def on_host(x: Any) -> Any:
    """A `CLArray` copied to a NumPy array. Anything else is returned unchanged."""
    return x.get() if isinstance(x, CLArray) else x


def refuse_options(name: str, **is_given: Any) -> None:
    """For those of SciPy's options that we lack."""
    for option, given in is_given.items():
        if given:
            raise NotImplementedError(f"{name}: {option} is not supported; leave it out, or use SciPy on the host")
