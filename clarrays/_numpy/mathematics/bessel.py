"""NumPy's `i0`, and the derivatives of the Bessel functions, which `clarrays.special` shares."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex, is_inexact
from clarrays._core.views import as_ndarray
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.indexing.masked import Masked, call_elementwise
from clarrays._numpy.ufuncs.slopes import internal
from clarrays._numpy.ufuncs.ufunc import Ufunc


@cache
def derivative(name: str, order: int) -> Ufunc:
    """That of i0, i0e, i1e or j0. Each order has its own formula, as differences of lower ones would cancel."""
    return internal(
        f"{name}_derivative_{order}",
        np.cbrt,
        {"f": f"{name}_derivative(x, {order})"},
        lambda g, x: g * derivative(name, order + 1)(x),
    )


_i0 = internal("i0", np.cbrt, {"f": "real_i0(x)"}, lambda g, x: g * derivative("i0", 1)(x))
scaled_i0 = internal("i0e", np.cbrt, {"f": "real_i0e(x)"}, lambda g, x: g * derivative("i0e", 1)(x))


def i0(x: Any) -> CLArray:
    """The modified Bessel function of the first kind and order 0."""
    if type(x) is Masked:
        return call_elementwise(i0, x)
    x = asarray(x)
    if is_complex(x.dtype):
        raise TypeError(f"i0 takes real arguments, not {x.dtype}")
    return as_ndarray(_i0(x if is_inexact(x.dtype) else x.astype(float)))
