"""What an attribute access, a subscript or a call reads, and its result where that is known without running it."""

from __future__ import annotations

import gc
import io
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache, partial
from operator import attrgetter
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from clarrays._transforms.jit.captures.libraries import is_opaque, only_wraps, package
from clarrays._transforms.jit.captures.outside import INERT, Outside, has_watched_attributes
from clarrays._transforms.jit.captures.places import (
    ABSENT,
    CONTAINERS,
    PLAIN,
    Attribute,
    Item,
    Length,
    Place,
    class_attribute,
    is_a,
    own_attributes,
)

_MEMOISED = type(lru_cache(len))
_SIZED = (*CONTAINERS, tuple, str, np.ndarray)
_ABOUT_SHAPE = frozenset(["shape", "ndim", "size", "dtype", "itemsize"])
_ONLY_LOOK = frozenset(map(id, [isinstance, issubclass, id, callable]))


class Value(NamedTuple):
    """Something on Python's stack. The places that it came from count as read only once it is used."""

    object: Any = ABSENT  # where it is known
    label: str = "..."
    sources: Sequence[Place | None] = ()


UNKNOWN = Value()


class Values:
    def __init__(self, outside: Outside) -> None:
        self.outside = outside

    def use(self, value: Value) -> Any:
        for place in value.sources:
            self.outside.read(place)
        return value.object

    def lose(self, *values: Value) -> Value:
        """Note that `values` go into an operation that is not followed, and return its result, which is unknown."""
        for value in values:
            self.outside.lose(self.use(value), value.label)
        return UNKNOWN

    def attribute(self, of: Value, name: str) -> Value:
        owner, label, outside = self.use(of), f"{of.label}.{name}", self.outside
        if owner is ABSENT:
            outside.read_anywhere(name)
        if type(owner) is str and name == "format":
            return Value(owner.format, label)
        if owner is ABSENT or type(owner) in INERT:
            return UNKNOWN
        if is_a(owner, np.ndarray):
            return Value(getattr(owner, name), label) if name in _ABOUT_SHAPE else self.lose(of)
        if type(owner) is list and name in ("append", "extend"):  # appending alone does not read the list
            outside.place(Length, owner, None, of.label)
            return UNKNOWN
        if name.startswith("read"):
            self._read_from(of)
        stored = Attribute.read(owner, name)
        holder = owner if owner in outside or name in own_attributes(owner) else type(owner)
        place = None
        if not has_watched_attributes(holder):
            if owner in outside:
                outside.add(stored, label)
        elif type(stored) in PLAIN or stored is Attribute.read(owner, name):  # else C code makes it anew each time
            place = outside.place(Attribute, holder, name, label)
        found = _as_python_gives_it(stored, owner, name)
        if found is ABSENT:  # other code decides what it is
            outside.read(place)
            return self.lose(of, Value(stored, label))
        return Value(found, label, [place])

    def item(self, of: Value, at: Value) -> Value:
        owner, key, outside = self.use(of), self.use(at), self.outside
        self.lose(at)
        if key is ABSENT or owner is ABSENT:
            return self.lose(of)
        label = f"{of.label}[{key!r}]" if type(key) in PLAIN else of.label
        if type(owner) in (np.ndarray, np.memmap):
            outside.read_elements(owner, key, of.label)
            is_element = type(key) is int and owner.ndim == 1 and -len(owner) <= key < len(owner)
            return Value(owner[key], label) if is_element else UNKNOWN
        if not _is_plain_item(owner, key):
            return self.lose(of)
        return Value(Item.read(owner, key), label, [outside.place(Item, owner, key, label)])

    def assign_attribute(self, of: Value, name: str) -> None:
        owner = self.use(of)
        if owner is not ABSENT and type(owner) not in INERT:
            self.outside.overwrite(Attribute, owner, name, f"{of.label}.{name}")

    def assign_item(self, of: Value, at: Value) -> None:
        owner, key = self.use(of), self.use(at)
        if _is_plain_item(owner, key):
            self.outside.overwrite(Item, owner, key, f"{of.label}[{key!r}]")
        else:
            self.lose(of, at)

    def length(self, of: Value) -> Value:
        """What `len` and a truth test read."""
        owner = self.use(of)
        if type(owner) not in _SIZED or (type(owner) is np.ndarray and owner.size <= 1):
            return self.lose(of)
        self.outside.read(self.outside.place(Length, owner, None, f"len({of.label})"))
        return Value(len(owner))

    def call(self, callee: Value, arguments: Sequence[Value]) -> Value:
        function, count = self.use(callee), len(arguments)
        given = list(map(self.use, arguments))
        if id(function) in _ONLY_LOOK or self._is_followed(function, callee.label):
            return UNKNOWN
        if only_wraps(function) and count and self._is_followed(given[0], arguments[0].label):
            self.lose(*arguments[1:])
            return Value(partial(given[0]), arguments[0].label)  # stands for the wrapper, which is yet to be made
        if function is attrgetter and count and all(type(name) is str for name in given):
            return Value(attrgetter(*given))
        if function is next and count:
            self._read_from(arguments[0])
        if function is len and count == 1:
            return self.length(arguments[0])
        if function is type and count == 1 and given[0] is not ABSENT:
            return Value(type(given[0]), f"type({arguments[0].label})")
        if function is vars and count == 1:
            return self.attribute(arguments[0], "__dict__")
        if (function is getattr or function is hasattr) and count >= 2:
            if type(given[1]) is not str:
                self.outside.read_all_attributes(given[0], arguments[0].label)
                return self.lose(*arguments)
            found = self.attribute(arguments[0], given[1])
            self.use(found)
            self.lose(*arguments[2:])
            return found if function is getattr else UNKNOWN
        is_built_in = type(function) is BuiltinMethodType
        if is_built_in and function.__name__ == "get" and is_a(function.__self__, dict) and count:
            self.lose(*arguments[1:])
            return self.item(Value(function.__self__, callee.label.removesuffix(".get")), arguments[0])
        if is_built_in and function.__name__ == "format":  # its fields may name attributes
            for value in arguments:
                self.outside.read_all_attributes(value.object, value.label)
        return self.lose(*arguments, callee._replace(label=callee.label.rpartition(".")[0] or callee.label))

    def _read_from(self, source: Value) -> None:
        """Writing to a file that is open already bears on no result, but reading from one does."""
        if is_a(source.object, io.IOBase) and source.object in self.outside:
            self.outside.used_iterator = self.outside.unrepeatable = f"it reads from the file `{source.label}`"

    def after_call(self, callee: Value) -> None:
        """Treat the results in a `functools.cache` as outside objects, because they outlive the trace."""
        for part in gc.get_referents(callee.object) if type(callee.object) is _MEMOISED else ():
            if type(part) is dict and part is not vars(callee.object):  # so that `cache_clear` is seen
                self.outside.read_items(part, f"the cache of {callee.label}")
            for result in part.values() if type(part) is dict else [part]:
                if not is_a(result, np.ndarray) and not callable(result):
                    self.outside.lose(self.outside.add(result, callee.label), f"{callee.label}()")

    def _is_followed(self, function: Any, label: str) -> bool:
        """Whether the call goes to Python code whose own reads will be seen."""
        kind = type(function)
        if kind is MethodType or kind is partial:
            return self._is_followed(function.__func__ if kind is MethodType else function.func, label)
        module = function.__globals__.get("__name__") if kind is FunctionType else kind.__module__
        if package(module) == "clarrays":  # its wrappers pass arguments on, or take them apart with `tree_map`
            return self._is_followed(own_attributes(function).get("__wrapped__"), label)
        if kind is FunctionType:
            return not is_opaque(module)
        if is_a(function, type):
            self.outside.lose(function, label)  # its attributes may be read through the new object
            return not issubclass(function, _SIZED) and self._is_followed(class_attribute(function, "__init__"), label)
        method = class_attribute(kind, "__call__")
        return type(method) is FunctionType and self._is_followed(method, label)


def _is_plain_item(owner: Any, key: Any) -> bool:
    """Whether a subscript names one item of a dict, list or tuple, with no user's code in between."""
    reader = class_attribute(type(owner), "__getitem__")
    if reader is dict.__getitem__ or reader is OrderedDict.__getitem__:
        return type(key) in PLAIN or (type(key) is tuple and PLAIN.issuperset(map(type, key)))
    return (reader is list.__getitem__ or reader is tuple.__getitem__) and is_a(key, (int, np.integer))


def _as_python_gives_it(stored: Any, owner: Any, name: str) -> Any:
    """An attribute's value, with a method bound. `ABSENT` if getting it would run Python code, as a property does."""
    if stored is ABSENT or type(type(owner).__getattribute__) is FunctionType:
        return ABSENT
    is_class = is_a(owner, type)
    bind = class_attribute(type(stored), "__get__")
    if bind is ABSENT or is_a(owner, ModuleType) or (not is_class and name in own_attributes(owner)):
        return stored
    if not is_class and stored is not class_attribute(type(owner), name):  # the content of a slot
        return stored
    is_own_wrapper = package(type(stored).__module__) == "clarrays" and "__wrapped__" in own_attributes(stored)
    if is_a(stored, property) or (type(bind) is FunctionType and not is_own_wrapper):
        return ABSENT
    try:
        return bind(stored, None, owner) if is_class else bind(stored, owner, type(owner))
    except Exception:  # the function is about to meet this error itself
        return ABSENT
