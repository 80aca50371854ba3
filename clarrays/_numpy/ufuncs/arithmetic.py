"""Arithmetic, rounding and the parts of floating-point numbers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from clarrays._codegen.scalar import ADD, flat
from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._numpy.creation.filled import zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.corners import along, moved_along
from clarrays._numpy.ufuncs.ufunc import Ufunc

# Integers are computed in the unsigned type U, as C leaves signed overflow undefined.
add = Ufunc(np.add, ADD.code, *ADD.gradients)
subtract = Ufunc(np.subtract, {"iu": "(U)x - (U)y", "fc": "x - y"}, lambda g: g, lambda g: -g)
multiply = Ufunc(
    np.multiply,
    {"b": "x & y", "iu": "(U)x * (U)y", "f": "x * y", "c": "complex_multiply(x, y)"},
    lambda g, y: g * y,
    lambda g, x: g * x,
)
divide = Ufunc(
    np.divide,
    {"f": "DIVIDE(x, y)", "c": "complex_divide(x, y)"},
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
divmod = Ufunc._of_pair("divmod", floor_divide, remainder)
negative = Ufunc(np.negative, {"iu": "-(U)x", "fc": "-x"}, lambda g: -g)
positive = Ufunc(np.positive, {"iufc": "x"}, lambda g: g)
conjugate: Ufunc = Ufunc(np.conjugate, {"iuf": "x", "c": "(T)(x.x, -x.y)"}, lambda g: conjugate(g))
absolute: Ufunc = Ufunc(
    np.absolute,
    {"bu": "x", "i": "x < 0 ? -(U)x : (U)x", "f": "fabs(x)", "c": "hypot(x.x, x.y)"},
    lambda g, x: along(g, conjugate(x), absolute(x)) if is_complex(x.dtype) else g * sign(x),
    tangents=[lambda g, x: moved_along(g, conjugate(x), absolute(x)) if is_complex(x.dtype) else g * sign(x)],
)
fabs = Ufunc(np.fabs, {"f": "fabs(x)"}, lambda g, x: g * sign(x))


def _sign_gradient(g: CLArray, x: CLArray, out: CLArray) -> CLArray:
    if not is_complex(x.dtype):
        return zeros_like(g)
    return 1j * (g * out).imag * conjugate(out) / where(x == 0, 1, absolute(x))  # only x's angle matters


sign: Ufunc = Ufunc(
    np.sign,
    {"iu": "(x > 0) - (x < 0)", "f": "isnan(x) ? x : (x > 0) - (x < 0)", "c": "complex_sign(x)"},
    _sign_gradient,
)
sign._define(replace(sign._scalar, rules_run_forwards=False), "`numpy.sign` on the device.")
heaviside = Ufunc(np.heaviside, {"f": "isnan(x) ? x : x == 0 ? y : x > 0"}, flat, lambda g, x: where(x == 0, g, 0))
reciprocal = Ufunc(
    np.reciprocal,
    {"i": "x == 1 || x == -1 ? x : 0", "u": "x == 1", "f": "DIVIDE(1, x)", "c": "complex_reciprocal(x)"},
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
nextafter = Ufunc(np.nextafter, {"e": "half_nextafter(x, y)", "E": "bfloat16_nextafter(x, y)", "f": "nextafter(x, y)"})
spacing = Ufunc(
    np.spacing,
    {
        "e": "isinf(x) ? NAN : half_nextafter(x, INFINITY) - x",  # NumPy measures upwards for float16 alone
        "E": "bfloat16_nextafter(x, copysign(INFINITY, x)) - x",
        "f": "nextafter(x, x < 0 ? -(T)INFINITY : (T)INFINITY) - x",
    },
)
ldexp: Ufunc = Ufunc(np.ldexp, {"f": "ldexp(x, (int)clamp((long)y, -4096L, 4096L))"}, lambda g, y: ldexp(g, y), None)
_exponent = Ufunc(np.frexp, {"f": "real_frexp_exponent(x)"}, output=1)
frexp = Ufunc._of_pair(
    "frexp", Ufunc(np.frexp, {"f": "real_frexp_mantissa(x)"}, lambda g, x: ldexp(g, -_exponent(x))), _exponent
)
modf = Ufunc._of_pair(
    "modf",
    Ufunc(np.modf, {"f": "copysign(isinf(x) ? 0 : x - trunc(x), x)"}, lambda g: g),
    Ufunc(np.modf, {"f": "trunc(x)"}, flat, output=1),
)
