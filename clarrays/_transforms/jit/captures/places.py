"""The kinds of place that Python keeps a value in, and how to read each without running a user's code."""

from __future__ import annotations

import array
import pickle
import random
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from operator import call, is_
from types import FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType
from typing import Any

import numpy as np

from clarrays._core.dtypes import kind_of
from clarrays._core.traced_number import NUMBER_TYPES
from clarrays._transforms.jit.captures.libraries import is_opaque

ABSENT: Any = object()  # what a place holds when it is empty

_EXACT = frozenset([type(None), bool, int, str, bytes, *(np.dtype(code).type for code in "?bhilqBHILQ")])
PLAIN = _EXACT | NUMBER_TYPES  # values that have no parts and never change
MAPPINGS = (dict, MappingProxyType)
CONTAINERS = (*MAPPINGS, list, set, deque, bytearray, array.array)
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence, random.Random)

_PLAIN_LOOK_UP: Any = object.__getattribute__

Test = Callable[[Any], bool]


def is_a(x: Any, kinds: type | tuple[type, ...]) -> bool:
    """Like `isinstance`, but it ignores `__class__`, which could run a user's code."""
    return issubclass(type(x), kinds)


def same_as(then: Any) -> Test:
    """A test of whether a value is still `then`. It holds only a weak reference to `then` where it can."""
    kind = type(then)
    if kind in _EXACT:
        return lambda now: now is then or (type(now) is kind and now == then)
    if kind in NUMBER_TYPES:  # `==` would confuse 0.0 with -0.0, and NaN with a change
        return lambda now: now is then or (type(now) is kind and repr(now) == repr(then))
    if kind is tuple:
        return _same_items(then)
    # A user's `==` may overlook a field, take 2 for 2.0, or fail on arrays.
    if getattr(class_attribute(kind, "__dataclass_params__"), "frozen", False):
        is_it, has_its_fields = _same_object(then), _same_items(_fields(then))
        return lambda now: is_it(now) or (type(now) is kind and has_its_fields(_fields(now)))
    if kind.__hash__ not in (None, object.__hash__) and not issubclass(kind, tuple) and is_opaque(kind.__module__):
        return lambda now: now is then or (type(now) is kind and bool(now == then))
    return _same_object(then)


def _fields(record: Any) -> tuple[Any, ...]:
    names = {**class_attribute(type(record), "__dataclass_fields__"), **own_attributes(record)}
    return tuple(Attribute.read(record, name) for name in names)


def _same_object(then: Any) -> Test:
    if type(then).__weakrefoffset__:
        held = weakref.ref(then)
        return lambda now: now is held() and now is not None
    return lambda now: now is then


def _same_items(then: tuple[Any, ...]) -> Test:
    count = len(then)
    if PLAIN.issuperset(map(type, then)):  # there may be many, and usually they are the very same objects
        return lambda now: (
            type(now) is tuple
            and len(now) == count
            and (all(map(is_, now, then)) or all(map(call, map(same_as, then), now)))
        )
    tests = list(map(same_as, then))
    return lambda now: type(now) is tuple and len(now) == count and all(map(call, tests, now))


def own_attributes(owner: Any) -> Any:
    """An object's `__dict__`, or an empty one."""
    look_up: Any = type(owner).__getattribute__
    try:
        return (_PLAIN_LOOK_UP if type(look_up) is FunctionType else look_up)(owner, "__dict__")
    except AttributeError:
        return {}


def class_attribute(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return ABSENT


class Place:
    """The place `key` in `owner`, which messages call `label`. `first` is what it held before the function ran."""

    def __init__(self, owner: Any, key: Any, label: str) -> None:
        self.owner, self.key, self.label = owner, key, label
        self.first = self.read(owner, key)
        self.is_read = False  # the function may have used `first`
        self.is_overwritten = False  # the function assigned to it before reading it

    @staticmethod
    def read(owner: Any, key: Any) -> Any:
        raise NotImplementedError

    def write(self, value: Any) -> None:
        raise NotImplementedError

    @property
    def now(self) -> Any:
        return self.read(self.owner, self.key)

    def test_for(self, value: Any) -> Test:
        """A function that takes the owner, and tells whether this place in it holds `value`."""
        read, key, is_same = self.read, self.key, same_as(value)
        return lambda owner: is_same(read(owner, key))

    def has_changed(self) -> bool:
        return not self.test_for(self.first)(self.owner)


class Attribute(Place):
    """An attribute as it is stored in the object or its class: a property is not run, and a method is not bound."""

    @staticmethod
    def read(owner: Any, name: str) -> Any:
        if is_a(owner, type):
            return class_attribute(owner, name)
        found = own_attributes(owner).get(name, ABSENT)
        if found is ABSENT:
            found = class_attribute(type(owner), name)
            if type(found) in (MemberDescriptorType, GetSetDescriptorType):  # a slot
                try:
                    return found.__get__(owner)
                except Exception:  # it is empty, or the function is about to meet this error itself
                    return ABSENT
        return found

    def write(self, value: Any) -> None:
        base: Any = type if is_a(self.owner, type) else object
        with suppress(AttributeError):
            base.__delattr__(self.owner, self.key)
        if self.now is not value and value is not ABSENT:  # else it came from the class
            base.__setattr__(self.owner, self.key, value)


class Item(Place):
    """An item of a dict or a list. A global variable is an item of its module's dict."""

    @staticmethod
    def read(owner: Any, key: Any) -> Any:
        if is_a(owner, dict):
            return dict.get(owner, key, ABSENT)
        return owner[key] if -len(owner) <= key < len(owner) else ABSENT

    def write(self, value: Any) -> None:
        if value is not ABSENT:
            self.owner[self.key] = value
        elif is_a(self.owner, dict):
            self.owner.pop(self.key, None)


class Cell(Place):
    """A variable of an enclosing function."""

    @staticmethod
    def read(owner: Any, key: None) -> Any:
        try:
            return owner.cell_contents
        except ValueError:
            return ABSENT

    def write(self, value: Any) -> None:
        if value is ABSENT:
            del self.owner.cell_contents
        else:
            self.owner.cell_contents = value


class Setting(Place):
    """The value of a `ContextVar`."""

    @staticmethod
    def read(owner: Any, key: None) -> Any:
        return owner.get(ABSENT)

    def write(self, value: Any) -> None:
        """A trace runs in a context of its own, so there is nothing to undo."""


class Length(Place):
    @staticmethod
    def read(owner: Any, key: None) -> int:
        return len(owner)

    def write(self, value: int) -> None:
        if is_a(self.owner, list):  # any other change is undone by the place that saw it
            del self.owner[value:]


class Contents(Place):
    """Every item of a container, or every key and then every value."""

    @staticmethod
    def read(owner: Any, key: None) -> tuple[Any, ...]:
        return tuple(chain(owner.keys(), owner.values()) if is_a(owner, MAPPINGS) else owner)

    def write(self, value: tuple[Any, ...]) -> None:
        owner, half = self.owner, len(value) // 2
        if is_a(owner, array.array):
            owner[:] = array.array(owner.typecode, value)
        elif not is_a(owner, MappingProxyType):
            owner.clear()
            items = dict(zip(value[:half], value[half:], strict=True)) if is_a(owner, dict) else value
            (owner.update if is_a(owner, (dict, set)) else owner.extend)(items)


class Elements(Place):
    """The elements of a NumPy array that the subscript `key` selects."""

    @staticmethod
    def read(owner: Any, key: Any) -> tuple[Any, ...]:
        part = _selected(owner, key)
        return part.shape, part.dtype, part.tobytes()

    def write(self, value: tuple[Any, ...]) -> None:
        shape, dtype, content = value
        np.asarray(self.owner)[self.key] = np.frombuffer(content, dtype).reshape(shape)

    def test_for(self, value: tuple[Any, ...]) -> Test:
        key, (shape, dtype, content) = self.key, value

        def test(owner: Any) -> bool:
            part = _selected(owner, key)
            if part.shape != shape or part.dtype != dtype:
                return False
            # `startswith` compares memory without copying it first.
            return bool(
                content.startswith(part if part.flags.c_contiguous and kind_of(dtype) in "biufc" else part.tobytes())
            )

        return test


def _selected(owner: Any, key: Any) -> np.ndarray:
    try:
        return np.asarray(np.asarray(owner)[key])
    except (IndexError, TypeError, ValueError):  # the function meets the same error
        return np.empty(0)


class RandomState(Place):
    """The state of one of NumPy's or Python's random generators."""

    @staticmethod
    def read(owner: Any, key: None) -> bytes:
        if is_a(owner, random.Random):
            return pickle.dumps(owner.getstate())
        if is_a(owner, np.random.RandomState):
            return pickle.dumps(owner.get_state(legacy=False))
        bits = getattr(owner, "bit_generator", owner)
        return pickle.dumps((bits.state, getattr(getattr(bits, "seed_seq", None), "n_children_spawned", 0)))

    def write(self, value: bytes) -> None:
        owner, state = self.owner, pickle.loads(value)
        if is_a(owner, random.Random):
            owner.setstate(state)
        elif is_a(owner, np.random.RandomState):
            owner.set_state(state)
        elif not is_a(owner, np.random.SeedSequence):
            getattr(owner, "bit_generator", owner).state = state[0]
