"""`power` and `float_power`."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_inexact, is_real_float, kind_of
from clarrays._core.host_reads import refuse_if
from clarrays._core.views import promoted_as
from clarrays._numpy.indexing.masked import Masked
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import multiply, positive, reciprocal, square
from clarrays._numpy.ufuncs.slopes import internal
from clarrays._numpy.ufuncs.transcendental import log, sqrt
from clarrays._numpy.ufuncs.ufunc import Ufunc


def _base_gradient(g: CLArray, x: Any, y: Any) -> CLArray:
    # x ** 0 is constant, also at x = 0, where x ** -1 is infinite.
    lower = where((x == 0) & (y == 0), 1, y - 1) if isinstance(y, CLArray) else y - 1 if y else y
    return g * (y * power(x, lower))


def _exponent_gradient(g: CLArray, x: Any, out: CLArray) -> CLArray:
    # The powers of zero and of infinity are constant on either side of y = 0.
    is_flat = (x == 0) | (x == math.inf)
    return g * (out * log(where(is_flat, 1, x) if isinstance(x, CLArray) else x**0 if is_flat else x))


# float64 has its own entry so that it is not vectorised: PoCL's vector `pow` is wrong in the lanes beside an infinity.
POWER_CODE = {"iu": "integer_power(x, y)", "d": "pow(x, y)", "f": "pow(x, y)", "c": "complex_power(x, y)"}


_cube = internal("cube", np.square, {"f": "x * x * x"}, lambda g, x: g * multiply(3, square(x)), vectorises=False)
_fourth_power = internal(
    "fourth_power", np.square, {"f": "(x * x) * (x * x)"}, lambda g, x: g * multiply(4, _cube(x)), vectorises=False
)


def _shortcut(dtype: DType, exponent: Any) -> Ufunc | None:
    """NumPy's shortcuts for floats, which are exact where `pow` may be 16 ulp off."""
    shortcuts = {2: square, 1: positive, -1: reciprocal, 0.5: sqrt}
    if is_real_float(dtype):  # a few products are more accurate too, and many times faster
        shortcuts |= {3: _cube, 4: _fourth_power}
    shortcut = next((function for value, function in shortcuts.items() if exponent == value), None)
    return shortcut if shortcut and np.result_type(dtype, exponent) == dtype else None


@lru_cache(maxsize=256, typed=True)
def _plain_power(dtype: DType, exponent: float) -> Ufunc | None:
    return _shortcut(dtype, exponent) if is_inexact(dtype) else None


class _Power(Ufunc):
    def __call__(self, *arguments: Any, **options: Any) -> CLArray:
        is_usual = len(arguments) == 2 and type(arguments[0]) is CLArray and type(arguments[1]) in (int, float)
        if is_usual and (shortcut := _plain_power(arguments[0].dtype, arguments[1])):
            return shortcut(arguments[0], **options)
        if len(arguments) < 2 or type(arguments[0]) is Masked or type(arguments[1]) is Masked:
            return super().__call__(*arguments, **options)
        base, exponent = (on_its_side(x) if isinstance(x, list | tuple | range) else x for x in arguments[:2])
        if isinstance(base, CLArray) and is_inexact(base.dtype) and not isinstance(exponent, CLArray | np.ndarray):
            if shortcut := _shortcut(base.dtype, exponent):
                return shortcut(base, *arguments[2:], **options)
        elif _is_integer_power(base, exponent, options.get("dtype")) and np.size(base):
            is_negative, where = exponent < 0, options.get("where", True)
            is_negative = is_negative if where is True else np.logical_and(is_negative, on_its_side(where))
            message = "power: integers to negative integer powers are not allowed; convert to float"
            refuse_if(is_negative if isinstance(is_negative, bool) else is_negative.any(), message)
        return super().__call__(*arguments, **options)


def _is_integer_power(base: Any, exponent: Any, dtype: Any) -> bool:
    operands = (promoted_as(x) if type(x) is CLArray else getattr(x, "dtype", x) for x in (base, exponent))
    return kind_of(np.result_type(*operands) if dtype is None else np.dtype(dtype)) == "i"


power = _Power(np.power, POWER_CODE, _base_gradient, _exponent_gradient, vectorises=True)

float_power = Ufunc(np.float_power, POWER_CODE, _base_gradient, _exponent_gradient, vectorises=True)
