"""The user's slope and events, as plain data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from clarrays._core.array import CLArray
from clarrays._transforms.control_flow.traced import Traced


@dataclass(frozen=True)
class Function:
    """Of the time and the state."""

    traced: Traced

    @staticmethod
    def of(function: Callable[[CLArray, CLArray], CLArray], t: CLArray, y: CLArray) -> Function:
        return Function(Traced.of("solve_ivp", lambda t, y: [function(t, y)], t, y))

    @property
    def arrays(self) -> list[CLArray]:
        return self.traced.arrays

    def with_arrays(self, new: Mapping[int, CLArray]) -> Function:
        return Function(Traced(self.traced.body, [new.get(place, x) for place, x in enumerate(self.arrays)]))

    def __call__(self, t: CLArray, y: CLArray) -> CLArray:
        return self.traced(t, y)[0]


class Event(NamedTuple):
    function: Function
    direction: float

    def occurs(self, before: CLArray, after: CLArray) -> CLArray:
        rises, falls = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
        return rises if self.direction > 0 else falls if self.direction < 0 else rises | falls
