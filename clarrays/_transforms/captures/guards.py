"""The checks that each call makes before it reuses a trace."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from operator import is_
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._transforms.captures.kinds import PLAIN, is_a, is_inert, package_of
from clarrays._transforms.captures.places import ABSENT, Item, Place, Test


class Guard(NamedTuple):
    owner: Callable[[], Any]
    test: Test
    # The owner's positions among the arguments that are compared by value. A later call may pass equal objects there,
    # which are then tested too.
    positions: tuple[int, ...]
    label: str
    may_return: bool  # it expects a plain value, such as a flag, so it may pass again after failing


class Guards:
    """They pass while each of `places` holds what it did before the function ran."""

    def __init__(self, places: Iterable[Place], by_value: Sequence[Any]) -> None:
        self._guards: list[Guard] = []
        self._on_variables: list[Guard] = []
        variables = []
        # Test objects before plain values, so that a trace whose object has been replaced is noticed and dropped.
        for place in sorted(places, key=lambda place: type(place.first) in PLAIN):
            is_plain = type(place.first) in PLAIN
            positions = tuple(position for position, x in enumerate(by_value) if x is place.owner)
            guard = Guard(_holder(place.owner), place.test(), positions, place.label, is_plain)
            if type(place) is Item and type(place.owner) is dict and _holds_no_memory(place.first):
                variables.append(place)
                self._on_variables.append(guard)
            else:
                self._guards.append(guard)
        # Most are modules and their functions, which one pass at C's speed finds to be the very same objects.
        self._dicts, self._keys = [place.owner for place in variables], [place.key for place in variables]
        self._values = [place.first for place in variables]

    def first_broken(self, by_value: Sequence[Any]) -> Guard | None:
        has_dead = False
        for guard in self._guards:
            if guard.positions and not all(guard.test(by_value[position]) for position in guard.positions):
                return guard
            if (
                owner := guard.owner()
            ) is None:  # a freed object cannot change, and the place that held it has its own guard
                has_dead |= not guard.positions
            elif not guard.test(owner):
                return guard
        if has_dead:
            self._guards = [guard for guard in self._guards if guard.positions or guard.owner() is not None]
        if all(map(is_, map(dict.get, self._dicts, self._keys, repeat(ABSENT)), self._values)):
            return None
        return next((guard for guard in self._on_variables if not guard.test(guard.owner())), None)


def _holds_no_memory(x: Any) -> bool:
    """Whether it does no harm to keep `x` alive."""
    is_ufunc = package_of(x) == "clarrays" and hasattr(x, "nin")
    return type(x) is not CLArray and (is_inert(x) or is_a(x, ModuleType) or is_ufunc)


def _holder(owner: Any) -> Callable[[], Any]:
    is_view = is_a(owner, np.ndarray) and owner.base is not None  # it may be freed while its memory lives on
    return weakref.ref(owner) if type(owner).__weakrefoffset__ and not is_view else lambda: owner
