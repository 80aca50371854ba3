"""The distributions of one count."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.layout import ShapeLike
from clarrays._core.traced_number import computed
from clarrays._random.distribution import Relation, discrete
from clarrays._random.domains import (
    ABOVE_ONE,
    COUNT,
    ITEM_COUNT,
    LARGEST_MEAN,
    MEAN_COUNT,
    POSITIVE,
    POSITIVE_PROBABILITY,
    PROBABILITY,
    PROBABILITY_BELOW_ONE,
    REAL,
)
from clarrays._random.source import Source
from clarrays._runtime.device import Device


def as_pair(x: str, residue: str = "0") -> str:
    """C that keeps the digits of `x + residue` in two float32."""
    return f"exact_sum((T)({x}), (T)({x} - (T)({x}) + {residue}))"


def _lost_in_float32(x: float) -> float:
    return float(x) - float(np.float32(x)) if 0 < x <= LARGEST_MEAN else 0.0


def _residue(x: Any, device: Device) -> Any:
    """What a scalar loses on its way to the device. For a vast count, that may be many standard deviations."""
    return 0.0 if device.has_float64 or not isinstance(x, int | float | np.integer) else computed(_lost_in_float32, x)


_POISSON = discrete(
    "poisson",
    f"poisson_random($stream, {as_pair('lam', 'residue')})",
    {"lam": MEAN_COUNT, "residue": REAL},
    is_single=True,
)
_BINOMIAL = discrete(
    "binomial",
    f"binomial_random($stream, n, {as_pair('fmin(p, 1 - p)', '(2 * p > 1 ? -residue : residue)')}, 2 * p > 1)",
    {"n": COUNT, "p": PROBABILITY, "residue": REAL},
    is_single=True,
)
HYPERGEOMETRIC = discrete(
    "hypergeometric",
    "hypergeometric_random($stream, ngood, nbad, nsample)",
    {"ngood": ITEM_COUNT, "nbad": ITEM_COUNT, "nsample": COUNT},
    relation=Relation("nsample <= ngood + nbad", lambda ngood, nbad, nsample: nsample > ngood + nbad),
)
_NEGATIVE_BINOMIAL = discrete(
    "negative_binomial",
    "poisson_random(stream_part($stream, 1), pair_of(fmin(gamma_random($stream, n) * (1 - p) / p, (T)LONG_MAX)))",
    {"n": POSITIVE, "p": POSITIVE_PROBABILITY},
    relation=Relation(
        f"(1 - p) * (n + 10 * sqrt(n)) <= p * {LARGEST_MEAN}",
        lambda n, p: np.logical_not((1 - p) * (n + 10 * n**0.5) <= p * LARGEST_MEAN),
    ),
)
_GEOMETRIC = discrete("geometric", "geometric_random($bits, -log1p(-p))", {"p": POSITIVE_PROBABILITY})
_LOGSERIES = discrete("logseries", "logseries_random($bits, p)", {"p": PROBABILITY_BELOW_ONE})
_ZIPF = discrete("zipf", "zipf_random($stream, a)", {"a": ABOVE_ONE})


class Discrete(Source):
    def poisson(self, lam: Any = 1.0, size: ShapeLike | None = None) -> CLArray:
        """Poisson random counts of mean `lam`."""
        return self._sample(_POISSON, size, lam, _residue(lam, self._place()))

    def binomial(self, n: Any, p: Any, size: ShapeLike | None = None) -> CLArray:
        """The successes in `n` random trials, each of which succeeds with the probability `p`."""
        return self._sample(_BINOMIAL, size, n, p, _residue(p, self._place(n)))

    def negative_binomial(self, n: Any, p: Any, size: ShapeLike | None = None) -> CLArray:
        """The failures before the `n`-th success of random trials, each of which succeeds with the probability `p`."""
        return self._sample(_NEGATIVE_BINOMIAL, size, n, p)

    def geometric(self, p: Any, size: ShapeLike | None = None) -> CLArray:
        """The random trials up to and with the first success, which has the probability `p`."""
        return self._sample(_GEOMETRIC, size, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: ShapeLike | None = None) -> CLArray:
        """The good items among `nsample` that are taken at random from `ngood` good and `nbad` bad ones."""
        return self._sample(HYPERGEOMETRIC, size, ngood, nbad, nsample)

    def logseries(self, p: Any, size: ShapeLike | None = None) -> CLArray:
        """Random counts from 1 on, in which k has a probability proportional to `p ** k / k`."""
        return self._sample(_LOGSERIES, size, p)

    def zipf(self, a: Any, size: ShapeLike | None = None) -> CLArray:
        """Random counts from 1 to the largest int64, in which k has a probability proportional to `k ** -a`."""
        return self._sample(_ZIPF, size, a)
