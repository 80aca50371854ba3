"""The kinds of place that Python keeps a value in, and how to read each without running a user's code."""

from __future__ import annotations

import abc
import gc
import pickle
import weakref
import zlib
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextvars import Context, ContextVar
from copy import deepcopy
from itertools import chain
from operator import call, is_
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.dtypes import kind_of
from clarrays._core.traced_number import NUMBER_TYPES
from clarrays._transforms.captures.kinds import CONTAINERS, EXACT, PLAIN, SLOTS, is_a, is_python_class, package_of

ABSENT: Any = object()  # what a place holds when it is empty

_PLAIN_LOOK_UP: Any = object.__getattribute__
# A frame is a whole array, or 64 KB of small objects. One that is shared is written at each use, which may never end.
_MOST_PICKLE_FRAMES = 1024

Test = Callable[[Any], bool]


def same_as(then: Any) -> Test:
    """A test of whether a value is still `then`. It holds only a weak reference to `then` where it can."""
    kind = type(then)
    if kind in EXACT or is_a(then, np.dtype):
        return lambda now: now is then or (type(now) is kind and now == then)
    if kind in NUMBER_TYPES or kind is range:  # `==` would confuse 0.0 with -0.0, and NaN with a change
        return lambda now: now is then or (type(now) is kind and repr(now) == repr(then))
    if kind is tuple:
        return _same_items(then)
    # A user's `==` may overlook a field, take 2 for 2.0, or fail on arrays.
    has_equality = class_attribute(kind, "__eq__") is not vars(object)["__eq__"]
    if is_frozen_record(then) and has_equality and all(map(is_python_class, kind.__mro__[:-1])):
        is_it, has_its_fields = _same_object(then), _same_items(_fields(then))
        return lambda now: is_it(now) or (type(now) is kind and has_its_fields(_fields(now)))
    return _same_object(then)


def is_frozen_record(x: Any) -> bool:
    return getattr(class_attribute(type(x), "__dataclass_params__"), "frozen", False)


def _fields(record: Any) -> tuple[Any, ...]:
    names = {**class_attribute(type(record), "__dataclass_fields__"), **attributes_of(record)}
    return *names, *(Attribute.read(record, name) for name in names)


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


def attributes_of(owner: Any) -> dict[str, Any]:
    """Those in its `__dict__` and in its slots. A dict that is its own `__dict__` has only items."""
    own = own_attributes(owner)
    slotted = (base for base in type(owner).__mro__ if vars(base).get("__slots__") or base is defaultdict)
    slots = (name for base in slotted for name, x in vars(base).items() if type(x) is MemberDescriptorType)
    return {name: Attribute.read(owner, name) for name in (*(() if own is owner else own), *slots)}


def class_attribute(kind: type, name: str) -> Any:
    for base in kind.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return ABSENT


class Site(NamedTuple):
    """Where the function touched something."""

    line: str  # the user's, as a message names it
    library: str  # the installed package that has the instruction itself, which that line called; or empty


class Place:
    """The place `key` in `owner`, which messages call `label`. `first` is what it held before the function ran."""

    def __init__(self, owner: Any, key: Any, label: str, site: Site) -> None:
        self.owner, self.key, self.label, self.site = owner, key, label, site
        self.first = self.read(owner, key)
        self.is_read = False  # the function may have used `first`
        self.is_assigned = False

    @staticmethod
    def read(owner: Any, key: Any) -> Any:
        raise NotImplementedError

    @property
    def now(self) -> Any:
        return self.read(self.owner, self.key)

    def test(self) -> Test:
        """A function that takes the owner, and tells whether this place in it still holds `first`."""
        read, key, is_same = self.read, self.key, same_as(self.first)
        return lambda owner: is_same(read(owner, key))

    def has_changed(self) -> bool:
        return self.now is not self.first and not self.test()(self.owner)

    def restore(self) -> None:
        """Put `first` back, if this is a place that can hold any object."""


class Attribute(Place):
    """An attribute as it is stored in the object or its class: a property is not run, and a method is not bound."""

    @staticmethod
    def read(owner: Any, name: str) -> Any:
        if is_a(owner, type):
            return class_attribute(owner, name)
        found = own_attributes(owner).get(name, ABSENT)
        if found is ABSENT:
            found = class_attribute(type(owner), name)
            if type(found) in SLOTS:
                try:
                    return found.__get__(owner)
                except Exception:  # it is empty, or the function is about to meet this error itself
                    return ABSENT
        return found

    def restore(self) -> None:
        base = type if is_a(self.owner, type) else object
        if self.first is ABSENT:
            base.__delattr__(self.owner, self.key)
        else:
            base.__setattr__(self.owner, self.key, self.first)


class Item(Place):
    """An item of a dict, a list or a tuple. A global variable is an item of its module's dict."""

    @staticmethod
    def read(owner: Any, key: Any) -> Any:
        if is_a(owner, dict):
            return dict.get(owner, key, ABSENT)
        base: Any = list if is_a(owner, list) else tuple
        return base.__getitem__(owner, key) if -base.__len__(owner) <= key < base.__len__(owner) else ABSENT

    def restore(self) -> None:
        if self.first is ABSENT:
            del self.owner[self.key]
        else:
            self.owner[self.key] = self.first


class Cell(Place):
    """A variable of an enclosing function."""

    @staticmethod
    def read(owner: Any, key: None) -> Any:
        try:
            return owner.cell_contents
        except ValueError:
            return ABSENT

    def restore(self) -> None:
        if self.first is not ABSENT:
            self.owner.cell_contents = self.first


class Length(Place):
    @staticmethod
    def read(owner: Any, key: None) -> int:
        return len(owner)


class Contents(Place):
    """Every item of a container, or every key and then every value. A subclass's own methods are not asked."""

    @staticmethod
    def read(owner: Any, key: None) -> tuple[Any, ...]:
        kind = type(owner)
        base: Any = kind if kind in CONTAINERS else next(x for x in (OrderedDict, *CONTAINERS) if issubclass(kind, x))
        return tuple(chain(base.keys(owner), base.values(owner)) if issubclass(base, dict) else base.__iter__(owner))

    def has_changed(self) -> bool:
        return len(self.now) != len(self.first) or super().has_changed()  # a long log has only grown

    def restore(self) -> None:
        base: Any = next(x for x in (OrderedDict, *CONTAINERS) if is_a(self.owner, x))
        base.clear(self.owner)
        if issubclass(base, dict):
            half = len(self.first) // 2
            for key, x in zip(self.first[:half], self.first[half:], strict=True):
                base.__setitem__(self.owner, key, x)
        else:
            (set.update if base is set else base.extend)(self.owner, self.first)


class Definition(Place):
    """A function's code, which a notebook's autoreload replaces, and its defaults."""

    @staticmethod
    def read(owner: Any, key: None) -> tuple[Any, ...]:
        return owner.__code__, *(owner.__defaults__ or ()), *chain(*(owner.__kwdefaults__ or {}).items())


class Memo(Place):
    """The arguments and results that a `functools.cache` holds."""

    @staticmethod
    def read(owner: Any, key: None) -> tuple[Any, ...]:
        info = owner.cache_info()
        own = vars(owner), type(owner), type(info)
        parts = [x for x in gc.get_referents(owner) if not any(x is each for each in own) and not _is_link_class(x)]
        if info.maxsize is None:
            return tuple(x for part in parts for x in ([*part, *part.values()] if type(part) is dict else [part]))
        # A bounded one lists each key and its result, in an order that changes with each use, and then a dict of links.
        count = 2 * info.currsize
        entries = list(zip(parts[:count:2], parts[1:count:2], strict=True))
        if count <= info.maxsize:  # once it is over half full, the order counts, as it tells which entry goes next
            entries.sort(key=lambda entry: id(entry[0]))
        return *chain(*entries), *(x for x in parts[count:] if not _is_dict_of_links(x, info.currsize))


def _is_link_class(x: Any) -> bool:
    return type(x) is type and x.__name__ == "_lru_list_elem"


def _is_dict_of_links(x: Any, count: int) -> bool:
    return type(x) is dict and len(x) == count and all(_is_link_class(type(link)) for link in x.values())


class Identity(Place):
    """Which object an argument is, where an equal one would otherwise serve."""

    @staticmethod
    def read(owner: Any, key: None) -> Any:
        return owner

    def test(self) -> Test:
        return _same_object(self.first)


class Registrations(Place):
    """A count that grows whenever a class is registered with an abstract one."""

    @staticmethod
    def read(owner: Any, key: None) -> object:
        return abc.get_cache_token()


def _variable_set_by(setter: Callable[[], Any]) -> ContextVar[Any]:
    (context := Context()).run(setter)
    return next(iter(context))


_ERRORS, _PRINTING = _variable_set_by(np.seterr), _variable_set_by(np.set_printoptions)


class NumPySettings(Place):
    """NumPy's print options and its handling of errors, which its own code reads unseen."""

    def __init__(self, *place: Any) -> None:
        super().__init__(*place)
        self._stored = _ERRORS.get(), _PRINTING.get()  # NumPy replaces these at each change

    @staticmethod
    def read(owner: Any, key: None) -> str:
        return repr((np.geterr(), np.geterrcall(), np.get_printoptions()))

    def test(self) -> Test:
        read, then, (errors, printing) = self.read, self.first, self._stored
        return lambda owner: (_ERRORS.get() is errors and _PRINTING.get() is printing) or read(owner, None) == then


class Names(Place):
    """An object's class, and which attributes it has."""

    @staticmethod
    def read(owner: Any, key: None) -> tuple[Any, ...]:
        return type(owner), *own_attributes(owner)


class Bases(Place):
    @staticmethod
    def read(owner: Any, key: None) -> tuple[type, ...]:
        return owner.__mro__


class Members(Place):
    """All that a class itself defines, which includes the special methods that Python calls unseen."""

    @staticmethod
    def read(owner: Any, key: None) -> tuple[Any, ...]:
        members = vars(owner).copy()
        members.pop("__slotnames__", None)  # the first copy of an instance adds it
        return owner.__mro__, owner.__name__, owner.__qualname__, *members, *members.values()

    def test(self) -> Test:
        read, then = self.read, self.first
        return lambda owner: len(now := read(owner, None)) == len(then) and all(map(is_, now, then))


class Elements(Place):
    """The elements of a NumPy array that the subscript `key` selects."""

    @staticmethod
    def read(owner: Any, key: Any) -> tuple[Any, ...]:
        part = _selected(owner, key)
        dtype = deepcopy(part.dtype) if part.dtype.names else part.dtype  # its fields can be renamed
        return (part.shape, part.strides), dtype, part.flags.writeable, part.tobytes()

    def test(self) -> Test:
        key, (geometry, dtype, is_writeable, content) = self.key, self.first

        def test(owner: Any) -> bool:
            part = _selected(owner, key)
            if (part.shape, part.strides) != geometry or part.dtype != dtype or part.flags.writeable != is_writeable:
                return False
            # `startswith` compares memory without copying it first.
            return bool(
                content.startswith(part if part.flags.c_contiguous and kind_of(dtype) in "biufc" else part.tobytes())
            )

        return test

    def has_changed(self) -> bool:
        return not self.test()(self.owner)


def _selected(owner: Any, key: Any) -> np.ndarray:
    try:
        return np.asarray(np.asarray(owner)[key])
    except (IndexError, TypeError, ValueError):  # the function meets the same error
        return np.empty(0)


class _LenientPickler(pickle.Pickler):
    """A lambda or a local class, which has no pickle, must not hide the state beside it."""

    def reducer_override(self, x: Any) -> Any:
        return (int, (id(x),)) if is_a(x, (FunctionType, type)) and x is not int else NotImplemented


class Pickled(Place):
    """A checksum of an object of an unknown kind, such as a random generator. None if it has no pickle."""

    @staticmethod
    def read(owner: Any, key: None) -> int | None:
        if type(owner) is ContextVar:
            owner = owner.get(None)
        elif (package_of(owner), type(owner).__name__) == ("torch", "Generator"):  # its pickle holds an address
            owner = owner.get_state().numpy()
        elif is_a(owner, np.ndarray):  # the pickle of a subclass would be a copy
            owner = (np.asarray(owner), np.ma.getmask(owner)) if owner.flags.writeable else None
        checksum = frames = 0

        def write(part: Any) -> None:
            nonlocal checksum, frames
            checksum, frames = zlib.crc32(pickle.PickleBuffer(part).raw(), checksum), frames + 1
            if frames > _MOST_PICKLE_FRAMES:
                raise OverflowError

        pickler = _LenientPickler(SimpleNamespace(write=write), pickle.HIGHEST_PROTOCOL)
        pickler.fast = True  # so that it does not matter which equal parts are one object
        try:
            pickler.dump(owner)
        except Exception:
            return None
        return checksum

    def has_changed(self) -> bool:
        return self.first is not None and self.now not in (None, self.first)
