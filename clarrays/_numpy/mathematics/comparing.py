"""Comparing arrays, and detecting and replacing NaN and infinities."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._core.layout import overlap
from clarrays._core.views import layout_of, note_question_about_memory, offset_of, storage_of
from clarrays._numpy.creation.conversion import array, asarray
from clarrays._numpy.indexing.masked import Masked, call_elementwise, call_on_values
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.mathematics.elementwise import imag
from clarrays._numpy.operands import as_arrays, as_operands
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import absolute, subtract
from clarrays._numpy.ufuncs.logic import equal, isfinite, isnan


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> CLArray:
    """Whether `|a - b| <= atol + rtol * |b|`, elementwise. Infinities are close only to themselves."""
    if type(a) is Masked or type(b) is Masked:
        return call_elementwise(isclose, a, b, rtol, atol, equal_nan=equal_nan)
    a, b, rtol, atol = as_operands([a, b, rtol, atol])
    if isinstance(b, CLArray):
        b = b if is_inexact(b.dtype) else b.astype(float)
        size = absolute(b)
        is_finite: Any = isfinite(b)
    else:
        b = b * 1.0
        size, is_finite = abs(b), bool(np.isfinite(b))
    close = ((absolute(subtract(a, b)) <= atol + rtol * size) & is_finite) | equal(a, b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` for every element, as a Python bool."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same shape and elements."""
    if a1 is None or a2 is None:
        return a1 is a2
    a, b = as_arrays([a1, a2])
    return a.shape == b.shape and bool(((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b).all())


def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether two arrays can be broadcast to one shape, and then have equal elements."""
    a, b = as_arrays([a1, a2])
    fit = all(1 in sizes or sizes[0] == sizes[1] for sizes in zip(a.shape[::-1], b.shape[::-1], strict=False))
    return fit and bool((a == b).all())


def shares_memory(a: Any, b: Any, /, max_work: Any = None) -> bool:
    """Whether two arrays have an element in common. It also returns True where ruling that out would take long.

    Unlike in NumPy, `max_work` is ignored, and `may_share_memory` is this same function.
    """
    note_question_about_memory()
    return (
        isinstance(a, CLArray)
        and isinstance(b, CLArray)
        and storage_of(a) is storage_of(b)
        and overlap(layout_of(a), offset_of(a), layout_of(b), offset_of(b))
    )


def _is_infinity(name: str, x: Any, sign: int, out: Any) -> CLArray:
    if is_complex((x := asarray(x)).dtype):
        raise TypeError(f"{name}: a complex infinity has no sign")
    return deliver(name, x == np.float16(sign * np.inf), out)


def isposinf(x: Any, out: Any = None) -> CLArray:
    """Whether each element is +inf."""
    return _is_infinity("isposinf", x, 1, out)


def isneginf(x: Any, out: Any = None) -> CLArray:
    """Whether each element is -inf."""
    return _is_infinity("isneginf", x, -1, out)


def isreal(x: Any) -> CLArray:
    """Whether each element's imaginary part is zero."""
    return imag(x) == 0


def iscomplex(x: Any) -> CLArray:
    """Whether each element's imaginary part is not zero."""
    return imag(x) != 0


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> CLArray:
    """`x` with NaN replaced by `nan`, and infinities by `posinf` and `neginf` or else the largest finite values."""
    if type(x) is Masked:
        return call_on_values(nan_to_num, x, copy, nan, posinf, neginf)
    x = array(x, copy=copy or None)
    if is_inexact(x.dtype):
        limits = np.finfo(x.dtype)
        high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
        for part in (x.real, x.imag) if is_complex(x.dtype) else (x,):
            part[...] = where(isnan(part), nan, where(isposinf(part), high, where(isneginf(part), low, part)))
    return x if x.ndim else x[()]


def asarray_chkfinite(a: Any, dtype: DTypeLike | None = None, order: str | None = None) -> CLArray:
    """`asarray`, but an infinity or a NaN is a `ValueError`."""
    a = asarray(a, dtype, order)
    refuse_if(~isfinite(a).all(), "asarray_chkfinite: the array must not contain infs or NaNs")
    return a
