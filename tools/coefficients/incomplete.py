"""The expansions of the incomplete gamma and beta functions for large parameters.

Each comes from a differential equation, solved in power series. A series is a list, from the constant term up.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, partial
from itertools import count
from typing import Any

import mpmath as mp

from tools.coefficients.gamma import stirling_series
from tools.coefficients.writing import Fit, c_function, even, fitted, horner, literal, polynomial, tolerance

Series = list[Any]

# The smallest a, or ab / (a + b), that the expansions serve.
LARGE_SHAPE = {"float32": 16, "float64": 32}
_LENGTH = 64


def _quotient(above: Series, below: Series) -> Series:
    result: Series = []
    for k in range(min(len(above), len(below))):
        result.append((above[k] - mp.fdot(result, below[k:0:-1])) / below[0])
    return result


def _root(series: Series) -> Series:
    """For a constant term of 1."""
    result = [mp.mpf(1)]
    for k in range(1, len(series)):
        result.append((series[k] - mp.fdot(result[1:], result[:0:-1])) / 2)
    return result


def _derivative(series: Series) -> Series:
    return [k * value for k, value in enumerate(series)][1:]


def _orders(leading: Series, companion: Series) -> Iterator[Series]:
    """The u_k of the solution, the sum of u_k(t) / a^k, of (e^t - 1) u = u' / a + leading + c(a) companion.

    Stirling's series c(a) need not be given: it is the one that leaves every u_k without a pole at t = 0.
    """
    growth, right = [1 / mp.factorial(k + 1) for k in range(_LENGTH)], leading
    while True:
        right = [value - right[0] * other for value, other in zip(right, companion, strict=False)]
        yield (order := _quotient(right[1:], growth))
        right = _derivative(order)


def _gamma_expansion(name: str, comment: str, orders: Iterator[Series], precision: str) -> str:
    """For |t| <= 1. Each order is fitted only as closely as the smallest a needs."""
    lines: list[str] = []
    for k, order in enumerate(orders):
        allowed = tolerance(precision) * LARGE_SHAPE[precision] ** k
        if mp.fsum(order, absolute=True) < allowed:
            break
        row = horner("row", "t", fitted(partial(mp.polyval, order, asc=True), (-1, 1), allowed), precision)
        lines = [*row, "sum = fma(sum, inverse, row);", *lines]
    return c_function(comment, f"T {name}(T t, T inverse)", ["T sum = 0, row;", *lines, "return sum;"])


def _gamma_expansions(precision: str) -> list[str]:
    one, t = ([mp.mpf(k == power) for k in range(_LENGTH)] for power in (0, 1))
    eta = [0, *_root([2 / mp.factorial(k + 2) for k in range(_LENGTH)])]  # eta^2 / 2 = e^t - 1 - t
    return [
        c_function(
            "The smallest a, or nu, that the expansions below serve",
            "T large_gamma_shape(void)",
            [f"return {LARGE_SHAPE[precision]};"],
        ),
        _gamma_expansion(
            "gamma_tail_expansion",
            "(Q(a, x) - erfc(eta sqrt(a / 2)) / 2) / gamma_weight, for t = log(x / a) in [-1, 1] and inverse = 1 / a",
            _orders(one, _derivative(eta)),
            precision,
        ),
        _gamma_expansion("gamma_shape_expansion", "(dQ/da) / gamma_weight, likewise", _orders(t, one), precision),
    ]


@cache
def _beta_density(skew: Any) -> Series:
    """dt/du, where t is the logit's distance below its mode, and the density in t is exp(-nu u^2 / 2).

    That is u / m, for the m(u) = (p - x) / pq that solves m m' = u (1 + skew m - pq m^2). Here p = 1 - q is the mean.
    """
    ratio, square = [mp.mpf(1)], [mp.mpf(0), mp.mpf(1)]  # m / u, and its square with one zero before it
    for k in range(1, _LENGTH // 2):
        square.append(2 * (skew * ratio[-1] - (1 - skew**2) / 4 * square[-2]) / (k + 2))
        ratio = _root(square[1:])
    return _quotient([1] + [0] * len(ratio), ratio)


def _beta_coefficient(k: int, square: Any) -> Any:
    """Each is an even or an odd polynomial in the skew. This leaves out an odd one's factor."""
    return _beta_density(mp.sqrt(square))[k] / mp.sqrt(square) ** (k % 2)


def _beta_expansion(precision: str) -> str:
    """Integrates that series by parts. A term weighs as much as its moment beyond u = 1/2 does for the smallest nu."""
    nu, u = LARGE_SHAPE[precision], mp.mpf(0.5)
    moments = [mp.sqrt(mp.pi / (2 * nu)) * mp.erfc(u * mp.sqrt(nu / 2)) * mp.exp(nu * u * u / 2), mp.mpf(1) / nu]
    lines: list[str] = []
    for k in count(1):
        allowed = tolerance(precision, moments[k] / moments[0])
        if 3**-k < allowed:  # the series converges out to sqrt(4 pi)
            break
        moments.append((u**k + k * moments[k - 1]) / nu)
        row = horner("row", "square", fitted(partial(_beta_coefficient, k), (0, 1), allowed), precision)
        part, term = ("odd", "row * skew") if k % 2 else ("even", "row")
        lines = [*row, f"{part} = fma({part}, {k + 1} * inverse, {term});", f"sum = fma(sum, u, {part});", *lines]
    return c_function(
        "What erfc leaves of the lower tail, for u <= 1/2, skew = (a - b) / (a + b) and inverse = 1 / nu",
        "T beta_tail_expansion(T u, T skew, T inverse)",
        ["const T square = skew * skew;", "T sum = 0, even = 0, odd = 0, row;", *lines, "return sum;"],
    )


def _stirling_difference(precision: str) -> str:
    """Horner's rule for a divided difference. The fit is close enough for its derivative to be right too."""
    coefficients = fitted(lambda y: stirling_series(1 / mp.sqrt(y)), (0, mp.mpf(1) / 16), tolerance(precision, 4))
    first, *rest = (literal(value, precision) for value in reversed(coefficients))
    steps = [line for c in rest for line in ("slope = fma(slope, s * s, sum);", f"sum = fma(sum, r * r, {c});")]
    return c_function(
        "(stirling_tail(r) - stirling_tail(s)) / (r - s)",
        "T stirling_tail_slope(T r, T s)",
        [f"T sum = {first}, slope = 0;", *steps, "return fma(s * (r + s), slope, sum);"],
    )


def functions(precision: str) -> list[str]:
    fits = [
        # An exponent of 745 has at most 0.75 of it in this term.
        Fit(
            "atanh_rest_fit",
            "(2 atanh(s) - 2s - 2s^3 / 3) / s^5, for x = s^2",
            *even(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5, 0.1716),
            1.9,
        ),
    ]
    return [
        *(polynomial(fit, precision) for fit in fits),
        *_gamma_expansions(precision),
        _beta_expansion(precision),
        _stirling_difference(precision),
    ]
