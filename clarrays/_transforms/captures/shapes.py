"""Notices `x.shape = ...` on an array that a trace has taken from outside, where it is still the same object."""

from __future__ import annotations

import weakref

from clarrays._core.array import CLArray, Reshapes


class Shapes:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[weakref.ref[CLArray], tuple[int, ...]]] = {}
        self._checked_at = Reshapes.latest

    def note(self, x: CLArray) -> None:
        self._seen[id(x)] = weakref.ref(x), x.shape

    def have_changed(self) -> bool:
        """It looks at the arrays only if some array has been reshaped since it last did."""
        if (latest := Reshapes.latest) is not self._checked_at:
            if any((x := held()) is not None and x.shape != shape for held, shape in self._seen.values()):
                return True
            self._checked_at = latest
        return False
