"""Notices when something that a function took from outside its arguments has been replaced or changed."""

from __future__ import annotations

import dis
import weakref
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.traced_number import NUMBER_TYPES

_ABSENT = object()
Getter = Callable[[], Any]


class Variables:
    """The global and enclosing variables that a function names, and those of the functions beside it that it calls."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._held = [(get, _holder(get())) for get in _getters(function)]

    def forget_changed(self) -> None:
        """What the function itself assigns to, such as a counter, says nothing about its result."""
        self._held = [(get, held) for get, held in self._held if _is_same(get(), held())]

    def are_unchanged(self) -> bool:
        return all(_is_same(get(), held()) for get, held in self._held)


def _holder(value: Any) -> Getter:
    """A replaced array must not stay alive for the sake of this."""
    return weakref.ref(value) if isinstance(value, CLArray | np.ndarray) else lambda: value


def _is_same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and type(now) in {*NUMBER_TYPES, int, str} and now == then)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


@lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> frozenset[str]:
    inner = (_global_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL").union(*inner)


def _unwrapped(x: Any) -> Any:
    while isinstance(x, MethodType | partial) or "__wrapped__" in getattr(x, "__dict__", ()):
        x = x.__func__ if isinstance(x, MethodType) else x.func if isinstance(x, partial) else x.__wrapped__
    return x


def _getters(function: Callable[..., Any]) -> Iterator[Getter]:
    first = _unwrapped(function)
    waiting, seen = [first], set()
    while waiting:
        current = waiting.pop()
        if not isinstance(current, FunctionType) or current in seen or current.__globals__ is not first.__globals__:
            continue
        seen.add(current)
        getters: list[Getter] = [partial(_contents, cell) for cell in current.__closure__ or ()]
        getters += [partial(current.__globals__.get, name, _ABSENT) for name in _global_names(current.__code__)]
        for get in getters:
            if (value := get()) is not _ABSENT and not isinstance(value, ModuleType):
                waiting.append(_unwrapped(value) if callable(value) else None)
                yield get


class HostValues:
    """The NumPy arrays that a trace has taken in. Those that have since been freed cannot change."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        distinct = {id(x): x for x in arrays if x.ndim or x.flags.writeable}.values()
        # A view may be freed while the array that it shows lives on.
        self._held: list[tuple[Getter, bytes]] = [
            (weakref.ref(x) if x.base is None else partial(np.asarray, x), x.tobytes()) for x in distinct
        ]

    def are_unchanged(self) -> bool:
        self._held = [(get, values) for get, values in self._held if get() is not None]
        return all(get().tobytes() == values for get, values in self._held)
