"""The expansions of the incomplete gamma and beta functions for large parameters.

Each comes from a differential equation, solved in power series. A series is a list, from the constant term up.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import mpmath as mp

from tools.coefficients.writing import Fit, c_function, even, fitted, horner, polynomial, tolerance

Series = list[Any]

# The smallest a that the gamma function's expansions serve.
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
        row = horner(
            "row", "t", fitted(lambda t, order=order: mp.polyval(order, t, asc=True), (-1, 1), allowed), precision
        )  # type: ignore[misc]
        lines = [*row, "sum = fma(sum, inverse, row);", *lines]
    return c_function(comment, f"T {name}(T t, T inverse)", ["T sum = 0, row;", *lines, "return sum;"])


def _gamma_expansions(precision: str) -> list[str]:
    one, t = ([mp.mpf(k == power) for k in range(_LENGTH)] for power in (0, 1))
    eta = [0, *_root([2 / mp.factorial(k + 2) for k in range(_LENGTH)])]  # eta^2 / 2 = e^t - 1 - t
    return [
        c_function(
            "The smallest a that the next two serve", "T large_gamma_shape(void)", [f"return {LARGE_SHAPE[precision]};"]
        ),
        _gamma_expansion(
            "gamma_tail_expansion",
            "(Q(a, x) - erfc(eta sqrt(a / 2)) / 2) / gamma_weight, for t = log(x / a) in [-1, 1] and inverse = 1 / a",
            _orders(one, _derivative(eta)),
            precision,
        ),
        _gamma_expansion("gamma_shape_expansion", "(dQ/da) / gamma_weight, likewise", _orders(t, one), precision),
    ]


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
    return [*(polynomial(fit, precision) for fit in fits), *_gamma_expansions(precision)]
