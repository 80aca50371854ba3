"""Handles a function that changes what it reads, as in `cache.pos += 1`. Its trace is valid for only one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from clarrays._core.trace import Trace
from clarrays._core.traced_number import TracedNumber
from clarrays._core.views import become, storage_of
from clarrays._transforms.jit.captures.outside import Outside
from clarrays._transforms.jit.captures.places import Place, RandomState


class Changes:
    """What a traced function changed outside itself. `cause` says why its trace cannot be reused, or is None."""

    def __init__(self, outside: Outside, trace: Trace) -> None:
        changed = outside.changed_places()
        state = outside.state_among(changed)
        self.cause = _cause(state) if state else outside.unrepeatable
        self._used_iterator = outside.used_iterator
        self._places = changed if self.cause else []
        # The traced arrays that it left outside, which the next call will read.
        self.arrays = [x for x in outside.arrays_left_in(self._places) if trace.owns(storage_of(x))]

    def settle(self, real: Callable[[Any], Any]) -> None:
        """Once the trace has run, put real values in place of the traced ones that the function stored outside."""
        for x, value in zip(self.arrays, list(map(real, self.arrays)), strict=True):
            become(x, value)
        for place in self._places:
            if type(place.now) is TracedNumber:
                place.write(real(place.now))
        self._places, self.arrays = [], []

    def undo(self) -> None:
        if self._used_iterator:
            raise TypeError(
                f"jit: this call must run the function twice, and cannot, because {self._used_iterator}; "
                "take the next item outside, and pass it in"
            )
        for place in reversed(self._places):
            place.write(place.first)
        self._places, self.arrays = [], []


def _cause(state: Place) -> str:
    if isinstance(state, RandomState):
        return f"it draws from `{state.label}` on the host; draw from clarrays.random, or pass the numbers in"
    return f"it changes `{state.label}`, which it also reads; keep that in a device array and write into it"
