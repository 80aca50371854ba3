"""Where the Bessel functions of any order are measured, and their exact values.

mpmath's own take too long for large orders, so there it integrates along paths through the saddle points.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import mpmath as mp
import numpy as np
from numpy.random import Generator

from tools.special_samples import between

NAMES = ("jv", "yv", "iv", "kv", "ive", "kve")
LARGE_ORDER = 100


@cache
def _rule() -> list[tuple[Any, Any]]:
    with mp.workdps(40):
        return list(zip(*mp.gauss_quadrature(16, "legendre01"), strict=True))


def _along(exponent: Callable[[Any], Any], start: Any, step: Any, most: Any = mp.inf) -> Any:
    """The integral of exp(exponent) from a saddle point, over `most` steps or until the rest is negligible."""
    total, done, top = 0, 0, exponent(start).real
    while done < most and exponent(start + done * step).real > top - 55:
        width = min(1, most - done)
        total += width * mp.fsum(w * mp.exp(exponent(start + (done + t * width) * step)) for t, w in _rule())
        done += 1
    return total * step


def ordinary_by_integrals(v: Any, x: Any) -> tuple[Any, Any]:
    """J + iY is the integral of exp(x sinh w - v w) / (i pi), from -inf to inf + i pi."""

    def exponent(w: Any) -> Any:
        return x * mp.sinh(w) - v * w

    saddle, step = mp.acosh(v / x), 2 / (abs(v * v - x * x) ** 0.25 + mp.cbrt(v))
    rising = _along(exponent, saddle, step * mp.expjpi(0.25 if x > v else 0.375))
    if x > v:
        total = rising - _along(exponent, saddle, step * mp.expjpi(13 / 12))
    else:
        total = rising + _along(exponent, -saddle, step, 2 * saddle / step) - _along(exponent, -saddle, -step)
    return total.imag / mp.pi, -total.real / mp.pi


def modified_by_integrals(v: Any, x: Any) -> tuple[Any, Any]:
    def exponent(w: Any) -> Any:
        return x * mp.cosh(w) - v * w

    saddle, step = mp.asinh(v / x), 3 / mp.sqrt(mp.hypot(v, x))
    right, left = (_along(lambda w: -exponent(w), saddle, side * step) for side in (1, -1))
    return _along(exponent, saddle, 1j * step).imag / mp.pi, (right - left) / 2


@lru_cache(maxsize=100_000)
def _both_kinds(v: Any, x: Any, is_modified: bool) -> tuple[Any, Any]:
    if v >= LARGE_ORDER:
        return (modified_by_integrals if is_modified else ordinary_by_integrals)(v, x)
    return (mp.besseli(v, x), mp.besselk(v, x)) if is_modified else (mp.besselj(v, x), mp.bessely(v, x))


def exact(name: str, v: Any, x: float) -> tuple[Any, Any]:
    """The value for x > 0, and the size that errors count against: beside a root, that of the terms which cancel."""
    with mp.workprec(100 + max(mp.mag(v), mp.mag(x), 0)):
        size, point = abs(mp.mpf(v)), mp.mpf(x)
        first, second = _both_kinds(size, point, name[0] in "ik")
        cosine, sine = (mp.cospi(size), mp.sinpi(size)) if v < 0 else (1, 0)
        weights = {"j": (cosine, -sine), "y": (sine, cosine), "i": (1, 2 / mp.pi * sine), "k": (0, 1)}[name[0]]
        scale = {"ive": mp.exp(-point), "kve": mp.exp(point)}.get(name, 1)
        terms = weights[0] * first * scale, weights[1] * second * scale
        waves = name[0] in "jy" and x > max(size, 0.5)
        return sum(terms), mp.hypot(first, second) if waves else max(map(abs, terms))


def exact_derivatives(name: str, v: float, x: float, count: int) -> list[Any]:
    """The value and `count` derivatives, from the next order's value and Bessel's equation."""
    with mp.workprec(400):
        order, point, sign = mp.mpf(v), mp.mpf(x), -1 if name[0] in "ik" else 1
        value, following = (exact(name, order + step, x)[0] for step in (0, 1))
        found = [0, 0, value, order / point * value + (following if name[0] == "i" else -following)]
        for k in range(count - 1):
            earliest, earlier, last, slope = found[-4:]
            square = point * point * last + 2 * k * point * earlier + k * (k - 1) * earliest
            found.append(-((2 * k + 1) * point * slope + (k * k - order * order) * last + sign * square) / point**2)
        rate = {"ive": -1, "kve": 1}.get(name, 0)
        return [sum(mp.binomial(n, k) * rate ** (n - k) * found[2 + k] for k in range(n + 1)) for n in range(count + 1)]


def arguments(rng: Generator, precision: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Orders of either sign, and positive arguments. Each of six ranges of the order has `count` of them."""
    largest = 2e6 if precision == "float32" else 1e15
    nearly_whole = rng.integers(0, 40, count) / 2 + rng.choice([-1, 0, 1], count) * between(rng, 1e-15, 0.01, count)
    spans = (3, 50), (50, 1e4), (1e4, largest)
    ranges = rng.uniform(0, 3, count), nearly_whole, rng.uniform(0, 45, count)
    v = abs(np.concatenate([*ranges, *(between(rng, low, high, count) for low, high in spans)]))
    turning = abs(v + np.cbrt(v + 1) * rng.uniform(-1, 1, v.size) * rng.choice([2, 15, 30], v.size))
    balanced = abs(0.6627434193491816 * v + rng.uniform(-40, 40, v.size))  # where iv and kv are in range at any order
    wide = (
        between(rng, 1e-30, 1e8, v.size),
        (v + 1) * between(rng, 0.01, 100, v.size),
        (v + 1) ** 2 * rng.random(v.size),
    )
    choices = turning, turning, balanced, rng.uniform(0, 4, v.size), *wide
    x = np.choose(rng.integers(len(choices), size=v.size), choices)
    return (v * rng.choice([-1, 1], v.size)).astype(precision), x.astype(precision)
