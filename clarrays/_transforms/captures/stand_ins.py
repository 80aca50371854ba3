"""The copies of containers, and the traced arrays and floats, that a function gets in place of its arguments."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.traced_number import NUMBER_TYPES, is_per_call, value_of
from clarrays._core.trees import branches_of, is_sparse, reachable_from
from clarrays._transforms.captures.places import (
    ABSENT,
    Attribute,
    Contents,
    Item,
    Length,
    Place,
    class_attribute,
    same_as,
)


class StandIns:
    """In a run on the real arguments, each stands for itself."""

    def __init__(self) -> None:
        self._real: dict[int, Any] = {}  # the caller's array or container for each, by the stand-in's `id`
        self._copies: dict[int, Any] = {}  # by the `id` of the caller's container
        self._kinds: set[type] = set()

    def note(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """`pairs` has each container and leaf that the function gets, with the one that its caller passed."""
        for x, real in pairs:
            if type(real) in NUMBER_TYPES:
                self._kinds.add(float)
            elif type(x) is CLArray or (x is not None and branches_of(x) is not None):
                self._real[id(x)] = real
                self._kinds.add(type(x))
                if x is not real and type(x) is not CLArray and not is_sparse(x):
                    self._copies[id(real)] = x

    def __contains__(self, x: Any) -> bool:
        return id(x) in self._real

    def has_kind_of(self, x: Any) -> bool:
        return type(x) in self._kinds or self.may_be_number(x)

    def may_be_number(self, x: Any) -> bool:
        """Whether `x` may be a float argument, or computed from one. `ABSENT` may be any object."""
        return float in self._kinds and (x is ABSENT or type(value_of(x)) in NUMBER_TYPES)

    def may_include(self, x: Any) -> bool:
        return x in self or self.may_be_number(x) or (x is ABSENT and bool(self._kinds))

    def take_out_of(self, places: Iterable[Place]) -> None:
        """A function may store an argument where it already lay. That changes nothing, until it stores a stand-in."""
        for place in places:
            if place.has_changed() and any(map(self._is_made_up, reachable_from(place.now))):
                place.restore()

    def _is_made_up(self, x: Any) -> bool:
        return is_per_call(x) or (x in self and self.real(x) is not x)

    def real(self, x: Any) -> Any:
        return self._real.get(id(x), value_of(x))

    def have_parted(self, kind: type[Place], owner: Any, key: Any) -> bool:
        """Whether `owner` is a container or its copy, and a change through one of the two has missed the other."""
        real = self.real(owner)
        if id(real) not in self._copies or kind not in (Attribute, Contents, Item, Length):
            return False
        if kind is Attribute and (key[:2] == "__" or isinstance(class_attribute(type(real), key), cached_property)):
            return False
        read: Any = kind.read
        copied, given = read(self._copies[id(real)] if owner is real else owner, key), read(real, key)
        if kind is Contents:
            return len(copied) != len(given) or not all(map(self._stands_for, copied, given))
        return not self._stands_for(copied, given)

    def _stands_for(self, x: Any, given: Any) -> bool:
        return x is given or self.real(x) is given or same_as(given)(self.real(x))
