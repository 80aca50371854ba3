"""The rules that choose the width of a histogram's bins. Each reads a few statistics of the sample to the host."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.statistics.quantiles import quantile


def distance(low: Any, high: Any) -> Any:
    """`high - low`, which for integers may not fit their dtype."""
    return int(high) - int(low) if all(isinstance(x, int | np.integer) for x in (low, high)) else high - low


class Sample:
    """A vector that is not empty. `counts(n)` is its histogram with n equal bins."""

    def __init__(self, values: CLArray, counts: Callable[[int], CLArray]) -> None:
        self.values, self.size, self.counts = values, values.size, counts

    @cached_property
    def extent(self) -> Any:
        return distance(*asarray([self.values.min(), self.values.max()]).get())


def _square_root(sample: Sample) -> Any:
    return sample.extent / np.sqrt(sample.size)


def _sturges(sample: Sample) -> Any:
    return sample.extent / (np.log2(sample.size) + 1)


def _rice(sample: Sample) -> Any:
    return sample.extent / (2 * sample.size ** (1 / 3))


def _scott(sample: Sample) -> Any:
    return (24 * math.sqrt(math.pi) / sample.size) ** (1 / 3) * sample.values.std().get()[()]


def _freedman_diaconis(sample: Sample) -> Any:
    return 2 * distance(*quantile(sample.values, [0.25, 0.75]).get()) * sample.size ** (-1 / 3)


def _automatic(sample: Sample) -> Any:
    """A few outliers would give Freedman and Diaconis very many bins, so their width has a floor."""
    return min(max(_freedman_diaconis(sample), _square_root(sample) / 2), _sturges(sample))


def _doane(sample: Sample) -> Any:
    x, n = sample.values, sample.size
    if n < 3 or not (deviation := x.std()) > 0:
        return 0
    skewness = float((((x - x.mean()) / deviation) ** 3).mean())
    standard_error = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return sample.extent / (1 + np.log2(n) + np.log2(1 + abs(skewness) / standard_error))


def _stone(sample: Sample) -> Any:
    """The width whose error, estimated by leaving out each value in turn, is least."""
    n = sample.size
    if not sample.extent:
        return 0
    candidates = np.arange(1, max(100, math.isqrt(n)) + 1)
    squares = asarray([(sample.counts(count) ** 2).sum() for count in candidates.tolist()]).get()
    best = int(candidates[np.argmin(candidates * (2 - (n + 1) * (squares / n**2)))])
    if best == candidates[-1]:
        warnings.warn(f"histogram: more bins than the {best} that were tried may fit better", RuntimeWarning, 5)
    return sample.extent / best


RULES: dict[str, Callable[[Sample], Any]] = {
    "auto": _automatic,
    "fd": _freedman_diaconis,
    "doane": _doane,
    "scott": _scott,
    "stone": _stone,
    "rice": _rice,
    "sturges": _sturges,
    "sqrt": _square_root,
}
