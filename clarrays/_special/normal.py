"""The normal distribution: its tails, their logarithm and their inverse."""

from __future__ import annotations

import math
from functools import cache

from clarrays._numpy.ufuncs.ufunc import Ufunc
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
_log_slope = special(
    "log_ndtr_slope",
    "The derivative of `log_ndtr`.",
    "inverse_mills_ratio(x)",
    lambda g, x, out: -g * (out * _ratio(1)(x)),
)

ndtr = special("ndtr", "The standard normal distribution function.", "real_ndtr(x)", lambda g, x: g * _density(x))
log_ndtr = special(
    "log_ndtr", "log(ndtr(x)), accurate in both tails.", "real_log_ndtr(x)", lambda g, x: g * _log_slope(x)
)
ndtri = special(
    "ndtri",
    "The inverse of `ndtr`.",
    f"{_ROOT_TWO} * inverse_error(2 * x - 1, 2 * fmin(x, 1 - x))",
    lambda g, out: g / _density(out),
)
erfcx = special(
    "erfcx",
    "exp(x^2) erfc(x), which does not underflow.",
    "real_erfcx(x)",
    lambda g, x, out: g * (out * (-_ROOT_TWO * _ratio(1)(-_ROOT_TWO * x))),
)
