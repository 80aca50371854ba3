"""Notices `x.shape = ...` and `x.flags.writeable = ...` on an array that a trace has taken from outside."""

from __future__ import annotations

import weakref

from clarrays._core.array import CLArray, Reshapes
from clarrays._core.views import layout_of


class Shapes:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[weakref.ref[CLArray], object]] = {}
        self._checked_at = Reshapes.latest

    def __contains__(self, x: CLArray) -> bool:
        return id(x) in self._seen

    def note(self, x: CLArray) -> None:
        self._seen[id(x)] = weakref.ref(x), _settings(x)

    def have_changed(self) -> bool:
        """It looks at the arrays only if some array has been reshaped since it last did."""
        if (latest := Reshapes.latest) is not self._checked_at:
            if any((x := held()) is not None and _settings(x) != then for held, then in self._seen.values()):
                return True
            self._checked_at = latest
        return False


def _settings(x: CLArray) -> object:
    return x.shape, layout_of(x).writeable
