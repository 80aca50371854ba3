"""Refuses a function whose Python is run once to stand for many runs, if a second run would differ from the first."""

from __future__ import annotations

import gc
import io
import os
import random
import sys
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import chain
from mmap import mmap
from queue import SimpleQueue
from socket import socket
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.stack import next_depth
from clarrays._transforms.captures.clocks import TimedOutside, is_clock
from clarrays._transforms.captures.kinds import (
    CONTAINERS,
    GENERATORS,
    MEMOISED,
    PLAIN,
    is_a,
    is_safe,
    package,
    package_of,
    parts_of,
    takes_any_attribute,
)
from clarrays._transforms.captures.observer import observed
from clarrays._transforms.captures.outside import is_installed_file
from clarrays._transforms.captures.places import (
    ABSENT,
    Attribute,
    Cell,
    Contents,
    Item,
    Length,
    Memo,
    Pickled,
    Place,
    own_attributes,
)
from clarrays._transforms.captures.plain_code import is_plainly_stateless
from clarrays._transforms.captures.values import Values

_REMEDIES = {
    "vmap": "pass each example's value as a mapped argument",
    **dict.fromkeys(["scan", "fori_loop", "while_loop"], "keep that state in a device array or in the carry"),
}
# A number or a NumPy array that these libraries keep is a cache. In any other it may be a count or an average.
_CACHING_NUMBERS = sys.stdlib_module_names | {"numpy", "pandas", "scipy"}
_NUMPYS_GENERATOR = np.random.random.__self__  # type: ignore[attr-defined]
# Compiled functions whose state is outside Python, by their modules and names.
_ENTROPY = {(os.name, "urandom"), (os.name, "getrandom"), ("_ssl", "RAND_bytes"), ("_uuid", "generate_time_safe")}
_INPUT = {(os.name, "read"), (os.name, "readv"), (os.name, "readinto"), ("builtins", "input")}
_VIEWS: tuple[type, ...] = (MappingProxyType, type({}.values()), type({}.items()))


def stateless(
    name: str,
    function: Callable[..., Any],
    given: Iterable[Any] = (),
    *,
    may_draw: bool = False,
    test: Callable[[], Any] = lambda: None,
) -> Callable[..., Any]:
    """`function`, raising a `TypeError` if it draws on the host, uses the time, or changes Python state that it reads.

    `given` are the caller's own objects among its arguments. `name` is that of the transform. A loop's `test`
    runs after the function. It also stands for the test before the first step, so it may read nothing that changes.
    """

    def run(call: Callable[[], Any], outside: _BodyOutside | None = None) -> Any:
        result = call()
        if outside:
            outside.begin_test()
        test()
        return result

    def checked(*arguments: Any, **options: Any) -> Any:
        call = partial(function, *arguments, **options)
        if is_plainly_stateless([function, arguments, *options.values()]):
            return run(call)
        outside = _BodyOutside()
        Values(outside).start(function, given)
        result = observed(outside, partial(run, call, outside))
        if problem := outside.problem(_REMEDIES.get(name, "change it outside the function"), may_draw):
            raise TypeError(f"{name}: {problem}")
        return result

    return checked


class _BodyOutside(TimedOutside):
    """A body is traced anew at each call, so it may read anything. Only what it changes matters."""

    def __init__(self) -> None:
        super().__init__()
        self._entropy: str | None = None
        self._iterator: str | None = None
        self._memoised: set[CodeType | None] = set()
        self._began_at = next_depth()
        self._kept_generator: str | None = None
        self._assigned_before_test: set[Place] = set()
        self._reads_any_attribute = self._reads_progress = False
        self._imported: set[str] = set()  # modules that it got as unknown values, and that may not exist yet
        for draw in (np.random.random, random.random):  # a library may reach their generators in ways that are not seen
            self.add(draw, "a generator")

    def read_all_attributes(self, x: Any, label: str) -> None:
        super().read_all_attributes(x, label)
        for base in type(x).__mro__:  # the function may be about to replace one of their defaults
            for name in [name for name, member in vars(base).items() if type(member) in PLAIN and name[:2] != "__"]:
                self.read(Attribute, x, name, f"{label}.{name}")

    def add(self, x: Any, label: str) -> Any:
        if type(x) is MEMOISED:
            self._memoised.add(getattr(vars(x).get("__wrapped__"), "__code__", None))
        if _seeded_at(x) > self._began_at:  # it would draw as one that each run seeds anew
            self._kept_generator = self._kept_generator or self.site().line
        return super().add(x, label)

    def begin_test(self) -> None:
        self._assigned_before_test = {place for place in self.places if place.is_assigned}

    def read(self, kind: type[Place], owner: Any, key: Any, label: str, name: Hashable = None) -> Place | None:
        place = super().read(kind, owner, key, label, name)
        if place and place in self._assigned_before_test:
            place.is_read = True
        if place and type(place.first) in PLAIN and package_of(owner) == "tqdm" and not self.site().library:
            self._reads_progress = True
        if place and owner is sys.modules and place.first is ABSENT:
            self.note_import(key)
        return place

    def note_import(self, name: str) -> None:
        if not self.site().library:
            self._imported.add(name)

    def result_of(self, function: Any, first: Any) -> Any:
        if function is globals and self.frame:
            return self.add(self.frame.f_globals, "globals()")
        if function is __import__ and type(first) is str:
            self.note_import(first)
            self.note_import(package(first))
        return ABSENT if function is eval or function is exec else None  # their code is followed

    def read_anywhere(self, name: str) -> None:
        for module in self._imported:
            self.lose_track_of(sys.modules.get(module), module)
        super().read_anywhere(name)

    def note_result(self, frame: FrameType, result: Any) -> None:
        """What goes into a cache is there for the next run, as if it had been made outside."""
        code, caller = frame.f_code, frame.f_back
        is_cached = code in self._memoised or (caller and caller.f_code is cached_property.__get__.__code__)
        if is_cached and not is_installed_file(code.co_filename):
            self.frame, label = caller, f"{code.co_name}()"
            self.lose_track_of(self.add(result, label), label)
        if code is random.Random.seed.__code__ and frame.f_locals["a"] is None:
            self.meet_unknown(os.urandom, "a generator")

    def give_up(self, deed: str) -> None:
        pass

    def miss(self, deed: str) -> None:
        """Take it to read all that its code, and the code which that leads to, has a name for."""
        while waiting := [x for functions in self._functions.values() for x in functions]:
            for function in waiting:
                self.enter(function.__code__)
                for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                    self._read_variable_and_lose_track(Cell, cell, None, name)
                for name in () if is_installed_file(function.__code__.co_filename) else function.__code__.co_names:
                    self._read_variable_and_lose_track(Item, self.add(function.__globals__, name), name, name)
                    self.read_anywhere(name)

    def meet_unknown_instruction(self, kind: str, operand: Any) -> None:
        """Take it to read whatever has the name in it, as those of `eval`, `exec` and a class's body do."""
        if (frame := self.frame) and type(operand) is str:
            for variables in (x for x in (frame.f_locals, frame.f_globals, frame.f_builtins) if is_a(x, dict)):
                self.read(Item, variables, operand, operand)
                if kind.startswith("STORE"):
                    break
                if (found := Item.read(variables, operand)) is not ABSENT:
                    self.lose_track_of(found, operand)
                    break
            self.read_anywhere(operand)

    def _read_variable_and_lose_track(self, kind: type[Place], owner: Any, key: Any, name: str) -> None:
        if place := self.read(kind, owner, key, name):
            self.lose_track_of(place.now, name)

    def _read_if_present(self, owner: Any, name: str, label: str) -> None:
        if name == "__dict__" and is_a(owner, ModuleType) and self.site().library:
            return  # that would lead to every other module
        super()._read_if_present(owner, name, label)
        self.read(Attribute, owner, name, f"{label}.{name}")  # the function itself may be about to add it

    def _read_whole(self, x: Any, label: str) -> Iterator[Any]:
        if x is sys.modules and self.site().library:  # it looks up a class's module, and this would lead to everything
            return
        parts = super()._read_whole(x, label)
        if type(x) is dict and "__builtins__" in x:  # most of a module's variables are not what it is after
            parts = (part for part in parts if part is not x["__builtins__"] and not is_clock(part))
        yield from parts
        if self._reads_any_attribute:
            self._read_instance(x, label)

    def _read_instance(self, x: Any, label: str) -> None:
        if not is_a(x, (type, ModuleType)) and package_of(x) != "clarrays":
            self.read_all_attributes(x, label)

    def _must_know(self, code: CodeType) -> bool:
        return not is_installed_file(code.co_filename)  # the search is too slow for each call of a large library

    def meet_unknown(self, x: Any, label: str, attribute: str | None = None) -> None:
        for held in _held_by(x):
            self.lose_track_of(self.add(held, label), label)
        if generator := _generator_behind(x):
            self.read(Pickled, self.add(generator, label), None, label)
        if takes_any_attribute(x) and not self._reads_any_attribute and not self.site().library:
            self._reads_any_attribute = True
            for owner, its_label in list(self._loose):
                self._read_instance(owner, its_label)
        elif is_a(x, threading.local) and attribute is None:
            self._loose.append((x, label))
        elif _compiled_name(x) in _ENTROPY:
            self._entropy = self._entropy or self.site().line
        elif is_clock(x):  # it may be called unseen
            self.clock = self.site().line
            self.use_time()
        elif x is globals and self.frame:
            self.lose_track_of(self.add(self.frame.f_globals, "globals()"), "globals()")
        elif _is_advanced(x, attribute) or (_compiled_name(x) in _INPUT and not self.site().library):
            self._iterator = self._iterator or f"{self.site().line} advances `{label}`"
        elif not callable(x) and not is_a(x, (io.IOBase, ModuleType)):
            self.read(Pickled, x, None, label)

    def problem(self, remedy: str, may_draw: bool) -> str | None:
        once = "but the function's Python runs only once, however often its arrays are computed"
        deed, draw = self._iterator, self._entropy and f"{self._entropy} draws random numbers"
        for place in self._state():
            if is_a(place.owner, GENERATORS):
                draw = f"{place.site.line} draws from `{place.label}`"
            else:
                deed = deed or f"{place.site.line} changes `{place.label}`, which the function also reads"
        if self._kept_generator and not may_draw:
            return f"{self._kept_generator} makes a random generator and keeps it, {once}; make the generator first"
        if draw and not may_draw:
            return f"{draw} on the host, {once}; draw from clarrays.random, or draw all the numbers first and pass them"
        has_lost_time = self.time_returned_to or (self.timed_attributes and self._reads_any_attribute)
        if (clock := self.used_clock or (has_lost_time and self.clock)) and not may_draw and not deed:
            return f"{clock} reads a clock and does more than print or log the time, {once}; read it outside"
        return deed and f"{deed}, {once}; {remedy}, or use plain Python"

    def _state(self) -> Iterable[Place]:
        """The places that it changed and read. A log that is only ever added to is not among them."""
        read = {(type(place), id(place.owner)) for place in self.places if place.is_read}
        for place in self.places:
            overlapping = {Item: (Contents, Length), Contents: (Item, Length)}.get(type(place), ())
            is_read = place.is_read or any((kind, id(place.owner)) in read for kind in overlapping)
            is_only_shown = place.site.library == "tqdm" and not self._reads_progress
            if is_read and not is_only_shown and place.has_changed() and not _is_cache(place):
                yield place


def _generator_behind(x: Any) -> Any:
    """The one that a function may draw from without being its method, as `np.random.sample` and `torch.rand` do."""
    module = str(x.__module__) if type(x) in (FunctionType, BuiltinFunctionType, type(np.random.sample)) else ""
    if module.startswith(("numpy.random", "numpy.matlib")):
        return _NUMPYS_GENERATOR
    is_torchs = "torch" in (package(module), package_of(x))  # a tensor has methods that draw
    return getattr(sys.modules.get("torch"), "default_generator", None) if is_torchs else None


def _compiled_name(x: Any) -> tuple[str, str] | None:
    return (x.__module__, x.__name__) if type(x) is BuiltinFunctionType else None


def _held_by(x: Any) -> list[Any]:
    """What one of Python's compiled references or views leads to."""
    if is_a(x, weakref.ref):
        return [weakref.ref.__call__(x)]
    if type(x) is ContextVar:
        with suppress(LookupError):
            return [x.get()]
    return gc.get_referents(x) if type(x) in _VIEWS else []


def _is_advanced(x: Any, attribute: str | None) -> bool:
    """Whether this use may take the next item of an iterator or a file."""
    if is_a(x, io.IOBase):
        is_at_end = type(x) in (io.StringIO, io.BytesIO) and not x.closed and x.tell() == len(x.getvalue())
        is_log = is_at_end or x is sys.stdout or x is sys.stderr
        return not x.closed and x.readable() and (attribute.startswith("read") if attribute else not is_log)
    if is_a(x, (SimpleQueue, mmap, socket)):
        return attribute is not None and attribute.startswith(("get" if is_a(x, SimpleQueue) else "read", "recv"))
    return hasattr(type(x), "__next__") and type(type(x).__next__) is not FunctionType


def _seeded_at(x: Any) -> int:
    """For one of clarrays' generators, the depth of transforms at which it was seeded. Otherwise -1."""
    return int(own_attributes(x).get("_made_at", -1)) if package_of(x) == "clarrays" else -1


def _is_cache(place: Place) -> bool:
    """Whether it only holds what a library has computed or imported at first use."""
    kind, library = type(place), place.site.library
    added = _added(place)
    if any(is_a(x, GENERATORS) or _seeded_at(x) >= 0 or _is_advanced(x, None) for x in added):
        return False  # it was made here, so its use has not been watched
    if kind is Memo or (place.first is ABSENT and is_a(place.now, ModuleType)):
        return True
    if library == "dataclasses" and is_a(place.owner, type):
        return True  # the class is being defined
    if kind is Attribute and (library or not place.is_assigned):
        if hasattr(type(place.first), "__get__") and not callable(place.first):
            return True  # a cached property
        if not is_safe(place.owner) and type(place.first) not in PLAIN:
            return True  # compiled code may make it anew at each look
    state = CLArray if library in _CACHING_NUMBERS else (CLArray, np.ndarray, np.number, int, float)
    if not library or any(is_a(x, state) and type(x) is not bool for x in added):
        return False
    if kind is Contents and type(place.owner) in (dict, OrderedDict):
        half = len(place.first) // 2
        entries = zip(place.first[:half], place.first[half:], strict=True)
        return all(place.owner.get(key, x) is x for key, x in entries)
    is_about_a_dict = kind is not Item and type(place.owner) in (dict, OrderedDict)
    return place.first is ABSENT or place.first is None or is_about_a_dict


def _added(place: Place) -> list[Any]:
    """What a place holds now and did not before, with what is in those of them that are containers."""
    old = set(map(id, place.first)) if type(place) in (Contents, Memo) else None
    added = [place.now] if old is None else [x for x in place.now if id(x) not in old]
    inner = (Contents.read(x, None) if is_a(x, CONTAINERS) else parts_of(x) for x in added)
    return [*added, *chain.from_iterable(inner)]
