"""What is common to all searches."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import clarrays as ca

_TIMED_SECONDS = 0.05
_MARGIN = 0.98  # a candidate must beat the default by more than the noise


class Search(ABC):
    """For the fastest way to do one piece of work, on the default device."""

    def __init__(self, place: tuple[str, ...], candidates: Iterable[Any], flops: float) -> None:
        self.place = place  # the keys that lead to its entry in the tuning file
        self.candidates = list(dict.fromkeys(candidates))  # the default first
        self.flops = flops

    @abstractmethod
    def seconds(self, candidate: Any) -> float | None:
        """None if its result is wrong."""

    def best(self, seconds: dict[Any, float]) -> Any:
        return min(seconds, key=lambda each: seconds[each] * (_MARGIN if each == self.candidates[0] else 1))

    def entry(self, seconds: dict[Any, float]) -> Any:
        """What to store, given the time of each candidate that worked."""
        return self.best(seconds)._asdict()

    def contenders(self, count: int) -> list[Any]:
        """The candidates for a race, with the default first."""
        return self.candidates[:count]


def seconds_per_call(call: Callable[[], object]) -> float:
    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        ca.synchronize()
        return (time.perf_counter() - start) / calls

    calls = max(int(_TIMED_SECONDS / 3 / batch(1)), 1)
    return min(batch(calls) for _ in range(3))
