"""Where the functions of statistics are measured: over every binade, and densely where their methods meet."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
from numpy.random import Generator

from tools import special_references as exact

# From a generator, the precision's limits and the count for each range.
Arguments = Callable[[Generator, Any, int], list[np.ndarray]]


class Sampled(NamedTuple):
    name: str
    exact: Callable[..., Any]
    arguments: Arguments
    floor: Callable[..., Any] = lambda *arrays: 0  # errors count in ulp of the larger of this and the result
    cost: int = 1  # mpmath is slow for some, which get so many times fewer arguments


def between(rng: Generator, low: float, high: float, count: int) -> np.ndarray:
    """Uniform in the logarithm."""
    return np.exp(rng.uniform(np.log(float(low)), np.log(float(high)), count))


def _reals(rng: Generator, limits: Any, count: int) -> list[np.ndarray]:
    ends = 2, 10, np.sqrt(-2 * np.log(limits.tiny)), np.log(limits.max) + 5
    sizes = np.concatenate([between(rng, limits.tiny, limits.max, count), *(rng.uniform(0, x, count) for x in ends)])
    return [(sizes * rng.choice([-1, 1], sizes.size)).astype(limits.dtype)]


def _probabilities(rng: Generator, limits: Any, count: int, scale: int = 1) -> list[np.ndarray]:
    gaps = between(rng, limits.eps, 0.5, count)
    ranges = between(rng, limits.tiny, 1, count), rng.uniform(0, 1, count), gaps, 1 - gaps, 0.5 + gaps / 2
    return [scale * np.concatenate(ranges).astype(limits.dtype)]


def _signed_probabilities(rng: Generator, limits: Any, count: int) -> list[np.ndarray]:
    (x,) = _probabilities(rng, limits, count)
    return [x * rng.choice([-1, 1], x.size).astype(x.dtype)]


def _weights_and_changes(rng: Generator, limits: Any, count: int) -> list[np.ndarray]:
    (y,) = _reals(rng, limits, count)
    return [rng.normal(size=y.size).astype(y.dtype), np.where(y <= -1, 1 / (y - 1), y)]


def _shapes(rng: Generator, count: int) -> np.ndarray:
    ranges = (1e-30, 1e-3), (1e-3, 1), (0.5, 8), (8, 100), (100, 1e5), (1e5, 1e15)
    return np.concatenate([between(rng, low, high, count) for low, high in ranges])


def _deviations(rng: Generator, limits: Any, count: int) -> np.ndarray:
    """Half of them near the mean, and half out to where a normal tail underflows."""
    return rng.uniform(-1, 1, count) * rng.choice([2, np.sqrt(-2 * np.log(limits.tiny))], count)


def gamma_arguments(rng: Generator, limits: Any, count: int) -> list[np.ndarray]:
    a = _shapes(rng, count)
    around = abs(a + np.sqrt(a + 1) * _deviations(rng, limits, a.size))
    choices = around, around, (a + 1) * between(rng, 0.1, 10, a.size), between(rng, 1e-30, 1e3, a.size)
    return [each.astype(limits.dtype) for each in (a, np.choose(rng.integers(4, size=a.size), choices))]


def beta_arguments(rng: Generator, limits: Any, count: int) -> list[np.ndarray]:
    a, b = _shapes(rng, count), rng.permutation(_shapes(rng, count))
    spread = np.sqrt(1 / (a + 1) + 1 / (b + 1)) * _deviations(rng, limits, a.size)
    around = 1 / (1 + (b + 1) / (a + 1) * np.exp(spread))
    choices = around, around, around, rng.uniform(0, 1, a.size), between(rng, 1e-30, 1, a.size)
    x = np.choose(rng.integers(5, size=a.size), choices).clip(limits.tiny, 1 - limits.epsneg)
    return [each.astype(limits.dtype) for each in (a, b, x)]


def _amplitude(x: np.ndarray) -> np.ndarray:
    """Of a Bessel function's waves, from its second root on."""
    return np.where(abs(x) > 4, np.sqrt(2 / np.pi / abs(x.astype(float))), 0)


SAMPLED = [
    Sampled("gammainc", lambda a, x: exact.gamma_tails(a, x)[0], gamma_arguments, cost=3),
    Sampled("gammaincc", lambda a, x: exact.gamma_tails(a, x)[1], gamma_arguments, cost=3),
    Sampled("betainc", exact.betainc, beta_arguments, cost=3),
    Sampled("erfinv", mp.erfinv, _signed_probabilities, cost=3),
    Sampled("erfcinv", exact.erfcinv, partial(_probabilities, scale=2), cost=3),
    Sampled("erfcx", exact.erfcx, _reals),
    Sampled("ndtr", lambda x: mp.exp(max(exact.log_ndtr(x), -1000)), _reals),
    Sampled("log_ndtr", exact.log_ndtr, _reals),
    Sampled("ndtri", lambda p: -mp.sqrt(2) * exact.erfcinv(2 * p), _probabilities, cost=3),
    Sampled("xlog1py", lambda x, y: x * mp.log1p(y), _weights_and_changes),
    *(Sampled(f"i{n}", lambda x, n=n: mp.besseli(n, max(-1000, min(x, 1000))), _reals) for n in (0, 1)),
    *(Sampled(f"i{n}e", partial(exact.scaled_besseli, n), _reals) for n in (0, 1)),
    *(Sampled(f"j{n}", partial(mp.besselj, n), _reals, _amplitude) for n in (0, 1)),
]
