"""What an attribute access, a subscript or a call touches, and its result where that is known without running it."""

from __future__ import annotations

import abc
import io
import logging
import operator
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.traced_number import TracedNumber
from clarrays._transforms.captures.kinds import (
    CONTAINERS,
    PLAIN,
    UNSAFE_ATTRIBUTES,
    WRITING_METHODS,
    is_a,
    is_inert,
    is_output,
    is_python_class,
    is_safe,
    package_of,
)
from clarrays._transforms.captures.outside import Outside
from clarrays._transforms.captures.places import (
    ABSENT,
    Attribute,
    Bases,
    Contents,
    Item,
    Length,
    Members,
    Names,
    Registrations,
    attributes_of,
    class_attribute,
    own_attributes,
)

_SIZED = (*CONTAINERS, tuple, str, np.ndarray)
_ABOUT_SHAPE = frozenset(["shape", "ndim", "size", "dtype", "itemsize"])
_OF_NUMPY = ("base", "flags", "metadata")  # these are unsafe only in its arrays and dtypes
_ADDING = frozenset(["append", "appendleft", "extend", "add", "update"])  # these alone do not read a container
_STANDARD_SETTERS = [vars(kind).get("__setattr__") for kind in (object, type, ModuleType, SimpleNamespace)]
_WRAPPERS = frozenset(["checkpoint", "grad", "hessian", "jacfwd", "jacrev", "jit", "value_and_grad", "vmap"])
_ABOUT_IDENTITY = frozenset(map(id, [id, operator.is_, operator.is_not]))
# The special attributes in which a float's stand-in differs from Python's floats or NumPy's.
_OF_TRACED_NUMBERS = {x for kind in (float, np.float64) for x in {*dir(TracedNumber)} ^ {*dir(kind)} if x[0] == "_"}
_DOTTED_FIELD = re.compile(r"\{[^{}:]*\.")  # in a format string, as in "{0.rate}"
_SET_ATTRIBUTE = object.__setattr__  # which a frozen dataclass's `__init__` calls


class Value(NamedTuple):
    """Something on Python's stack."""

    object: Any = ABSENT  # where it is known
    label: str = "(...)"


UNKNOWN = Value()
UPDATED = Value(label="(updated)")  # what `-=` and its like give, which for an array is the one that was there
LOG = Value(label="(log)")  # a method that only adds to a container or a file from outside


class Values:
    def __init__(self, outside: Outside) -> None:
        self.outside = outside

    def lose_track_of(self, *values: Value) -> Value:
        """Note that `values` go into an operation that is not followed, and return its result, which is unknown."""
        for value in values:
            if id(value.object) in _ABOUT_IDENTITY:  # as in `map(id, weights)`
                self.outside.ask_for_identity()
            if value.object is type:
                self.outside.ask_for_type(ABSENT)
            if value.object is abc._abc_instancecheck or value.object is abc._abc_subclasscheck:  # type: ignore[attr-defined]
                self.outside.read(Registrations, abc, None, "the classes registered with an abstract one")
            if value is not UNKNOWN:
                self.outside.lose_track_of(*value)
        return UNKNOWN

    def start(self, function: Callable[..., Any], given: Iterable[Any]) -> None:
        """Note the call that is about to be observed. `given` are the outside objects among its arguments."""
        name, add = getattr(function, "__name__", "the function"), self.outside.add
        arguments = [Value(add(x, "an argument"), "an argument") for x in given]
        self.call(Value(add(function, name), name), [UNKNOWN, UNKNOWN, *arguments])  # their positions are not known

    def attribute(self, of: Value, name: str) -> Value:
        owner, label, outside = of.object, f"{of.label}.{name}", self.outside
        if type(owner) is MethodType and class_attribute(MethodType, name) is ABSENT:
            return self.attribute(Value(owner.__func__, of.label), name)
        if type(owner) is str and (name == "join" or (name == "format" and not _DOTTED_FIELD.search(owner))):
            return Value(label=label)
        outside.may_use_numpy |= name == "type"  # as in `x.dtype.type(1) / 0`
        if name in WRITING_METHODS and is_a(owner, CONTAINERS):
            outside.change(owner, of.label)
        if owner is ABSENT:
            outside.read_anywhere(name)
        elif is_a(owner, ModuleType) and name in vars(owner):
            outside.read(Item, outside.add(vars(owner), of.label), name, label)
            return Value(vars(owner)[name], label)
        elif is_a(owner, ModuleType) and "__getattr__" in vars(owner):
            self.lose_track_of(self.attribute(of, "__getattr__"))
        elif is_a(owner, ModuleType):
            outside.watch(Item, outside.add(vars(owner), of.label), "__getattr__", label)
        elif type(owner) in CONTAINERS and name in _ADDING:
            outside.watch(Contents, owner, None, of.label)
            return LOG if owner in outside else UNKNOWN
        stored = ABSENT if owner is ABSENT else Attribute.read(owner, name)
        if owner is object and stored is _SET_ATTRIBUTE:
            return Value(outside.add(stored, label), label)
        if name == "__array_namespace__":  # compiled code returns these
            self.lose_track_of(*(Value(outside.add(sys.modules[x], x), x) for x in ("numpy", "clarrays")))
        may_be_an_array = owner is ABSENT and name == "base" and outside.has_numpy_arrays
        may_be_numpys = may_be_an_array or is_a(owner, (np.ndarray, np.dtype))
        is_harmless = name in _OF_NUMPY and not may_be_numpys
        is_computed = name == "__annotations__" and is_a(owner, type)  # since Python 3.14
        if (name in UNSAFE_ATTRIBUTES or is_computed) and _is_built_in(owner, name) and not is_harmless:
            outside.give_up(f"uses `{label}`, which cannot be watched")
        if is_inert(owner):
            return UNKNOWN
        if (is_a(owner, np.ndarray) and name not in _ABOUT_SHAPE) or (
            is_a(owner, type) and _is_of_metaclass(owner, name)
        ):
            self.lose_track_of(of)
            return self.attribute(UNKNOWN, name)
        if owner in outside and not is_safe(owner):
            outside.meet_unknown(owner, of.label, name)
            if is_a(owner, io.IOBase) and name not in ("buffer", "raw"):  # losing it would count as reading from it
                return LOG if name == "write" else UNKNOWN
        is_shared = owner not in outside and name not in own_attributes(owner)  # a new object's class is not new
        if not is_shared or stored is class_attribute(type(owner), name):
            outside.read(Attribute, type(owner) if is_shared else owner, name, label)
        if owner in outside and is_python_class(type(owner)):
            # A property that is added there would come first. And an equal instance may take this one's place.
            outside.watch(Attribute, type(owner), name, label)
            outside.watch(Attribute, type(owner), "__getattribute__", label)
            outside.watch(Attribute, owner, "__class__", label)
        found = _as_python_gives_it(stored, owner, name)
        if found is ABSENT:
            self.lose_track_of(of, Value(stored, label))
            if stored is ABSENT:  # it may pass the question on to another object, as `super()` does
                outside.read_anywhere(name)
        return Value(found, label)

    def assign_attribute(self, of: Value, name: str, value: Value) -> Value:
        owner, label = of.object, f"{of.label}.{name}"
        if owner is ABSENT:
            self.outside.read_anywhere(name)
        elif not is_inert(owner):
            if value is not UPDATED:
                self.outside.change(owner, label)
            self.outside.assign(Attribute, owner, name, label)
            if is_a(owner, type):  # the value may be one that it had from a base, or an instance from its class
                self.outside.watch(Members, owner, None, label)
            elif not is_a(owner, ModuleType):
                self.outside.watch(Names, owner, None, label)
                if owner in self.outside:
                    self.outside.watch(Attribute, type(owner), "__setattr__", label)
            setter = class_attribute(type(owner), name)
            has_setter = hasattr(type(setter), "__set__") and setter is Attribute.read(owner, name)
            if has_setter and value is not UPDATED and owner in self.outside and package_of(owner) == "clarrays":
                self.outside.give_up(f"replaces `{label}`; write into it with `[...] =`")  # its setter is not followed
            if has_setter or class_attribute(type(owner), "__setattr__") not in _STANDARD_SETTERS or not is_safe(owner):
                self.lose_track_of(of, Value(self.outside.add(setter, label), label))
        return self.lose_track_of(value)

    def item(self, of: Value, at: Value) -> Value:
        owner, key, outside = of.object, at.object, self.outside
        label = f"{of.label}[{key!r}]" if type(key) in PLAIN else of.label
        outside.look_up(key)
        if _is_plain_item(owner, key):
            outside.read(Item, owner, key, label)
            found = Item.read(owner, key)
            return self.lose_track_of(of) if found is ABSENT and type(owner) is not dict else Value(found, label)
        if type(owner) is np.ndarray and is_safe(owner) and _is_plain_subscript(key):
            outside.read_elements(owner, key, of.label)
            is_element = type(key) is int and owner.ndim == 1 and -len(owner) <= key < len(owner)
            return Value(owner[key], label) if is_element else self.lose_track_of(at)
        return self.lose_track_of(of, at)

    def assign_item(self, of: Value, at: Value, value: Value) -> None:
        self.outside.look_up(at.object)
        if is_a(of.object, CONTAINERS) and value is not UPDATED:
            self.outside.change(of.object, f"{of.label}[{at.object!r}]" if type(at.object) in PLAIN else of.label)
        if _is_plain_item(of.object, at.object):
            self.outside.assign(Item, of.object, at.object, f"{of.label}[{at.object!r}]")
        else:
            self.lose_track_of(of)
        self.lose_track_of(at, value)

    def length(self, of: Value) -> Value:
        """What `len` and a truth test read."""
        owner = of.object
        if type(owner) not in _SIZED or (type(owner) is np.ndarray and owner.size <= 1):
            return self.lose_track_of(of)
        self.outside.read(Length, owner, None, f"len({of.label})")
        return Value(len(owner))

    def call(self, callee: Value, arguments: Sequence[Value]) -> Value:
        function, count = callee.object, len(arguments)
        first, second = (x.object for x in [*arguments, UNKNOWN, UNKNOWN][:2])
        if function is logging.getLogger:  # it keeps the loggers, so asking it first changes nothing
            if count and type(first) is not str:
                self.outside.meet_unknown(function, callee.label)
            return Value(self.outside.add(function(first if type(first) is str else None), "a logger"), "a logger")
        if function is print and any(_is_file(x.object) for x in arguments):
            self.outside.give_up("prints to a file")
        if (result := self.outside.result_of(function, first)) is not None:
            return Value(result, f"{callee.label}()")
        if is_ignored(callee, arguments) or self._is_followed(function, callee.label):
            return UNKNOWN
        if _only_wraps(function) and self._is_followed(first, callee.label):
            self.lose_track_of(*arguments[1:])
            return Value(partial(first), arguments[0].label)  # stands for the wrapper, which is yet to be made
        if function is id:
            self.outside.take_id(first)
            return UNKNOWN
        is_look_up = (function is getattr or function is hasattr) and count >= 2
        is_about_a_float = is_look_up and type(second) is str and second in _OF_TRACED_NUMBERS
        if (function is type and count == 1) or is_about_a_float:
            self.outside.ask_for_type(first)
        if function is isinstance and second is type:
            return UNKNOWN
        if function is len and count == 1:
            return self.length(arguments[0])
        if first is not ABSENT and ((function is type and count == 1) or function is isinstance):
            self.outside.read(Attribute, first, "__class__", f"type({arguments[0].label})")
            if is_python_class(type(first)):
                self.outside.watch(Bases, type(first), None, f"type({arguments[0].label})")
            return Value(type(first), f"type({arguments[0].label})") if function is type else UNKNOWN
        if function is vars and count == 1:
            return self.attribute(arguments[0], "__dict__")
        if is_look_up and (type(second) is str or first is not ABSENT):
            self.lose_track_of(*arguments[2:])
            found = self.attribute(arguments[0], second) if type(second) is str else self._any_attribute(arguments[0])
            return found if function is getattr else UNKNOWN
        if (function is setattr or function is _SET_ATTRIBUTE) and count == 3 and type(second) is str:
            return self.assign_attribute(arguments[0], second, arguments[2])
        if type(function) is BuiltinMethodType and function.__name__ == "get" and type(function.__self__) is dict:
            self.lose_track_of(*arguments[1:])
            return self.item(Value(function.__self__, callee.label.removesuffix(".get")), Value(first))
        is_bound = is_a(function, (MethodType, BuiltinMethodType)) and not is_a(function.__self__, ModuleType)
        label = callee.label.rpartition(".")[0] if is_bound and "." in callee.label else callee.label
        return self.lose_track_of(Value(function, label), *arguments)

    def _any_attribute(self, of: Value) -> Value:
        """For a name that the function computes, such as `f"layer{i}"`."""
        self.lose_track_of(of)
        owner: Any = of.object.__func__ if type(of.object) is MethodType else of.object
        for base in (*(owner.__mro__ if is_a(owner, type) else [owner]), *type(owner).__mro__):
            if not is_inert(base):
                self.outside.read_all_attributes(base, of.label)
        return UNKNOWN

    def _is_followed(self, function: Any, label: str) -> bool:
        """Whether the call goes to Python code whose own reads will be seen."""
        kind = type(function)
        if kind is MethodType:
            return self._is_followed(function.__func__, label)
        if kind is partial:
            self.outside.read(Contents, function.keywords, None, f"{label}.keywords")
            return self._is_followed(function.func, label)
        if package_of(function) == "clarrays":  # these wrappers pass arguments on, or take them apart with `tree_map`
            own = attributes_of(function)
            if "_transform" in own and not _only_wraps(own["_transform"]):
                return False
            return self._is_followed(own.get("_function", own.get("__wrapped__")), label)
        if kind is FunctionType:
            return is_safe(function)
        method = class_attribute(kind, "__call__")
        if type(method) is not FunctionType:
            return False
        self.outside.read(Attribute, function, "__class__", label)
        self.outside.read(Attribute, kind, "__call__", label)
        return self._is_followed(method, label)


def is_ignored(callee: Value, arguments: Sequence[Value]) -> bool:
    """Whether the call only prints or logs, or makes a generator whose draws are the same in each call."""
    is_generator = callee.object is np.random.default_rng or callee.object is np.random.RandomState
    is_seeded = is_generator and arguments and is_a(arguments[0].object, (int, np.integer))
    return bool(is_seeded) or is_output(callee.object) or _gets_lock_of_bars(callee.object)


def _gets_lock_of_bars(function: Any) -> bool:
    """The first `tqdm` bar makes it, which draws a name and advances a counter."""
    return type(function) is MethodType and package_of(function.__func__) == "tqdm" and function.__name__ == "get_lock"


def _is_file(x: Any) -> bool:
    is_console = any(x is stream for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
    return not is_console and all(class_attribute(type(x), name) is not ABSENT for name in ("close", "__exit__"))


def _only_wraps(function: Any) -> bool:
    """Whether `function` is one of our transforms, which return a wrapper that passes its arguments on."""
    is_ours = type(function) in (FunctionType, type) and package_of(function) == "clarrays"
    return is_ours and function.__name__ in _WRAPPERS


def _is_of_metaclass(kind: type, name: str) -> bool:
    return name == "__dict__" or (class_attribute(kind, name) is ABSENT and name not in vars(type))


def _is_built_in(owner: Any, name: str) -> bool:
    """Whether the attribute may be that of a compiled class, and not one that Python code has given the same name."""
    if owner is ABSENT:
        return True
    holders = (*(owner.__mro__ if is_a(owner, type) else [owner]), *type(owner).__mro__)
    holder = next((x for x in holders if name in own_attributes(x)), None)
    return is_a(holder, type) and not holder.__flags__ & 1 << 9  # type: ignore[union-attr]


def _is_plain_item(owner: Any, key: Any) -> bool:
    """Whether a subscript names one item of a dict, list or tuple, with no user's code in between."""
    if type(owner) in (dict, OrderedDict):
        return all(type(x) in PLAIN or type(x) is type for x in (key if type(key) is tuple else [key]))
    return type(owner) in (list, tuple) and type(key) in PLAIN and is_a(key, (int, np.integer))


def _is_plain_subscript(key: Any) -> bool:
    """Whether NumPy can take it with no user's code in between."""
    if type(key) is slice:
        return PLAIN.issuperset(map(type, (key.start, key.stop, key.step)))
    if type(key) is tuple:
        return all(map(_is_plain_subscript, key))
    return type(key) in PLAIN or key is ... or type(key) is np.ndarray


def _as_python_gives_it(stored: Any, owner: Any, name: str) -> Any:
    """An attribute's value, with a method bound. `ABSENT` if getting it would run Python code, as a property does."""
    if stored is ABSENT or type(type(owner).__getattribute__) is FunctionType:
        return ABSENT
    is_class, of_type = is_a(owner, type), class_attribute(type(owner), name)
    if is_class or name in own_attributes(owner):
        if hasattr(type(of_type), "__set__"):  # such a descriptor comes first
            return ABSENT
        if not is_class:
            return stored
    elif stored is not of_type:  # the content of a slot
        return stored
    bind = class_attribute(type(stored), "__get__")
    if bind is ABSENT:
        return stored
    is_own_wrapper = package_of(stored) == "clarrays" and "__wrapped__" in own_attributes(stored)
    if (
        is_a(stored, property)
        or (type(bind) is FunctionType and not is_own_wrapper)
        or not (is_inert(stored) or is_safe(stored))
    ):
        return ABSENT
    try:
        return bind(stored, None, owner) if is_class else bind(stored, owner, type(owner))
    except Exception:  # the function is about to meet this error itself
        return ABSENT
