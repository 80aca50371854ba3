"""Arithmetic, rounding and the parts of floating-point numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from clarrays._codegen.scalar import flat
from clarrays._core.array import CLArray
from clarrays._core.host_reads import refuse_if
from clarrays._core.upward import ca
from clarrays._numpy.operands import on_its_side
from clarrays._numpy.ufuncs.ufunc import TwoOutputUfunc, Ufunc

# Integers are computed in the unsigned type U, as C leaves signed overflow undefined.
add = Ufunc(np.add, {"b": "x | y", "iu": "(U)x + (U)y", "fc": "x + y"}, lambda g: g, lambda g: g)
subtract = Ufunc(np.subtract, {"iu": "(U)x - (U)y", "fc": "x - y"}, lambda g: g, lambda g: -g)
multiply = Ufunc(
    np.multiply,
    {"b": "x & y", "iu": "(U)x * (U)y", "f": "x * y", "c": "complex_multiply(x, y)"},
    lambda g, y: g * y,
    lambda g, x: g * x,
)
divide = Ufunc(
    np.divide,
    {"f": "x / y", "c": "complex_divide(x, y)"},
    lambda g, y: g / y,
    lambda g, y, out: -g * (out / y),
)
floor_divide = Ufunc(
    np.floor_divide,
    {"i": "signed_floor_divide(x, y)", "u": "y ? x / y : 0", "f": "real_floor_divide(x, y)"},
    flat,
    flat,
)
remainder = Ufunc(
    np.remainder,
    {"i": "signed_remainder(x, y)", "u": "y ? x % y : 0", "f": "real_remainder(x, y)"},
    lambda g: g,
    lambda g, x, y: -g * floor_divide(x, y),
)
fmod = Ufunc(
    np.fmod,
    {"i": "signed_fmod(x, y)", "u": "y ? x % y : 0", "f": "fmod(x, y)"},
    lambda g: g,
    lambda g, x, y, out: -g * rint((x - out) / y),
)
divmod = TwoOutputUfunc("divmod", floor_divide, remainder)
negative = Ufunc(np.negative, {"iu": "-(U)x", "fc": "-x"}, lambda g: -g)
positive = Ufunc(np.positive, {"iufc": "x"}, lambda g: g)
conjugate: Ufunc = Ufunc(np.conjugate, {"iuf": "x", "c": "(T)(x.x, -x.y)"}, lambda g: conjugate(g))
absolute = Ufunc(
    np.absolute,
    {"bu": "x", "i": "x < 0 ? -(U)x : (U)x", "f": "fabs(x)", "c": "hypot(x.x, x.y)"},
    lambda g, x: g * (conjugate(sign(x)) if x.dtype.kind == "c" else sign(x)),
)
fabs = Ufunc(np.fabs, {"f": "fabs(x)"}, lambda g, x: g * sign(x))


def _sign_gradient(g: CLArray, x: CLArray, out: CLArray) -> CLArray:
    if x.dtype.kind != "c":
        return ca.zeros_like(g)
    return 1j * (g * out).imag * conjugate(out) / ca.where(x == 0, 1, absolute(x))  # only turning changes it


sign: Ufunc = Ufunc(
    np.sign,
    {"iu": "(x > 0) - (x < 0)", "f": "isnan(x) ? x : (x > 0) - (x < 0)", "c": "complex_sign(x)"},
    _sign_gradient,
)
heaviside = Ufunc(np.heaviside, {"f": "isnan(x) ? x : x == 0 ? y : x > 0"}, flat, lambda g, x: ca.where(x == 0, g, 0))
reciprocal = Ufunc(
    np.reciprocal,
    {"i": "x == 1 || x == -1 ? x : 0", "u": "x == 1", "f": "1 / x", "c": "complex_reciprocal(x)"},
    lambda g, out: -g * square(out),
)
square: Ufunc = Ufunc(
    np.square, {"iu": "(U)x * (U)x", "f": "x * x", "c": "complex_multiply(x, x)"}, lambda g, x: g * (x + x)
)
gcd = Ufunc(np.gcd, {"iu": "integer_gcd(x, y)"})
lcm = Ufunc(np.lcm, {"iu": "integer_lcm(x, y)"})

rint: Ufunc = Ufunc(np.rint, {"fc": "rint(x)"}, flat, vectorises=True)
floor = Ufunc(np.floor, {"biu": "x", "f": "floor(x)"}, flat, vectorises=True)
ceil = Ufunc(np.ceil, {"biu": "x", "f": "ceil(x)"}, flat, vectorises=True)
trunc = Ufunc(np.trunc, {"biu": "x", "f": "trunc(x)"}, flat, vectorises=True)

copysign = Ufunc(np.copysign, {"f": "copysign(x, y)"}, lambda g, x, out: g * sign(x) * sign(out), flat)
nextafter = Ufunc(np.nextafter, {"e": "half_nextafter(x, y)", "f": "nextafter(x, y)"})
spacing = Ufunc(
    np.spacing,
    {
        "e": "isinf(x) ? NAN : half_nextafter(x, INFINITY) - x",  # NumPy measures upwards for float16 alone
        "f": "nextafter(x, x < 0 ? -(T)INFINITY : (T)INFINITY) - x",
    },
)
ldexp: Ufunc = Ufunc(np.ldexp, {"f": "ldexp(x, (int)clamp((long)y, -4096L, 4096L))"}, lambda g, y: ldexp(g, y), None)
_exponent = Ufunc(np.frexp, {"f": "real_frexp_exponent(x)"}, output=1)
frexp = TwoOutputUfunc(
    "frexp", Ufunc(np.frexp, {"f": "real_frexp_mantissa(x)"}, lambda g, x: ldexp(g, -_exponent(x))), _exponent
)
modf = TwoOutputUfunc(
    "modf",
    Ufunc(np.modf, {"f": "copysign(isinf(x) ? 0 : x - trunc(x), x)"}, lambda g: g),
    Ufunc(np.modf, {"f": "trunc(x)"}, flat, output=1),
)


def _base_gradient(g: CLArray, x: Any, y: Any) -> CLArray:
    # x ** 0 is constant, also at x = 0, where x ** -1 is infinite.
    lower = ca.where((x == 0) & (y == 0), 1, y - 1) if isinstance(y, CLArray) else y - 1 if y else y
    return g * (y * power(x, lower))


def _exponent_gradient(g: CLArray, x: Any, out: CLArray) -> CLArray:
    # The powers of zero and of infinity are constant on either side of y = 0.
    is_flat = (x == 0) | (x == math.inf)
    return g * (out * ca.log(ca.where(is_flat, 1, x) if isinstance(x, CLArray) else x**0 if is_flat else x))


# float64 has an entry of its own to keep it scalar: PoCL's vector form spoils the lanes beside an infinity.
POWER_CODE = {"iu": "integer_power(x, y)", "d": "pow(x, y)", "f": "pow(x, y)", "c": "complex_power(x, y)"}


class _Power(Ufunc):
    def __call__(self, *arguments: Any, **options: Any) -> CLArray:
        if len(arguments) < 2:
            return super().__call__(*arguments, **options)
        base, exponent = (on_its_side(x) if isinstance(x, list | tuple | range) else x for x in arguments[:2])
        if isinstance(base, CLArray) and base.dtype.kind in "fc" and not isinstance(exponent, CLArray | np.ndarray):
            # NumPy's shortcuts, which are exact where `pow` may be 16 ulp off.
            shortcuts = {2: square, 1: positive, -1: reciprocal, 0.5: ca.sqrt}
            shortcut = next((function for value, function in shortcuts.items() if exponent == value), None)
            if shortcut and np.result_type(base.dtype, exponent) == base.dtype:
                return shortcut(base, *arguments[2:], **options)
        elif _is_integer_power(base, exponent, options.get("dtype")) and np.size(base):
            is_negative, where = exponent < 0, options.get("where", True)
            is_negative = is_negative if where is True else np.logical_and(is_negative, on_its_side(where))
            message = "power: integers to negative integer powers are not allowed; convert to float"
            refuse_if(is_negative if isinstance(is_negative, bool) else is_negative.any(), message)
        return super().__call__(*arguments, **options)


def _is_integer_power(base: Any, exponent: Any, dtype: Any) -> bool:
    operands = (getattr(x, "dtype", x) for x in (base, exponent))
    return (np.result_type(*operands) if dtype is None else np.dtype(dtype)).kind == "i"


power = _Power(np.power, POWER_CODE, _base_gradient, _exponent_gradient, vectorises=True)
float_power = Ufunc(np.float_power, POWER_CODE, _base_gradient, _exponent_gradient, vectorises=True)
