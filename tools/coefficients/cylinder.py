"""The expansions of the Bessel functions of any order: Debye's, and the one at the turning point."""

from __future__ import annotations

from collections.abc import Callable, Collection
from fractions import Fraction
from functools import cache, partial
from typing import Any

import mpmath as mp

from tools.coefficients.writing import Fit, c_function, constant, literal, polynomial

# The last term of Debye's series, and the distance from the turning point at which the next is below one rounding.
DEBYE = {"float32": (7, 14), "float64": (13, 38)}
# From this order on, all that Debye's series leave out has |1 - x / v| < 1/3.
AIRY_ORDER = {"float32": 128, "float64": 256}

Series = Callable[[int, int], Any]  # the coefficient of y^j / v^2k, given k and j


@cache
def _debye(k: int, j: int) -> Fraction:
    """Of p^(k + 2j) in u_k, where u_(k+1) = p^2 (1 - p^2) u_k' / 2 + the integral of (1 - 5 p^2) u_k / 8."""
    if k == 0 or not 0 <= j <= k:
        return Fraction(k == j == 0)
    power = k + 2 * j
    same = _debye(k - 1, j) * (Fraction(power - 1, 2) + Fraction(1, 8 * power))
    return same - _debye(k - 1, j - 1) * (Fraction(power - 3, 2) + Fraction(5, 8 * power))


def _debye_sums(precision: str) -> str:
    last = DEBYE[precision][0]
    lines = ["T even = 0, odd = 0, term;", "const T a1 = a;"]
    lines += [f"const T a{k} = a{k - 1} * a;" for k in range(2, last + 1)]
    for k in range(last, -1, -1):
        first, *rest = (literal(float(_debye(k, j)), precision) for j in range(k, -1, -1))
        total = "odd" if k % 2 else "even"
        lines += [f"term = {first};", *(f"term = fma(term, b, {c} * a{n});" for n, c in enumerate(rest, 1))]
        lines.append(f"{total} = fma({total}, sign, term);")
    comment = "Debye's even and odd u_k(p) / v^k, for a = p / v and b = p^3 / v. Each sum alternates if sign = -1"
    return c_function(comment, "Phasor debye_sums(T a, T b, T sign)", [*lines, "return (Phasor){even, odd};"])


def _product(a: Series, b: Series, k: int, j: int, without: Collection[tuple[int, int]] = ()) -> Any:
    places = [(m, i) for m in range(k + 1) for i in range(j + 1) if (m, i) not in without]
    return sum(a(m, i) * b(k - m, j - i) for m, i in places)


@cache
def _eta(k: int, j: int) -> Any:
    """With y = 1 - x / v, Ai(cbrt(2 v^2) eta) / sqrt(x eta') solves Bessel's equation if

    2 eta eta'^2 = 1 / (1 - y)^2 - 1 + (S / 2 - 1 / (2 - 2y)^2) / v^2, where S is eta's Schwarzian derivative.
    """
    if k == 0 and j < 2:
        return mp.mpf(j)
    right = mp.mpf(j + 1) * {0: 1, 1: -0.25}.get(k, 0)
    if k:
        right += ((j + 1) * _bend(k - 1, j + 1) - _product(_bend, _bend, k - 1, j) / 2) / 2
    known = _product(_eta, _squared_slope, k, j, {(0, 0), (0, 1), (k, j)})
    known += _product(_slope, _slope, k, j - 1, {(0, 0), (k, j - 1)})
    return (right / 2 - known) / (1 + 2 * j)


@cache
def _slope(k: int, j: int) -> Any:
    return (j + 1) * _eta(k, j + 1)


@cache
def _squared_slope(k: int, j: int) -> Any:
    return _product(_slope, _slope, k, j)


@cache
def _bend(k: int, j: int) -> Any:
    """eta'' / eta'."""
    return (j + 1) * _slope(k, j + 1) - _product(_bend, _slope, k, j, {(k, j)})


def _airy_fits(order: int) -> list[Fit]:
    def fit(name: str, comment: str, series: Series, k: int, start: int, weight: float) -> Fit:
        function = partial(mp.polyval, [series(k, j) for j in range(start, 48)], asc=True)
        return Fit(name, comment, function, (-mp.mpf(1) / 3, mp.mpf(1) / 3), weight)

    fits = [
        fit("eta_0_fit", "(eta - x) / x^2 for an infinite order, for |x| <= 1/3", _eta, 0, 2, 8),
        fit("eta_slope_0_fit", "(eta' - 1) / x, likewise", _slope, 0, 1, 0.2),
    ]
    for k in 1, 2, 3:
        fits.append(fit(f"eta_{k}_fit", f"The coefficient of 1 / v^{2 * k} in eta", _eta, k, 0, order ** (1 - 2 * k)))
        fits.append(fit(f"eta_slope_{k}_fit", "That in eta'", _slope, k, 0, order ** (-2 * k)))
    return fits


def functions(precision: str) -> list[str]:
    reach, order = DEBYE[precision][1], AIRY_ORDER[precision]
    return [
        constant("inverse_pi", "1 / pi", 1 / mp.pi, precision),
        c_function("The least phase or exponent for Debye's series", "T debye_reach(void)", [f"return {reach};"]),
        c_function("The least order for the Airy functions", "T large_bessel_order(void)", [f"return {order};"]),
        _debye_sums(precision),
        *(polynomial(fit, precision) for fit in _airy_fits(order)),
    ]
