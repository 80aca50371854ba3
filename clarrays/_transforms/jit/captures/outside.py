"""The objects that existed before a trace began, and the places in them that the function read or wrote.

An object is *lost* when it goes where its uses cannot be seen, such as into C code. All of it is then watched.
"""

from __future__ import annotations

import copy
import gc
import io
import random
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from functools import partial
from operator import attrgetter
from types import BuiltinMethodType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.traced_number import TracedNumber
from clarrays._transforms.jit.captures.libraries import is_opaque, is_volatile, package
from clarrays._transforms.jit.captures.places import (
    ABSENT,
    CONTAINERS,
    GENERATORS,
    PLAIN,
    Attribute,
    Cell,
    Contents,
    Elements,
    Item,
    Length,
    Place,
    RandomState,
    Setting,
    class_attribute,
    is_a,
    own_attributes,
)
from clarrays._transforms.jit.captures.shapes import Shapes

# Nothing inside these needs watching.
INERT = PLAIN | {CLArray, TracedNumber, slice, range, type(...), np.ufunc}
# What may be replaced inside clarrays' own objects: wrappers, `custom_vjp` and sparse arrays.
_OWN_ATTRIBUTES = ("__wrapped__", "_rules", "_blocks", "_pattern")
_MOST_SUBSCRIPTS = 64  # of one NumPy array, beyond which it is watched whole
_MOST_KEYWORDS = 64
_VIEWS: tuple[type, ...] = type({}.keys()), type({}.values()), type({}.items())


class Outside:
    """The outside objects: the function, its arguments, classes, modules, and whatever was read from those."""

    def __init__(self) -> None:
        self.shapes = Shapes()
        self._objects: dict[int, Any] = {}
        self._places: dict[Any, Place] = {}
        self._cells: defaultdict[str, dict[int, Any]] = defaultdict(dict)  # by the name of their variable
        self._known_code: set[CodeType] = set()  # code whose cells are in `_cells`, or are made by the trace
        self._lost: dict[int, Any] = {}
        self._loose: list[tuple[Any, str]] = []  # lost objects that have attributes
        self._searched: Counter[str] = Counter()  # how many of those have been asked for each name
        self._fetched: set[str] = set()  # names that an `attrgetter` may read from whatever is lost after it
        self._subscripts: Counter[int] = Counter()
        # If set, the reason why no later call can reuse the trace, even though no place has changed.
        self.unrepeatable: str | None = None
        self.used_iterator: str | None = None
        # Libraries draw from these without being given them.
        shared = [(np.random.random.__self__, "np.random"), (random.random.__self__, "random")]  # type: ignore[attr-defined]
        self._shared_generators = [self._place(RandomState, self.add(x, name), None, name) for x, name in shared]

    def __contains__(self, x: Any) -> bool:
        return id(x) in self._objects or is_a(x, (type, ModuleType))

    def add(self, x: Any, label: str) -> Any:
        """Count `x` as outside, with the parts of it that cannot be replaced. Returns it."""
        if type(x) is CLArray:
            self.shapes.note(x)
        if type(x) in INERT or x is ABSENT or id(x) in self._objects:
            return x
        self._objects[id(x)] = x
        if is_volatile(x):
            self.unrepeatable = f"it calls `{label}`, whose answer may differ each time"
        for part in _fixed_parts(x):
            self.add(part, label)
        if type(x) is FunctionType and not is_opaque(x.__globals__.get("__name__")):
            self._known_code.add(x.__code__)
            self.read(self._place(Attribute, x, "__code__", label))  # a notebook's autoreload replaces it
            if x.__defaults__:
                self.read(self._place(Attribute, x, "__defaults__", f"{label}.__defaults__"))
            self.read_items(x.__kwdefaults__ or {}, f"{label}.__kwdefaults__")
            for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
                self._cells[name][id(cell)] = self._objects[id(cell)] = cell
        elif type(x) is partial:
            self.read(self._place(Contents, x.keywords, None, f"{label}.keywords"))
        elif type(x) is FunctionType or package(type(x).__module__) == "clarrays":
            for name in _OWN_ATTRIBUTES:
                if name in own_attributes(x):
                    self.read(self._place(Attribute, x, name, label))
        elif type(class_attribute(type(x), "__call__")) is FunctionType:
            self.read(self._place(Attribute, type(x), "__call__", label))
        return x

    # Places

    def _place(self, kind: type[Place], owner: Any, key: Any, label: str, name: Hashable = None) -> Place:
        identity = kind, id(owner), key if name is None else name
        if identity not in self._places:
            self._places[identity] = kind(owner, key, label)
        return self._places[identity]

    def place(self, kind: type[Place], owner: Any, key: Any, label: str) -> Place | None:
        """The `Place` for `key` in `owner`, or None if the function made `owner` itself."""
        return self._place(kind, owner, key, label) if owner in self else None

    def overwrite(self, kind: type[Place], owner: Any, key: Any, label: str) -> None:
        """Note that a place is about to be assigned to. If it has not been used yet, its old value does not matter."""
        if owner in self and (kind, id(owner), key) not in self._places:
            self._place(kind, owner, key, label).is_overwritten = True

    def global_variable(self, variables: dict[str, Any], name: str) -> Place:
        self._objects[id(variables)] = variables
        return self._place(Item, variables, name, name)

    def enclosing_variables(self, name: str, value: Any) -> list[Place]:
        """The cells of this name that hold `value`. There may be several, as Python does not say which a frame uses."""
        cells = (cell for cell in self._cells[name].values() if Cell.read(cell, None) is value)
        return [self._place(Cell, cell, None, name) for cell in cells]

    def knows(self, code: CodeType) -> bool:
        return code in self._known_code

    def enter(self, code: CodeType) -> None:
        """Note that a frame begins. A closure that was called implicitly, as by an operator, has to be searched for."""
        if code not in self._known_code and set(code.co_freevars) - {"__class__"}:
            for function in gc.get_referrers(code):
                if type(function) is FunctionType:
                    self.add(function, code.co_name)
        self._known_code.update(x for x in (code, *code.co_consts) if type(x) is CodeType)

    def read(self, place: Place | None) -> None:
        if place and not place.is_overwritten and not place.is_read:
            place.is_read = True
            if isinstance(place, Attribute | Item | Cell | Setting):
                self.add(place.first, place.label)

    def read_items(self, items: dict[Any, Any], label: str) -> None:
        """Watch what a dict holds now. Items that are added later do not matter."""
        for key in list(items):
            self.read(self._place(Item, items, key, label))

    def read_elements(self, array: np.ndarray, key: Any, label: str) -> None:
        if array in self and (Elements, id(array), ...) not in self._places:
            self._subscripts[id(array)] += 1
            key = ... if self._subscripts[id(array)] > _MOST_SUBSCRIPTS else key
            name = None if key is ... else self._subscripts[id(array)]
            self.read(self._place(Elements, array, copy.deepcopy(key), label, name))
            if array.dtype == object:
                for item in np.asarray(array).flat:
                    self.lose(self.add(item, label), label)

    def read_all_attributes(self, x: Any, label: str) -> None:
        if x in self and not is_a(x, ModuleType):
            slots = (n for base in type(x).__mro__ for n, v in vars(base).items() if type(v) is MemberDescriptorType)
            for name in [*own_attributes(x), *slots]:
                self._read_and_lose(self._place(Attribute, x, name, f"{label}.{name}"))

    def _read_and_lose(self, place: Place) -> None:
        self.read(place)
        self.lose(place.now, place.label)

    # What cannot be followed

    def lose(self, x: Any, label: str) -> None:
        """Watch all of `x`, because it goes where its uses cannot be seen, such as into C code."""
        waiting = [x]
        while waiting:
            x = waiting.pop()
            if type(x) in INERT or id(x) in self._lost:
                continue
            if x in self or is_a(x, tuple):
                self._lost[id(x)] = x
            waiting += _fixed_parts(x)
            if type(x) is attrgetter:
                self._fetched.update(".".join(x.__reduce__()[1]).split("."))
            elif x in self:
                waiting += self._read_whole(x, label)
            elif type(x) is dict and len(x) <= _MOST_KEYWORDS:  # `**keywords` fills a dict where we cannot see it
                waiting += [value for value in x.values() if value in self]
        for name in list(self._fetched):
            self.read_anywhere(name)

    def _read_whole(self, x: Any, label: str) -> Iterable[Any]:
        """Watch all of an outside object, and return what it holds."""
        if is_a(x, np.ndarray):
            self.read_elements(x, ..., label)
            if _is_library_record(x):
                self.read_all_attributes(x, label)
        elif is_a(x, random.SystemRandom):
            self.unrepeatable = f"it draws from `{label}`"
        elif is_a(x, GENERATORS):
            self.read(self._place(RandomState, x, None, label))
        elif type(x) is ContextVar:
            self._read_and_lose(self._place(Setting, x, None, label))
        elif _is_built_in_iterator(x):
            self.used_iterator = self.unrepeatable = f"it advances the iterator `{label}`"
        elif _is_library_record(x):
            self.read_all_attributes(x, label)
        else:
            owners = x.__mro__ if is_a(x, type) else (x, *type(x).__mro__)
            self._loose += [(owner, label) for owner in owners if has_watched_attributes(owner)]
            if is_a(x, CONTAINERS):
                self.read(contents := self._place(Contents, x, None, label))
                return [self.add(item, label) for item in contents.first if type(item) not in PLAIN]
        return ()

    def read_anywhere(self, name: str) -> None:
        """Watch the attribute `name` of every lost object, because it is being read from an unknown one."""
        start, self._searched[name] = self._searched[name], len(self._loose)
        for owner, label in self._loose[start:]:
            if Attribute.read(owner, name) is not ABSENT:
                self._read_and_lose(self._place(Attribute, owner, name, f"{label}.{name}"))

    # Once the function has returned

    def take_in(self, arrays: Iterable[np.ndarray]) -> None:
        """Watch the NumPy arrays that were uploaded, if they were reached in some way that was not seen."""
        for x in arrays:
            if not self._subscripts[id(x)] and not self._subscripts[id(x.base)]:
                self.read_elements(self.add(x, ""), ..., f"a NumPy array of shape {x.shape}")

    def changed_places(self) -> list[Place]:
        return [place for place in self._places.values() if place.has_changed()]

    def state_among(self, changed: Iterable[Place]) -> Place | None:
        """A place that the function both changed and used, so that its next call would differ.

        A counter or a log that is only ever added to does not count.
        """
        read = {(type(place), id(place.owner)) for place in self._places.values() if place.is_read}
        for place in changed:
            overlapping = {Item: (Contents, Length), Length: (Contents, Item)}.get(type(place), ())
            is_used = place.is_read or any((kind, id(place.owner)) in read for kind in overlapping)
            if is_used or place in self._shared_generators:
                return place
        return None

    def expected(self) -> Iterator[tuple[Place, Any]]:
        """Each place with the value that a later call must find there."""
        for place in self._places.values():
            if place.is_read:
                yield place, place.first
            elif place.is_overwritten and type(place.now) in PLAIN:  # so that the function gets to set it again
                yield place, place.now

    def arrays_left_in(self, changed: Iterable[Place]) -> list[CLArray]:
        """The device arrays that the function stored in these places, however deep."""
        waiting = [list(place.owner) if type(place) is Length else place.now for place in changed]
        found, seen = [], {}
        while waiting:
            x = waiting.pop()
            if id(x) not in seen and x not in self:
                seen[id(x)] = x
                if type(x) is CLArray:
                    found.append(x)
                elif type(x) not in INERT and type(x) is not FunctionType:
                    waiting += gc.get_referents(x)
        return found


def has_watched_attributes(x: Any) -> bool:
    """Whether the attributes of `x` need watching. Libraries' own modules and classes are assumed not to change."""
    if is_a(x, (type, ModuleType)):
        return not is_opaque(x.__module__ if is_a(x, type) else own_attributes(x).get("__name__"))
    return bool(type(x).__dictoffset__ or hasattr(type(x), "__slots__") or own_attributes(x))


def _is_library_record(x: Any) -> bool:
    """Whether its methods, which are not followed, read attributes that a user may change."""
    module = f"{type(x).__module__}."
    return module.startswith(("scipy.", "numpy.ma.", "numpy.polynomial.")) or is_a(x, (np.poly1d, threading.Event))


def _is_built_in_iterator(x: Any) -> bool:
    advance = getattr(type(x), "__next__", None)
    return advance is not None and type(advance) is not FunctionType and not is_a(x, io.IOBase)


def _fixed_parts(x: Any) -> Iterable[Any]:
    kind = type(x)
    if issubclass(kind, tuple | frozenset):
        return x
    if issubclass(kind, partial):
        return x.func, *x.args, *x.keywords.values()
    if kind is FunctionType:
        return *(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()
    if kind is MethodType:
        return x.__func__, x.__self__
    if kind in (staticmethod, classmethod, property):
        return [x.fget if kind is property else x.__func__]
    if issubclass(kind, weakref.ref):
        return [weakref.ref.__call__(x)]
    if issubclass(kind, _VIEWS):
        return gc.get_referents(x)
    return [x.__self__] if issubclass(kind, BuiltinMethodType) or kind is type(().__len__) else ()
