"""Elementwise functions that are not ufuncs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from clarrays._codegen.scalar import flat, promoted
from clarrays._core.array import CLArray, view_of
from clarrays._core.dtypes import is_complex, is_inexact, is_integer, real_part
from clarrays._core.layout import strided
from clarrays._core.views import in_role, layout_of, offset_of, role_of, storage_of
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import as_input, asarray
from clarrays._numpy.creation.filled import zeros, zeros_like
from clarrays._numpy.indexing.masked import Masked, call_elementwise, call_on_values
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.shapes import broadcast_to
from clarrays._numpy.ufuncs.arithmetic import rint
from clarrays._numpy.ufuncs.logic import maximum, minimum
from clarrays._numpy.ufuncs.slopes import internal
from clarrays._numpy.ufuncs.transcendental import arctan2, periodic, rad2deg
from clarrays._numpy.ufuncs.ufunc import helper


def _component(z: CLArray, which: int) -> CLArray:
    layout = layout_of(z)
    halves = strided(real_part(z.dtype), z.shape, tuple(2 * stride for stride in layout.strides), layout.writeable)
    return view_of(storage_of(z), halves.in_role(layout.role), 2 * offset_of(z) + which)


def real(val: Any) -> CLArray:
    """A view of the real part."""
    if type(val) is Masked:
        return call_on_values(real, val)
    val = as_input(val)
    return _component(val, 0) if is_complex(val.dtype) else val


def imag(val: Any) -> CLArray:
    """A view of the imaginary part: read-only zeros for a real array."""
    if type(val) is Masked:
        return call_on_values(imag, val)
    val = as_input(val)
    if is_complex(val.dtype):
        return _component(val, 1)
    return in_role(broadcast_to(zeros((), val.dtype, device=val.device), val.shape), role_of(val))


def real_if_close(a: Any, tol: float = 100) -> CLArray:
    """The real part if every imaginary part is below `tol`, and else `a`. A `tol` above 1 is in units of epsilon."""
    if not is_complex((a := asarray(a)).dtype):
        return a
    return real(a) if (abs(imag(a)) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)).all() else a


def angle(z: Any, deg: bool = False) -> CLArray:
    """The argument of a complex number, in radians or degrees."""
    z = z if type(z) is Masked else as_input(z)
    radians = arctan2(imag(z) if is_complex(z.dtype) else 0, real(z))
    return rad2deg(radians) if deg else radians


def clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None, **options: Any
) -> CLArray:
    """`a` limited to lie between two bounds, either of which may be None. It takes a ufunc's options."""
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("clip: give `a_min` and `a_max`, or `min` and `max`, which mean the same")
    low, high = (a_min, a_max) if min is None and max is None else (min, max)
    a = a if isinstance(a, Masked | CLArray) else asarray(a, device=device_of([a, low, high, out]))
    if is_integer(a.dtype):  # a bound beyond the dtype's range has no effect
        limits = np.iinfo(a.dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if high is None:
        return maximum(a, a if low is None else low, out=out, **options)
    return minimum(a if low is None else maximum(a, low, **options), high, out=out, **options)


def round(a: Any, decimals: int = 0, out: Any = None) -> CLArray:
    """`a` rounded to `decimals` places. A value exactly halfway goes to the even neighbour."""
    if type(a) is Masked:
        return call_elementwise(round, a, decimals=decimals, out=out)
    a, decimals = as_input(a), operator.index(decimals)
    scale = float(f"1e{abs(decimals)}")  # infinite where `**` would raise
    if is_complex(a.dtype):
        result = zeros_like(a)
        result.real, result.imag = round(a.real, decimals), round(a.imag, decimals)
    elif is_integer(a.dtype) and decimals >= 0:
        result = a.copy("K")
    elif decimals == 0:
        result = rint(a)
    else:
        result = (rint(a * scale) / scale if decimals > 0 else rint(a / scale) * scale).astype(a.dtype, copy=False)
    return deliver("round", result, out, "same_kind")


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
    {"f": f"x == 0 ? (T)1 : DIVIDE({periodic('sin', _ANGLE)}, {_ANGLE})", "c": "complex_sinc_derivative(x, 0)"},
    lambda g, x: g * _sinc_derivative(x, 1),
)


def sinc(x: Any) -> CLArray:
    """The normalised sinc function, sin(pi x) / (pi x), which is 1 at 0."""
    if type(x) is Masked:
        return call_elementwise(sinc, x)
    x = as_input(x)
    return _sinc(x if is_inexact(x.dtype) else x.astype(float))
