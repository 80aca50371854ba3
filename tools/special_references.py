"""Exact values of the special functions for which mpmath's own are missing, or take too long at large parameters."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import count, pairwise
from typing import Any

import mpmath as mp


@cache
def _nodes() -> list[tuple[Any, Any]]:
    with mp.workdps(40):
        points, weights = mp.gauss_quadrature(20, "legendre01")
        panels = pairwise([0, 3, 8, 16, 32, 64])
        rule = list(zip(points, weights, strict=True))
        return [(low + (high - low) * point, (high - low) * weight) for low, high in panels for point, weight in rule]


def _tail(log_density: Callable[[Any], Any], slope: Any, curvature: Any) -> Any:
    """The integral from 0 outwards of a density that is nearly normal, given its logarithm's derivatives at 0."""
    step = (-1 if slope > 0 else 1) / (abs(slope) + mp.sqrt(curvature))
    return abs(step) * mp.fsum(weight * mp.exp(log_density(step * point)) for point, weight in _nodes())


def _extra_bits(*values: Any) -> int:
    return max(abs(mp.mag(value)) for value in values) + 20


def gamma_tails(a: Any, x: Any) -> tuple[Any, Any]:
    """P(a, x) and Q(a, x)."""
    with mp.extraprec(_extra_bits(a)):
        if a < 200:
            is_lower = x < a + 30
            tail = mp.gammainc(a, *((0, x) if is_lower else (x, mp.inf)), regularized=True)
        else:
            is_lower, start = x < a, a * mp.log(x) - mp.loggamma(a)
            tail = _tail(lambda t: start + a * t - x * mp.exp(t), a - x, x)
        return (tail, 1 - tail) if is_lower else (1 - tail, tail)


def gamma_shape_slope(a: Any, x: Any) -> Any:
    """dQ/da, by a central difference of the smaller tail."""
    side, step = int(x > a), min(a, mp.sqrt(a), 1 / abs(mp.log(x / a) + 1e-30)) * mp.mpf("1e-11")
    with mp.extraprec(_extra_bits(a) + 40):
        return (gamma_tails(a + step, x)[side] - gamma_tails(a - step, x)[side]) / (2 * step) * (2 * side - 1)


def gamma_draw_slope(a: Any, x: Any) -> Any:
    with mp.extraprec(_extra_bits(a)):
        return gamma_shape_slope(a, x) / mp.exp((a - 1) * mp.log(x) - x - mp.loggamma(a))


def erfcx(x: Any) -> Any:
    if abs(x) > 1000:
        series = mp.fsum(mp.rf(0.5, k) / (-x * x) ** k for k in range(12))
        return series / (x * mp.sqrt(mp.pi)) if x > 0 else mp.mpf("1e999")
    return mp.erfc(x) * mp.exp(x * x)


def log_ndtr(x: Any) -> Any:
    if x > 0:
        return mp.log1p(-mp.ncdf(-min(x, 1000)))
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def erfcinv(x: Any) -> Any:
    if x > 0.01:
        return mp.erfinv(1 - x)
    return mp.findroot(lambda z: mp.log(mp.erfc(z) / x), mp.sqrt(-mp.log(x)))


def scaled_besseli(n: int, x: Any) -> Any:
    return mp.besseli(n, abs(x)) * mp.exp(-abs(x)) * mp.sign(x) ** n


def _beta_fraction(a: Any, b: Any, x: Any) -> Any:
    """The continued fraction of I_x(a, b) that follows from Gauss's, by Lentz's method."""
    value, above, below = mp.mpf(1), mp.mpf(1), mp.mpf(0)
    for m in count():
        before = value
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in odd, (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)):
            above, below = 1 + term / above, 1 / (1 + term * below)
            value *= above * below
        if abs(value / before - 1) < 1e-30 * min(a, 1):
            break
    return 1 / (a * value)


def betainc(a: Any, b: Any, x: Any) -> Any:
    with mp.extraprec(2 * _extra_bits(a, b)):
        n, y = a + b, mp.fsub(1, x, exact=True)
        start = a * mp.log(x) + b * mp.log1p(-x) + mp.loggamma(n) - mp.loggamma(a) - mp.loggamma(b)
        if min(a, b) < 200:
            is_lower = x < (a + 1) / (n + 2)
            tail = mp.exp(start) * (_beta_fraction(a, b, x) if is_lower else _beta_fraction(b, a, y))
        else:
            is_lower = x * n < a
            tail = _tail(lambda t: start + a * t - n * mp.log(y + x * mp.exp(t)), a - n * x, n * x * y)
        return tail if is_lower else 1 - tail
