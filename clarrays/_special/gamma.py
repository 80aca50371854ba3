"""The gamma and beta functions, and the derivatives of their logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clarrays._codegen.scalar import Operand, ScalarOp, flat
from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, inferred
from clarrays._core.host_reads import refuse_if
from clarrays._numpy.creation.conversion import as_input
from clarrays._numpy.creation.filled import arange, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import rint
from clarrays._numpy.ufuncs.logic import minimum
from clarrays._numpy.ufuncs.transcendental import cos, sin
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._special.records import real_loop, special

gamma = special("gamma", "The gamma function.", "real_gamma(x)", lambda g, x, out: g * (out * digamma(x)))
gammaln = special("gammaln", "`log |gamma(x)|`.", "real_gammaln(x)", lambda g, x: g * digamma(x))
loggamma = special(
    "loggamma", "log gamma(x), which is NaN below 0.", "x < 0 ? (T)NAN : real_gammaln(x)", lambda g, x: g * digamma(x)
)
gammasgn = special("gammasgn", "The sign of gamma(x).", "real_gammasgn(x)", flat)


def _half_turns(x: Any) -> tuple[CLArray, CLArray]:
    """sin(pi x) and cos(pi x), accurate beside the whole numbers."""
    whole = rint(x)
    angle, sign = math.pi * (x - whole), 1 - 2 * (whole % 2)
    return sign * sin(angle), sign * cos(angle)


def _rgamma_gradient(g: CLArray, x: CLArray) -> CLArray:
    """Below 1/2 it differentiates gamma(1 - x) sin(pi x) / pi, which is smooth where digamma has its poles."""
    reflects = x < 0.5
    right, left = where(reflects, 1, minimum(x, 200)), where(reflects, x, 0)  # from 200 on it is zero
    sine, cosine = _half_turns(left)
    reflected = gamma(1 - left) * (cosine - digamma(1 - left) * sine / math.pi)
    return g * where(reflects, reflected, -rgamma(right) * digamma(right))


rgamma: Ufunc = special("rgamma", "1 / gamma(x), which is zero at the poles.", "real_rgamma(x)", _rgamma_gradient)
digamma: Ufunc = special("digamma", "The derivative of `gammaln`.", "real_digamma(x)", lambda g, x: g * trigamma(x))
trigamma: Ufunc = special(
    "trigamma", "The derivative of `digamma`.", "real_trigamma(x)", lambda g, x: g * _polygamma(2, x)
)


def _loop_of_x(inputs: Sequence[Operand], out: DType | None, dtype: DType | None, casting: Any) -> Sequence[DType]:
    """The dtypes follow x alone, so that an array of orders does not widen float32 to float64."""
    return [real_loop(inputs[1:], out, dtype, casting)[0]] * 3


_polygamma: Ufunc = Ufunc._of(
    ScalarOp(
        "polygamma",
        _loop_of_x,
        {"f": "real_polygamma(x, y)"},
        [None, lambda g, x, y: g * _polygamma(x + 1, y)],
        vectorises=True,
    ),
    "polygamma for any order.",
)


def polygamma(n: Any, x: Any, out: Any = None, **options: Any) -> CLArray:
    """The `n`-th derivative of `digamma`. It takes a ufunc's options.

    `n` is a non-negative integer, or an array of them. Any other value is a `ValueError` as a scalar, and gives NaN in
    an array. Unlike in SciPy, the result has the precision of `x`.
    """
    if not isinstance(n, CLArray) and not np.ndim(n):
        if not (np.isrealobj(n) and 0 <= n < math.inf and n == int(n)):
            raise ValueError(f"polygamma: the order n must be a whole number of at least 0, not {n}")
        if n < 2:
            return (trigamma if n else digamma)(x, out=out, **options)
    elif np.iscomplexobj(n):
        raise TypeError("polygamma: the order n must be real")
    return _polygamma(n, x, out=out, **options)


def _trigamma_difference(x: CLArray, y: Any) -> CLArray:
    """trigamma(x) - trigamma(x + y), by the method of the C function `digamma_difference_of`, but differentiable."""
    reach = where(x > 0, x, abs(x - rint(x))) * (0.0015 if x.dtype == "float64" else 0.08)
    is_short = abs(y) < reach
    step = where(is_short, y, zeros_like(reach))
    heights = [_polygamma(2, x + (1 + side / math.sqrt(3)) / 2 * step) for side in (-1, 1)]
    return where(is_short, -step / 2 * (heights[0] + heights[1]), trigamma(x) - trigamma(x + y))


# Subtracting two digammas would lose every digit where x dwarfs y.
_digamma_difference = special(
    "digamma_difference",
    "digamma(x) - digamma(x + y).",
    "digamma_difference_of(x, y)",
    lambda g, x, y: g * _trigamma_difference(x, y),
    lambda g, x, y: -g * trigamma(x + y),
)


def _beta_slope(x: CLArray, y: Any) -> CLArray:
    """The derivative of beta(x, y) with respect to x.

    The usual formula, beta times a difference of digammas, is 0 × inf at the poles of digamma(x + y). Near those, this
    differentiates beta(1 - x - y, y) sin(pi (x + y)) / sin(pi x), which is the same function.
    """
    total = x + y
    reflects = (total < 0.5) & (abs(total - rint(total)) < abs(x - rint(x)) / 4)
    # Each formula gets harmless arguments where the other one serves.
    a, b = (where(reflects, 1, each) for each in (x, y))
    direct = beta(a, b) * _digamma_difference(a, b)
    a, b = (where(reflects, each, -0.5) for each in (x, y))
    (sine, cosine), mirrored = _half_turns(a + b), 1 - (a + b)
    scale = beta(mirrored, b) / _half_turns(a)[0]
    return where(reflects, scale * (math.pi * cosine + sine * (digamma(a) - digamma(mirrored))), direct)


beta: Ufunc = special(
    "beta",
    "gamma(a) gamma(b) / gamma(a + b).",
    "factored_value(beta_factored(x, y))",
    lambda g, x, y: g * _beta_slope(x, y),
    lambda g, x, y: g * _beta_slope(y, x),
)
betaln = special(
    "betaln",
    "`log |beta(a, b)|`, also where one argument dwarfs the other.",
    "factored_log(beta_factored(x, y))",
    lambda g, x, y: g * _digamma_difference(x, y),
    lambda g, x, y: g * _digamma_difference(y, x),
)


def multigammaln(a: Any, d: int) -> CLArray:
    """The logarithm of the multivariate gamma function of dimension `d`, for `a` above (d - 1) / 2."""
    a = as_input(a)
    if np.ndim(d) or not (0 <= d < math.inf and d == int(d)):
        raise ValueError(f"multigammaln: the dimension d must be a whole number of at least 0, not {d}")
    d = int(d)
    refuse_if((a <= (d - 1) / 2).any(), f"multigammaln: a must exceed (d - 1) / 2 = {(d - 1) / 2}")
    dtype = inferred(real_loop([a.dtype], None, None, "same_kind")[0], a.device)
    halves = arange(d, dtype=dtype, device=a.device) / 2
    return gammaln(a[..., None] - halves).sum(-1) + d * (d - 1) / 4 * math.log(math.pi)
