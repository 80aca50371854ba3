"""Fits polynomials, and writes them as C.

Each polynomial is mpmath's Chebyshev fit of the lowest degree whose error is far below one rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np


class Fit(NamedTuple):
    name: str
    comment: str
    function: Callable[[Any], Any]
    interval: tuple[Any, Any]
    weight: float  # the most that its error counts for, relative to the result that it is part of


def even(function: Callable[[Any], Any], limit: float) -> tuple[Callable[[Any], Any], tuple[Any, Any]]:
    """In terms of the square of its argument."""
    return lambda y: function(mp.sqrt(y)), (0, mp.mpf(limit) ** 2)


def tolerance(precision: str, weight: Any = 1) -> Any:
    return float(np.finfo(precision).eps) / 8 / weight


def fitted(function: Callable[[Any], Any], interval: tuple[Any, Any], allowed: Any) -> list[Any]:
    """The coefficients, from the constant one up."""
    # The nudge keeps clear of the points where a quotient is 0 / 0. Lower degrees are fitted to this cheap stand-in.
    # mpmath asks for each value again for every coefficient.
    finest = mp.chebyfit(cache(lambda x: function(x + mp.mpf("1e-30"))), interval, 32, asc=True)
    stand_in = cache(lambda x: mp.polyval(finest, x, asc=True))
    for count in range(1, 32):
        coefficients, error = mp.chebyfit(stand_in, interval, count, error=True, asc=True)
        if error < allowed:
            reach = max(map(abs, interval))  # a term of 1e-28 is only what the nudge left
            return [value if abs(value) * reach**k > 1e-28 else 0 for k, value in enumerate(coefficients)]
    raise ArithmeticError(f"no polynomial is close enough on {interval}")


def literal(value: Any, precision: str) -> str:
    return f"(T){np.format_float_scientific(np.dtype(precision).type(value), unique=True, trim='0')}"


def c_function(comment: str, signature: str, lines: list[str]) -> str:
    return "\n".join([f"// {comment}", signature, "{", *(f"    {line}" for line in lines), "}", ""])


def horner(name: str, variable: str, coefficients: list[Any], precision: str) -> list[str]:
    """Statements that leave the polynomial's value in `name`."""
    first, *rest = (literal(value, precision) for value in reversed(coefficients))
    return [f"{name} = {first};", *(f"{name} = fma({name}, {variable}, {value});" for value in rest)]


def polynomial(fit: Fit, precision: str) -> str:
    coefficients = fitted(fit.function, fit.interval, tolerance(precision, fit.weight))
    first, *rest = horner("sum", "x", coefficients, precision)
    return c_function(fit.comment, f"T {fit.name}(T x)", [f"T {first}", *rest, "return sum;"])


def constant(name: str, comment: str, value: Any, precision: str) -> str:
    low = value - float(np.dtype(precision).type(value))
    parts = f"{literal(value, precision)}, {literal(low, precision)}"
    return c_function(comment, f"Pair {name}(void)", [f"return (Pair){{{parts}}};"])
