"""The parts of a call's arguments for which a trace has stand-ins: containers, arrays and floats."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.traced_number import NUMBER_TYPES, is_per_call, value_of
from clarrays._core.trees import branches_of, reachable_from
from clarrays._transforms.captures.places import ABSENT


class StandIns:
    """In a run on the real arguments, each stands for itself."""

    def __init__(self) -> None:
        self._parts: dict[int, Any] = {}
        self._kinds: set[type] = set()
        self.has_uploads = False

    def note(self, parts: Iterable[Any]) -> None:
        """`parts` has each container and leaf that the function gets."""
        for x in parts:
            if type(value_of(x)) in NUMBER_TYPES:
                self._kinds.add(float)
            elif type(x) is CLArray or (x is not None and branches_of(x) is not None):
                self._parts[id(x)] = x
                self._kinds.add(type(x))

    def __contains__(self, x: Any) -> bool:
        return id(x) in self._parts

    def may_be_upload(self, x: Any) -> bool:
        """Whether `x` may stand for a NumPy array."""
        return self.has_uploads and type(x) is CLArray and x in self and not x.flags.writeable

    def has_kind_of(self, x: Any) -> bool:
        return type(x) in self._kinds or self.may_be_number(x)

    def may_be_number(self, x: Any) -> bool:
        """Whether `x` may be a float argument, or computed from one. `ABSENT` may be any object."""
        return float in self._kinds and (x is ABSENT or type(value_of(x)) in NUMBER_TYPES)

    def may_include(self, x: Any) -> bool:
        return x in self or self.may_be_number(x) or (x is ABSENT and bool(self._kinds))

    def are_in(self, x: Any) -> bool:
        return any(is_per_call(part) or part in self for part in reachable_from(x))
