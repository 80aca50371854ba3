"""The copies of containers, and the traced arrays and floats, that a function gets in place of its arguments."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.traced_number import is_per_call, value_of
from clarrays._core.trees import branches_of, is_sparse
from clarrays._transforms.captures.places import Attribute, Contents, Item, Length, Place, class_attribute, same_as


class StandIns:
    def __init__(self) -> None:
        self._real: dict[int, Any] = {}  # the caller's array or container for each, by the stand-in's `id`
        self._copies: dict[int, Any] = {}  # by the `id` of the caller's container
        self.has_numbers = False

    def note(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        """`pairs` has each part of what the function gets, with that part of what its caller passed."""
        for x, real in pairs:
            self.has_numbers |= is_per_call(x)
            if x is not real and (type(x) is CLArray or branches_of(x) is not None):
                self._real[id(x)] = real
                if type(x) is not CLArray and not is_sparse(x):
                    self._copies[id(real)] = x

    def __bool__(self) -> bool:
        return bool(self._real) or self.has_numbers

    def __contains__(self, x: Any) -> bool:
        return id(x) in self._real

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
