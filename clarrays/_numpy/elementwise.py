"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from clarrays._codegen.scalar import SELECT, flat, promoted
from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_inexact, real_part
from clarrays._core.layout import strided
from clarrays._core.upward import ca
from clarrays._numpy.creation import asarray, zeros, zeros_like
from clarrays._numpy.manipulation import broadcast_to
from clarrays._numpy.operands import as_mask, as_operands, deliver, device_of
from clarrays._numpy.ufuncs.arithmetic import rint
from clarrays._numpy.ufuncs.logic import maximum, minimum
from clarrays._numpy.ufuncs.slopes import internal
from clarrays._numpy.ufuncs.transcendental import arctan2, periodic, rad2deg
from clarrays._numpy.ufuncs.ufunc import helper
from clarrays._primitives.map.op import map_op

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


def real(val: Any) -> CLArray:
    """A view of the real part."""
    val = asarray(val)
    return _component(val, 0) if val.dtype.kind == "c" else val


def imag(val: Any) -> CLArray:
    """A view of the imaginary part: read-only zeros for a real array."""
    val = asarray(val)
    return (
        _component(val, 1)
        if val.dtype.kind == "c"
        else broadcast_to(zeros((), val.dtype, device=val.device), val.shape)
    )


def angle(z: Any, deg: bool = False) -> CLArray:
    """The argument of a complex number, in radians or degrees."""
    z = asarray(z)
    radians = arctan2(imag(z) if z.dtype.kind == "c" else 0, real(z))
    return rad2deg(radians) if deg else radians


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None, **options: Any
) -> CLArray:
    """`a` limited to lie between two bounds, either of which may be None. It takes a ufunc's options."""
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip: give `a_min` and `a_max`, or `min` and `max`, which mean the same")
    low, high = (a_min, a_max) if min is None and max is None else (min, max)
    a = asarray(a, device=device_of([a, low, high, out]))
    if a.dtype.kind in "iu":  # a limit beyond the dtype's range limits nothing
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if high is None:
        return maximum(a, a if low is None else low, out=out, **options)
    return minimum(a if low is None else maximum(a, low, **options), high, out=out, **options)


def round(a: Any, decimals: int = 0, out: Any = None) -> CLArray:
    """`a` rounded to `decimals` places, halves to even."""
    a, decimals = asarray(a), operator.index(decimals)
    scale = float(f"1e{abs(decimals)}")  # infinite where `**` would raise
    if a.dtype.kind == "c":
        result = zeros_like(a)
        result.real, result.imag = round(a.real, decimals), round(a.imag, decimals)
    elif a.dtype.kind in "iu" and decimals >= 0:
        result = a.copy("K")
    elif decimals == 0:
        result = rint(a)
    else:
        result = (rint(a * scale) / scale if decimals > 0 else rint(a / scale) * scale).astype(a.dtype, copy=False)
    return deliver("round", result, out, "same_kind")


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> CLArray:
    """For each element, the choice whose condition is the first to hold, or `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(f"select: needs as many conditions as choices, not {len(condlist)} and {len(choicelist)}")
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(as_mask("select", condition, device_of([condlist, choicelist])), choice, result)
    return asarray(result)


_sinc_derivative: Callable[..., CLArray] = helper(
    "sinc_derivative",
    promoted,
    {"f": "real_sinc_derivative(x, (int)y)", "c": "complex_sinc_derivative(x, (int)y.x)"},
    lambda g, x, y: g * _sinc_derivative(x, y + 1),
    flat,
)
_ANGLE = f"({np.pi} * x)"
_sinc = internal(
    "sinc",
    np.sin,
    {"f": f"x == 0 ? (T)1 : ({periodic('sin', _ANGLE)}) / {_ANGLE}", "c": "complex_sinc_derivative(x, 0)"},
    lambda g, x: g * _sinc_derivative(x, 1),
)


def sinc(x: Any) -> CLArray:
    """sin(pi x) / (pi x), which is 1 at 0."""
    x = asarray(x)
    return _sinc(x if is_inexact(x.dtype) else x.astype(float))
