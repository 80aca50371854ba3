"""Operations used in gradients, where array code would lose digits, overflow or divide zero by zero.

Each has a derivative of its own in terms of such operations, so the higher orders stay accurate too.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from clarrays._codegen.scalar import Gradient, ScalarOp, like
from clarrays._numpy.ufuncs.ufunc import Ufunc


def internal(
    name: str, typed_like: np.ufunc, code: Mapping[str, str], *gradients: Gradient, vectorises: bool = True
) -> Ufunc:
    """An operation that users do not see, whose "f" code also takes vectors."""
    return Ufunc._of(ScalarOp(name, like(typed_like), code, gradients, vectorises), name)


def _quotient(name: str, code: Mapping[str, str]) -> Ufunc:
    gradients = lambda g, y: divide_or_zero(g, y), lambda g, y, out: -g * divide_or_zero(out, y)
    return Ufunc._of(ScalarOp(name, like(np.divide), code, gradients), name)


divide_or_zero: Ufunc = _quotient(
    "divide_or_zero", {"f": "y == 0 ? 0 : DIVIDE(x, y)", "c": "all(y == 0) ? (T)0 : complex_divide(x, y)"}
)
# A side over the hypotenuse.
cosine: Ufunc = _quotient("cosine", {"f": "y == 0 ? 0 : isinf(x) ? sign(x) : DIVIDE(x, y)"})

arcsin_slope: Ufunc = internal(
    "arcsin_slope",
    np.arcsin,
    {"f": "1 / sqrt((1 - x) * (1 + x))", "c": "complex_arcsin_slope(x)"},
    lambda g, x, out: g * (x * out * out * out),
)
arcsinh_slope: Ufunc = internal(
    "arcsinh_slope",
    np.arcsinh,
    {"f": "1 / hypot((T)1, x)", "c": "complex_arcsin_slope(complex_times_i(x))"},
    lambda g, x, out: -g * (x * out * out * out),
)
arccosh_slope: Ufunc = internal(
    "arccosh_slope",
    np.arccosh,
    {"f": "1 / sqrt(x - 1) / sqrt(x + 1)", "c": "complex_arccosh_slope(x)"},
    lambda g, x, out: -g * (x * out * out * out),
)
arctan_slope: Ufunc = internal(
    "arctan_slope",
    np.arctan,
    {"f": "1 / (1 + x * x)", "c": "complex_arctanh_slope(complex_times_i(x))"},
    lambda g, x, out: g * (-2 * (x * out) * out),
)
arctanh_slope: Ufunc = internal(
    "arctanh_slope",
    np.arctanh,
    {"f": "1 / ((1 - x) * (1 + x))", "c": "complex_arctanh_slope(x)"},
    lambda g, x, out: g * (2 * (x * out) * out),
)
logit_slope: Ufunc = internal(
    "logit_slope", np.log, {"f": "1 / (x * (1 - x))"}, lambda g, x, out: g * ((x + x - 1) * out * out)
)
