"""Roots, exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math

import numpy as np

from clarrays._codegen.scalar import Gradient
from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs import slopes
from clarrays._numpy.ufuncs.corners import along, moved_along
from clarrays._numpy.ufuncs.logic import isinf
from clarrays._numpy.ufuncs.ufunc import Ufunc

_LN2, _LN10 = math.log(2), math.log(10)


def _built_in(numpy_ufunc: np.ufunc, real: str, complex: str | None, *gradients: Gradient) -> Ufunc:
    """A function whose real form is made of OpenCL's built-ins, which also take vectors."""
    code = {"f": real} | ({"c": complex} if complex else {})
    return Ufunc(numpy_ufunc, code, *gradients, vectorises=True)


def periodic(built_in: str, angle: str = "x") -> str:
    """C for `sin`, `cos` or `tan` that computes huge angles separately from small ones.

    In PoCL's vector versions, one huge lane makes the small ones wrong. OpenCL's `any` is false for a scalar's
    comparison, so scalars take the plain call.
    """
    huge, plain = f"(fabs({angle}) >= 8388608.0)", f"{built_in}({angle})"
    return f"any({huge}) ? ({huge} ? {plain} : {built_in}({huge} ? (T)0 : {angle})) : {plain}"


sqrt = _built_in(np.sqrt, "SQRT(x)", "complex_sqrt(x)", lambda g, out: g / (out + out))
cbrt = _built_in(np.cbrt, "cbrt(x)", None, lambda g, out: g / (3 * out * out))
hypot = Ufunc(
    np.hypot,
    {"f": "hypot(x, y)"},
    lambda g, x, out: along(g, x, out),
    lambda g, y, out: along(g, y, out),
    vectorises=True,
    tangents=[lambda g, x, out: moved_along(g, x, out), lambda g, y, out: moved_along(g, y, out)],
)

exp = _built_in(np.exp, "exp(x)", "complex_exp(x)", lambda g, out: g * out)
exp2 = _built_in(np.exp2, "exp2(x)", f"complex_exp(x * {_LN2})", lambda g, out: g * out * _LN2)
expm1 = _built_in(np.expm1, "expm1(x)", "complex_expm1(x)", lambda g, x: g * exp(x))
log = _built_in(np.log, "log(x)", "complex_log(x)", lambda g, x: g / x)
log2 = _built_in(np.log2, "log2(x)", f"complex_log(x) * {1 / _LN2}", lambda g, x: g / _LN2 / x)
log10 = _built_in(np.log10, "log10(x)", f"complex_log(x) * {1 / _LN10}", lambda g, x: g / _LN10 / x)
log1p = _built_in(np.log1p, "log1p(x)", "complex_log1p(x)", lambda g, x: g / (1 + x))
logaddexp = _built_in(
    np.logaddexp,
    "real_logaddexp(x, y)",
    None,
    lambda g, x, y: g * _share(x, y, 1),
    lambda g, x, y: g * _share(y, x, 1),
)
logaddexp2 = _built_in(
    np.logaddexp2,
    "real_logaddexp2(x, y)",
    None,
    lambda g, x, y: g * _share(x, y, _LN2),
    lambda g, x, y: g * _share(y, x, _LN2),
)


def _share(x: CLArray, y: CLArray, log_base: float) -> CLArray:
    """base**x / (base**x + base**y), which is a half where both are the same infinity."""
    gap = where(isinf(x) & (x == y), 0, y - x)
    return exp(-logaddexp(0, gap * log_base))


sin = _built_in(np.sin, periodic("sin"), "complex_over_i(complex_sinh(complex_times_i(x)))", lambda g, x: g * cos(x))
cos: Ufunc = _built_in(np.cos, periodic("cos"), "complex_cosh(complex_times_i(x))", lambda g, x: -g * sin(x))
tan = _built_in(
    np.tan,
    periodic("tan"),
    "complex_over_i(complex_tanh(complex_times_i(x)))",
    # Away from the real axis the square is near -1, and the sum would cancel.
    lambda g, x, out: g * (tanh_slope(1j * x) if is_complex(x.dtype) else 1 + out * out),
)
arcsin = _built_in(np.arcsin, "asin(x)", "complex_arcsin(x)", lambda g, x: g * slopes.arcsin_slope(x))
arccos = _built_in(np.arccos, "acos(x)", "complex_arccos(x)", lambda g, x: -g * slopes.arcsin_slope(x))
arctan = _built_in(
    np.arctan, "atan(x)", "complex_over_i(complex_arctanh(complex_times_i(x)))", lambda g, x: g * slopes.arctan_slope(x)
)
arctan2 = _built_in(
    np.arctan2,
    "atan2(x, y)",
    None,
    lambda g, x, y: g * _over_squared_length(y, x),
    lambda g, x, y: -g * _over_squared_length(x, y),
)


def _over_squared_length(side: CLArray, other: CLArray) -> CLArray:
    length = hypot(side, other)
    return slopes.divide_or_zero(slopes.cosine(side, length), length)


tanh_slope: Ufunc = slopes.internal(
    "tanh_slope",
    np.tanh,
    {"f": "real_tanh_slope(x)", "c": "complex_tanh_slope(x)"},
    lambda g, x, out: g * (-2 * out * tanh(x)),
)
sinh = _built_in(np.sinh, "sinh(x)", "complex_sinh(x)", lambda g, x: g * cosh(x))
cosh: Ufunc = _built_in(np.cosh, "cosh(x)", "complex_cosh(x)", lambda g, x: g * sinh(x))
tanh: Ufunc = _built_in(np.tanh, "real_tanh(x)", "complex_tanh(x)", lambda g, x: g * tanh_slope(x))
arcsinh = _built_in(
    np.arcsinh,
    "asinh(x)",
    "complex_over_i(complex_arcsin(complex_times_i(x)))",
    lambda g, x: g * slopes.arcsinh_slope(x),
)
arccosh = _built_in(np.arccosh, "acosh(x)", "complex_arccosh(x)", lambda g, x: g * slopes.arccosh_slope(x))
arctanh = _built_in(np.arctanh, "atanh(x)", "complex_arctanh(x)", lambda g, x: g * slopes.arctanh_slope(x))

deg2rad: Ufunc = Ufunc(np.deg2rad, {"f": f"x * {math.pi / 180}"}, lambda g: deg2rad(g))
rad2deg: Ufunc = Ufunc(np.rad2deg, {"f": f"x * {180 / math.pi}"}, lambda g: rad2deg(g))
