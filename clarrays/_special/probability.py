"""The error function, and the elementwise functions of probabilities."""

from __future__ import annotations

import math

from clarrays._codegen.scalar import flat
from clarrays._core.array import CLArray
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import minimum
from clarrays._numpy.ufuncs.slopes import logit_slope
from clarrays._numpy.ufuncs.transcendental import exp, log, log1p, tanh_slope
from clarrays._special.records import special


def _bell(x: CLArray) -> CLArray:
    return 2 / math.sqrt(math.pi) * exp(-x * x)


erf = special("erf", "The error function.", "erf(x)", lambda g, x: g * _bell(x))
erfc = special("erfc", "1 - erf(x), without the cancellation.", "real_erfc(x)", lambda g, x: -g * _bell(x))
# 1 / _bell(x), given y = erfc(|x|). That is the inverse's exact argument, whereas exp(x^2) would magnify x's rounding.
inverse_error_slope = special(
    "erfinv_slope",
    "The derivative of `erfinv`, where its value is x.",
    f"y == 0 ? (T)INFINITY : {math.sqrt(math.pi) / 2} * positive_erfcx(fabs(x)) / y",
    lambda g, x, out: g * (2 * x * out),
    flat,
)
erfinv = special(
    "erfinv",
    "The inverse of `erf`.",
    "inverse_error(x, 1 - fabs(x))",
    lambda g, x, out: g * inverse_error_slope(out, 1 - abs(x)),
)
erfcinv = special(
    "erfcinv",
    "The inverse of `erfc`.",
    "-inverse_error(x - 1, fmin(x, 2 - x))",
    lambda g, x, out: -g * inverse_error_slope(out, minimum(x, 2 - x)),
)
expit = special("expit", "1 / (1 + exp(-x)).", "real_expit(x)", lambda g, x: g * (tanh_slope(x / 2) / 4))
logit = special("logit", "log(p / (1 - p)).", "real_logit(x)", lambda g, x: g * logit_slope(x))
xlogy = special(
    "xlogy",
    "x log(y), which is zero where x is, unless y is NaN.",
    "x == 0 && y == y ? (T)0 : x * log(y)",
    lambda g, y: g * log(y),
    lambda g, x, y: g * (x / where((x == 0) & (y == 0), 1, y)),
)
xlog1py = special(
    "xlog1py",
    "x log1p(y), which is zero where x is, unless y is NaN.",
    "x == 0 && y == y ? (T)0 : x * log1p(y)",
    lambda g, y: g * log1p(y),
    lambda g, x, y: g * (x / where((x == 0) & (y == -1), 1, 1 + y)),
)
entr = special(
    "entr",
    "-x log(x), which is 0 at 0 and -inf below it.",
    "x < 0 ? -(T)INFINITY : x == 0 ? (T)0 : -x * log(x)",
    lambda g, x: -g * (log(x) + 1),
)
