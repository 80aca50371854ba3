"""Notices when something that a function took from outside its arguments has been replaced or changed."""

from __future__ import annotations

import dis
import sysconfig
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.traced_number import NUMBER_TYPES

# Every call pays for looking at these, so longer containers and larger NumPy arrays are only known by identity.
_MOST_ITEMS, _MOST_BYTES = 1024, 2**20
_PLAIN = frozenset([*NUMBER_TYPES, int, bool, str, bytes])
_LIBRARIES = tuple({*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), str(Path(__file__).parent.parent)})
_INSTALLED = frozenset(["site-packages", "dist-packages"])  # wherever else libraries are, such as a user's own folder
# Those of wrappers, of callable objects, of `custom_vjp` and of sparse arrays, which no user's code names.
_ALWAYS_FOLLOWED = frozenset(["__wrapped__", "__call__", "_rules", "_blocks"])
_ABSENT = object()
Getter = Callable[[], Any]


class Variables:
    """What a function can reach by name: its variables, and through them items, attributes and other functions."""

    def __init__(self, function: Callable[..., Any], arguments: Iterable[Any]) -> None:
        self._held: list[tuple[Getter, Getter]] = []
        self._names = set(_ALWAYS_FOLLOWED)
        self._home = getattr(_innermost(function), "__globals__", None)
        waiting, seen = [function, *arguments], {}
        owners: list[tuple[Any, set[str]]] = []
        while waiting:
            x = waiting.pop()
            if type(x) not in _PLAIN and not isinstance(x, CLArray) and id(x) not in seen:
                seen[id(x)] = x
                waiting += [*_fixed_parts(x), *map(self._watch, self._places_in(x))]
                owners += [(x, set())] * self._has_attributes(x)
            # Attributes come last, once every function that might name one has been read.
            for owner, done in [] if waiting else owners:
                names = (self._names - done).intersection(_attribute_names(owner))
                done |= names
                waiting += [self._watch(partial(_attribute, _holder(owner), name)) for name in names]

    def _watch(self, get: Getter) -> Any:
        self._held.append((get, _holder(value := get())))
        return value

    def _is_users(self, x: Any, path: str) -> bool:
        return x is self._home or not (path.startswith(_LIBRARIES) or _INSTALLED.intersection(Path(path).parts))

    def _has_attributes(self, x: Any) -> bool:
        if isinstance(x, ModuleType):
            return self._is_users(vars(x), getattr(x, "__file__", None) or _LIBRARIES[0])
        return hasattr(x, "__dict__") and type(x).__module__ != "clarrays.random"

    def _places_in(self, x: Any) -> Iterator[Getter]:
        if isinstance(x, FunctionType) and self._is_users(x.__globals__, x.__code__.co_filename):
            variables, attributes = _names_in(x.__code__)
            self._names |= attributes
            yield from (partial(_contents, cell) for cell in x.__closure__ or ())
            yield from (partial(x.__globals__.get, name, _ABSENT) for name in variables if name in x.__globals__)
        elif isinstance(x, list | dict) and len(x) <= _MOST_ITEMS:
            yield x.__len__
            yield from (partial(_item, x, key) for key in (range(len(x)) if isinstance(x, list) else list(x)))
        elif isinstance(x, np.ndarray) and x.nbytes <= _MOST_BYTES:
            yield partial(_bytes_of, weakref.ref(x))

    def forget_changed(self) -> None:
        """What the function itself changes, such as a counter, says nothing about its result."""
        self._held = [(get, held) for get, held in self._held if _is_same(get(), held())]

    def are_unchanged(self) -> bool:
        return all(_is_same(get(), held()) for get, held in self._held)


def _holder(value: Any) -> Getter:
    """Nothing must stay alive for the sake of this, if that can be helped."""
    return weakref.ref(value) if type(value).__weakrefoffset__ else lambda: value


def _is_same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and type(now) in _PLAIN and now == then)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _item(container: Any, key: Any) -> Any:
    return (
        container.get(key, _ABSENT)
        if isinstance(container, dict)
        else container[key]
        if key < len(container)
        else _ABSENT
    )


def _bytes_of(array: Getter) -> bytes | None:
    return None if (x := array()) is None else np.asarray(x).tobytes()


def _namespaces(owner: Any) -> list[Any]:
    classes = owner.__mro__ if isinstance(owner, type) else type(owner).__mro__
    return [getattr(owner, "__dict__", {}), *map(vars, classes[:-1])]


def _attribute_names(owner: Any) -> set[str]:
    return {name for namespace in _namespaces(owner) for name in namespace}


def _attribute(held: Getter, name: str) -> Any:
    """As it is stored, so that no property runs."""
    owner = held()
    own = getattr(owner, "__dict__", {})
    return own[name] if name in own else next((each[name] for each in _namespaces(owner) if name in each), _ABSENT)


def _fixed_parts(x: Any) -> list[Any]:
    if isinstance(x, tuple):
        return list(x[:_MOST_ITEMS])
    if isinstance(x, partial):
        return [x.func, *x.args, *x.keywords.values()]
    if isinstance(x, FunctionType):
        return list(x.__defaults__ or ())
    return [x.__func__, x.__self__] if isinstance(x, MethodType) else [x.fget] if isinstance(x, property) else []


def _innermost(x: Any) -> Any:
    while "__wrapped__" in getattr(x, "__dict__", ()) or isinstance(x, MethodType | partial):
        x = getattr(x, "__wrapped__", None) or (x.__func__ if isinstance(x, MethodType) else x.func)
    return x


@lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The global variables and the attributes that some code reads, with the functions inside it."""
    steps = list(dis.get_instructions(code))
    variables = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    attributes = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")}
    for inner in (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        variables, attributes = variables | inner[0], attributes | inner[1]
    return frozenset(variables), frozenset(attributes)


class HostValues:
    """The NumPy arrays that a trace has taken in, of any size. Those that have since been freed cannot change."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        # A view may be freed while the array that it shows lives on.
        self._held: list[tuple[Getter, bytes]] = [
            (weakref.ref(x) if x.base is None else partial(np.asarray, x), x.tobytes())
            for x in {id(x): x for x in arrays}.values()
        ]

    def are_unchanged(self) -> bool:
        self._held = [(get, values) for get, values in self._held if get() is not None]
        return all(_bytes_of(get) == values for get, values in self._held)
