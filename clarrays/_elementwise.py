"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import operator
from typing import Any, overload

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind
from clarrays._core.dtypes import real_part
from clarrays._core.layout import strided
from clarrays._core.upward import ca
from clarrays._creation import asarray, zeros, zeros_like
from clarrays._manipulation import broadcast_to
from clarrays._operands import as_operands, deliver
from clarrays._primitives.map import map_op
from clarrays._primitives.scalar import SELECT
from clarrays._ufuncs.arithmetic import rint
from clarrays._ufuncs.logic import maximum, minimum
from clarrays._ufuncs.transcendental import arctan2, rad2deg

_WHERE = map_op(SELECT)


@overload
def where(condition: Any, /) -> tuple[CLArray, ...]: ...
@overload
def where(condition: Any, x: Any, y: Any, /) -> CLArray: ...
def where(condition: Any, x: Any = None, y: Any = None, /) -> Any:
    """`x` where `condition` is true, and `y` elsewhere. With neither, it is `nonzero(condition)`."""
    if x is None or y is None:
        if x is not y:
            raise ValueError("where: give both x and y, or neither")
        return ca.nonzero(condition)
    return bind(_WHERE, as_operands([condition, x, y]))


def _component(z: CLArray, which: int) -> CLArray:
    layout = z._layout
    halves = strided(real_part(z.dtype), z.shape, tuple(2 * stride for stride in layout.strides), layout.writeable)
    return view_of(z._storage, halves, 2 * z._offset + which)


def real(x: Any) -> CLArray:
    """A view of the real part."""
    x = asarray(x)
    return _component(x, 0) if x.dtype.kind == "c" else x


def imag(x: Any) -> CLArray:
    """A view of the imaginary part: read-only zeros for a real array."""
    x = asarray(x)
    return _component(x, 1) if x.dtype.kind == "c" else broadcast_to(zeros((), x.dtype, device=x.device), x.shape)


def angle(z: Any, deg: bool = False) -> CLArray:
    """The argument of a complex number, in radians or degrees."""
    z = asarray(z)
    radians = arctan2(imag(z) if z.dtype.kind == "c" else 0, real(z))
    return rad2deg(radians) if deg else radians


def clip(x: Any, min: Any = None, max: Any = None, out: Any = None) -> CLArray:
    """`x` limited to lie between `min` and `max`, either of which may be None."""
    result = x = asarray(x)
    if x.dtype.kind in "iu":  # a limit beyond the dtype's range limits nothing
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min <= limits.min else min
        max = None if type(max) is int and max >= limits.max else max
    if min is not None:
        result = maximum(result, min)
    if max is not None:
        return minimum(result, max, out=out)
    return deliver("clip", x.copy("K") if result is x else result, out, "same_kind")


def round(x: Any, decimals: int = 0, out: Any = None) -> CLArray:
    """`x` rounded to `decimals` places, halves to even."""
    x, decimals = asarray(x), operator.index(decimals)
    scale = 10.0 ** abs(decimals)
    if x.dtype.kind == "c":
        result = zeros_like(x)
        result.real, result.imag = round(x.real, decimals), round(x.imag, decimals)
    elif x.dtype.kind in "iu" and decimals >= 0:
        result = x.copy("K")
    elif decimals == 0:
        result = rint(x)
    else:
        result = (rint(x * scale) / scale if decimals > 0 else rint(x / scale) * scale).astype(x.dtype, copy=False)
    return deliver("round", result, out, "same_kind")
