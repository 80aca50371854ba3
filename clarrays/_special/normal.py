"""The normal distribution: its tails, their logarithm and their inverse."""

from __future__ import annotations

import math
from functools import cache

from clarrays._core.array import CLArray
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import minimum
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._special.probability import inverse_error_slope
from clarrays._special.records import special

_ROOT_TWO = math.sqrt(2)


@cache
def _ratio(n: int) -> Ufunc:
    """The n-th derivative of ndtr(x) exp(x^2 / 2) over the one before. Gradients in these do not cancel."""
    return special(
        f"mills_ratio_{n}",
        "A ratio of derivatives.",
        f"mills_derivative_ratio(x, {n})",
        lambda g, x, out: g * (out * (_ratio(n + 1)(x) - out)),
    )


_density: Ufunc = special(
    "ndtr_slope",
    "The standard normal density.",
    f"times_bell((T){1 / math.sqrt(2 * math.pi)}, x)",
    lambda g, x, out: -g * (x * out),
)


def _log_curvature_slope(x: CLArray, curvature: CLArray) -> CLArray:
    """Below zero the plain formula cancels. There the slope of `log_ndtr` is `_ratio(1)` less x, and that serves."""
    first, second, third = (_ratio(n)(x) for n in (1, 2, 3))
    lower = first * ((second - first) * (second - 2 * first) + second * (third - second))
    return where(x < -1.5, lower, curvature * (second - 2 * first))


_log_curvature = special(
    "log_ndtr_curvature",
    "The second derivative of `log_ndtr`.",
    "-inverse_mills_ratio(x) * mills_derivative_ratio(x, 1)",
    lambda g, x, out: g * _log_curvature_slope(x, out),
)
_log_slope = special(
    "log_ndtr_slope",
    "The derivative of `log_ndtr`.",
    "inverse_mills_ratio(x)",
    lambda g, x: g * _log_curvature(x),
)

ndtr = special("ndtr", "The standard normal distribution function.", "real_ndtr(x)", lambda g, x: g * _density(x))
log_ndtr = special(
    "log_ndtr", "log(ndtr(x)), accurate in both tails.", "real_log_ndtr(x)", lambda g, x: g * _log_slope(x)
)
ndtri = special(
    "ndtri",
    "The inverse of `ndtr`.",
    f"{_ROOT_TWO} * inverse_error(2 * x - 1, 2 * fmin(x, 1 - x))",
    lambda g, x, out: g * (2 * _ROOT_TWO * inverse_error_slope(out / _ROOT_TWO, 2 * minimum(x, 1 - x))),
)
erfcx = special(
    "erfcx",
    "exp(x^2) erfc(x), which does not underflow.",
    "real_erfcx(x)",
    lambda g, x, out: g * (out * (-_ROOT_TWO * _ratio(1)(-_ROOT_TWO * x))),
)
