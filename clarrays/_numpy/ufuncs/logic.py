"""Comparisons, extremes, truth values and bits."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from clarrays._codegen.scalar import flat, promoted
from clarrays._core.array import CLArray
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.ufunc import Ufunc, helper


class _Comparison(Ufunc):
    def __init__(self, numpy_ufunc: np.ufunc, symbol: str, complex: str) -> None:
        # C would convert the signed one of int64 and uint64 to unsigned.
        mixed = f"x < 0 ? 0 {symbol} 1 : y < 0 ? 1 {symbol} 0 : (ulong)x {symbol} (ulong)y"
        super().__init__(numpy_ufunc, {"biuf": f"x {symbol} y", "m": mixed, "c": complex})

    def __call__(self, *arguments: Any, **options: Any) -> CLArray:
        try:
            return super().__call__(*arguments, **options)
        except OverflowError:
            # An integer beyond an array's range compares with all of it as an infinity does.
            infinite = (np.float32(math.inf if x > 0 else -math.inf) if type(x) is int else x for x in arguments)
            return super().__call__(*infinite, **options)


equal = _Comparison(np.equal, "==", "complex_equal(x, y)")
not_equal = _Comparison(np.not_equal, "!=", "!complex_equal(x, y)")
less = _Comparison(np.less, "<", "complex_less(x, y)")
less_equal = _Comparison(np.less_equal, "<=", "complex_less_equal(x, y)")
greater = _Comparison(np.greater, ">", "complex_less(y, x)")
greater_equal = _Comparison(np.greater_equal, ">=", "complex_less_equal(y, x)")

# x where y exceeds z, half of x where they tie, else zero.
_where_larger: Callable[..., CLArray] = helper(
    "where_larger",
    promoted,
    {
        "f": "y > z || isnan(y) ? x : y == z ? x / 2 : 0",
        "c": "complex_less(z, y) || complex_isnan(y) ? x : complex_equal(y, z) ? x / 2 : (T)0",
    },
    lambda g, y, z: _where_larger(g, y, z),
    flat,
    flat,
)


def _extreme(numpy_ufunc: np.ufunc, largest: bool, keeps_nan: bool) -> Ufunc:
    low, high = ("y", "x") if largest else ("x", "y")
    nan = "x" if keeps_nan else "y"
    code = {
        "biu": f"{low} <= {high} ? x : y",
        "f": f"{low} <= {high} || isnan({nan}) ? x : y",
        "c": f"complex_less_equal({low}, {high}) || complex_isnan({nan}) ? x : y",
    }

    def share(g: CLArray, own: Any, other: Any) -> CLArray:
        part = _where_larger(g, own, other) if largest else _where_larger(g, -own, -other)
        return part if keeps_nan else where(isnan(own), 0, where(isnan(other), g, part))

    return Ufunc(numpy_ufunc, code, lambda g, x, y: share(g, x, y), lambda g, x, y: share(g, y, x))


maximum = _extreme(np.maximum, largest=True, keeps_nan=True)
minimum = _extreme(np.minimum, largest=False, keeps_nan=True)
fmax = _extreme(np.fmax, largest=True, keeps_nan=False)
fmin = _extreme(np.fmin, largest=False, keeps_nan=False)

isnan = Ufunc(np.isnan, {"biu": "0", "f": "isnan(x) != 0", "c": "complex_isnan(x)"})
isinf = Ufunc(np.isinf, {"biu": "0", "f": "isinf(x) != 0", "c": "isinf(x.x) || isinf(x.y)"})
isfinite = Ufunc(np.isfinite, {"biu": "1", "f": "isfinite(x) != 0", "c": "isfinite(x.x) && isfinite(x.y)"})
signbit = Ufunc(np.signbit, {"f": "signbit(x) != 0"})


def _logical(numpy_ufunc: np.ufunc, formula: str) -> Ufunc:
    real = formula.format(x="(x != 0)", y="(y != 0)")
    return Ufunc(numpy_ufunc, {"biuf": real, "c": formula.format(x="any(x != 0)", y="any(y != 0)")})


logical_and = _logical(np.logical_and, "{x} & {y}")
logical_or = _logical(np.logical_or, "{x} | {y}")
logical_xor = _logical(np.logical_xor, "{x} ^ {y}")
logical_not = _logical(np.logical_not, "!{x}")

bitwise_and = Ufunc(np.bitwise_and, {"biu": "x & y"})
bitwise_or = Ufunc(np.bitwise_or, {"biu": "x | y"})
bitwise_xor = Ufunc(np.bitwise_xor, {"biu": "x ^ y"})
invert = Ufunc(np.invert, {"b": "!x", "iu": "~x"})
bitwise_count = Ufunc(np.bitwise_count, {"i": "popcount(x < 0 ? -(U)x : (U)x)", "u": "popcount(x)"})
# OpenCL would wrap a count that is out of range.
left_shift = Ufunc(np.left_shift, {"iu": "(U)y < BITS ? (U)x << y : 0"})
right_shift = Ufunc(np.right_shift, {"iu": "(U)y < BITS ? x >> y : -(x < 0)"})
