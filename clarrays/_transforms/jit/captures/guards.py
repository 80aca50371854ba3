"""The checks that each call makes before it reuses a trace."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from clarrays._transforms.jit.captures.places import PLAIN, Place, Test, is_a


class Guard(NamedTuple):
    owner: Callable[[], Any]
    test: Test
    # The owner's position among the arguments that are compared by value, or -1. A later call may pass an equal object
    # there, which is then tested instead.
    position: int
    label: str
    may_return: bool  # it expects a plain value, such as a flag, so it may pass again after failing


class Guards:
    """The guards of one trace. `expected` has each place with the value that the trace needs there."""

    def __init__(self, expected: Iterable[tuple[Place, Any]], by_value: Sequence[Any]) -> None:
        positions = {id(x): position for position, x in enumerate(by_value)}
        self._guards = [
            Guard(
                _holder(place.owner),
                place.test_for(value),
                positions.get(id(place.owner), -1),
                place.label,
                type(value) in PLAIN,
            )
            for place, value in expected
        ]
        # Test objects before plain values, so that a trace whose object has been replaced is noticed and dropped.
        self._guards.sort(key=lambda guard: guard.may_return)

    def first_broken(self, by_value: Sequence[Any]) -> Guard | None:
        has_dead = False
        for guard in self._guards:
            owner = guard.owner() if guard.position < 0 else by_value[guard.position]
            if owner is None:  # a freed object cannot change, and the place that held it has its own guard
                has_dead = True
            elif not guard.test(owner):
                return guard
        if has_dead:
            self._guards = [guard for guard in self._guards if guard.owner() is not None]
        return None


def _holder(owner: Any) -> Callable[[], Any]:
    is_view = is_a(owner, np.ndarray) and owner.base is not None  # it may be freed while its memory lives on
    return weakref.ref(owner) if type(owner).__weakrefoffset__ and not is_view else lambda: owner
