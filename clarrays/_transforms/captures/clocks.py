"""Follows the time that a body reads from a clock. It may be printed or logged, and any other use of it is noted."""

from __future__ import annotations

import datetime
import dis
import io
import os
import time
from inspect import isgeneratorfunction
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.trees import is_record
from clarrays._transforms.captures.bytecode import FrameReader
from clarrays._transforms.captures.kinds import (
    PLAIN,
    UNSAFE_ATTRIBUTES,
    is_a,
    is_output,
    is_python_class,
    package,
    package_of,
    takes_any_attribute,
)
from clarrays._transforms.captures.outside import Outside, is_installed_file, names_the_present
from clarrays._transforms.captures.places import class_attribute
from clarrays._transforms.captures.values import LOG, UNKNOWN, Value

_TIME = Value(label="(time)")  # or anything that is computed from it
# Those of the module `time` that read the clock only if they get fewer arguments than this.
_ARGUMENTS = {"asctime": 1, "ctime": 1, "gmtime": 1, "localtime": 1, "strftime": 2}
_CLOCKS = ("clock_gettime", "monotonic", "perf_counter", "process_time", "thread_time", "time", *_ARGUMENTS)
_MOVING = (FrameReader._copy, FrameReader._swap)
_STORING = (FrameReader._drop, FrameReader._store_and_load_local)
_CALLING = (FrameReader._call, FrameReader._call_with_stars, FrameReader._load_attribute)
_SUBSCRIPTING = (FrameReader._load_item, FrameReader._load_slice, FrameReader._build)
_COMPUTING = (*_CALLING, *_SUBSCRIPTING, FrameReader._binary, FrameReader._compare, FrameReader._one_result)


def is_clock(x: Any) -> bool:
    if type(x) not in (BuiltinFunctionType, MethodType):
        return False
    owner, name = x.__self__, getattr(x, "__name__", "")
    if is_a(owner, type) and issubclass(owner, datetime.date):
        return name in ("now", "today", "utcnow")
    return x is os.times or (owner is time and name.startswith(_CLOCKS))


def _reads_clock(function: Any, arguments: list[Value]) -> bool:
    if is_clock(function):
        count = sum(x.object is not None for x in arguments)
        return function.__name__ not in _ARGUMENTS or count < _ARGUMENTS[function.__name__]
    return any(names_the_present(x.object) for x in arguments) and _parses_dates(function)


def _parses_dates(function: Any) -> bool:
    names = ("Timestamp", "date_range", "datetime64", "to_datetime")
    return package_of(function) in ("numpy", "pandas") and getattr(function, "__name__", None) in names


class TimedOutside(Outside):
    """One whose frames are read by a `TimeReader`."""

    clock: str | None = None  # the line that last read one
    used_clock: str | None = None  # that line, once the time has gone where it may reach the result
    time_passed_by: FrameType | None = None  # to the function that it is calling
    time_returned_to: FrameType | None = None
    timed_attributes: frozenset[str] = frozenset()  # the names of those in which a user's timer keeps it

    def use_time(self) -> None:
        """A library may keep it, as a progress bar does. What it returns is still followed."""
        if not self.site().library:
            self.used_clock = self.used_clock or self.clock


class TimeReader(FrameReader):
    outside: TimedOutside

    def __init__(self, outside: TimedOutside, frame: FrameType) -> None:
        self._timed: set[str] = set()  # variables
        self._taken: list[Value] = []  # from the stack, by the current instruction
        super().__init__(outside, frame)
        if outside.time_passed_by and outside.time_passed_by is frame.f_back:
            self._timed = {name for name, x in frame.f_locals.items() if x not in outside and type(x) is not CLArray}
            self._timed -= {name for name, x in frame.f_locals.items() if x is None or type(x) is bool}

    def before_instruction(self, frame: FrameType) -> None:
        outside, stack = self.outside, self._stack
        if outside.time_returned_to and outside.time_returned_to is not frame:  # to code that is not followed
            # A bar's compiled stream may call a `write` in Python, as a temporary file's does on Windows.
            if package(outside.time_returned_to.f_globals.get("__name__")) != "tqdm":
                outside.used_clock = outside.used_clock or outside.clock
        elif outside.time_returned_to:
            if stack and self.last and self.last.handler in _CALLING:
                self._make_top_timed()
            else:
                outside.frame = frame
                outside.use_time()
        outside.time_returned_to = outside.time_passed_by = None
        self._taken = []
        super().before_instruction(frame)
        if outside.clock and self.last:
            self._follow_time(self.last.handler, self.last.instruction)

    def _follow_time(self, handler: Any, step: dis.Instruction) -> None:
        has_time = any(x is _TIME for x in self._taken)
        if handler in _STORING and type(step.argval) in (str, tuple):
            for name, x in zip([step.argval] if type(step.argval) is str else step.argval, self._taken[::-1]):  # noqa: B905
                (self._timed.add if x is _TIME else self._timed.discard)(name)
        elif has_time and step.opname == "STORE_ATTR" and _is_plain_attribute(self._taken[-1].object, step.argval):
            self.outside.timed_attributes |= {step.argval, "__dict__"}
        elif handler is FrameReader._load_attribute and self._may_have_loaded_time(step.argval):
            self._make_top_timed()
        elif has_time and handler not in _MOVING:
            is_in_place = handler is FrameReader._binary and step.argrepr.endswith("=")
            if handler not in _COMPUTING or (is_in_place and not _is_fixed(self._taken[0])):
                self.outside.use_time()  # dropping it counts too, as a call that gave it was made for its effects
            else:
                self._make_top_timed()

    def _may_have_loaded_time(self, attribute: str) -> bool:
        names = self.outside.timed_attributes
        return attribute in names or (bool(names) and attribute in UNSAFE_ATTRIBUTES and self._stack[-1] is UNKNOWN)

    def _make_top_timed(self) -> None:
        self._values.lose_track_of(self._stack.pop())
        self._stack.append(_TIME)

    def _pop(self, count: int) -> list[Value]:
        taken = super()._pop(count)
        self._taken += taken
        return taken

    def _local(self, frame: FrameType, name: str) -> Value:
        value = super()._local(frame, name)
        if name not in self._timed:
            return value
        self._values.lose_track_of(value)
        return _TIME

    def lose_stack(self) -> None:
        if self.last and self.last.instruction.opname == "UNPACK_SEQUENCE" and self._stack and self._stack[-1] is _TIME:
            self._stack[-1:] = [_TIME] * self.last.instruction.argval
            self._may_go_anywhere = True
            return
        if self.outside.clock and any(x is _TIME for x in self._stack):
            if self.last and self.last.instruction.opname == "RETURN_VALUE" and self.outside.frame:
                self.outside.time_returned_to = self.outside.frame.f_back
            else:
                self.outside.use_time()
        super().lose_stack()

    def _start_call(self, callee: Value, arguments: list[Value]) -> Value:
        function, outside = callee.object, self.outside
        if _reads_clock(function, arguments):
            outside.clock, self._taken, self.is_silent = outside.site().line, [_TIME], True
            return UNKNOWN
        if self._timed and any(function is x for x in (eval, exec, locals, vars)):
            outside.use_time()
        if outside.timed_attributes and _may_read_attributes(function, arguments, outside.timed_attributes):
            self._taken.append(_TIME)
        if any(x is _TIME for x in self._taken):
            outside.time_passed_by = outside.frame
            if any(is_a(x.object, io.IOBase) and x.object not in outside for x in arguments):
                outside.use_time()
            elif callee is LOG or _prints_or_is_followed(function):
                self._taken = []
            elif callee is UNKNOWN or any(hasattr(type(x.object), "__setitem__") for x in arguments):
                outside.use_time()  # it may write to its object, or to that argument
        return UNKNOWN if is_clock(function) else super()._start_call(callee, arguments)


def _prints_or_is_followed(function: Any) -> bool:
    """Whether the result of a call that is passed the time holds none, unless it is seen to return some."""
    function = function.__func__ if type(function) is MethodType else function
    if is_output(function) or package_of(function) == "tqdm":
        return True
    is_users = type(function) is FunctionType and package_of(function) != "clarrays"
    return is_users and not is_installed_file(function.__code__.co_filename) and not isgeneratorfunction(function)


def _is_plain_attribute(owner: Any, name: str) -> bool:
    """Whether only Python code that names it would read it. Transforms take a dataclass or a container apart."""
    kind = type(owner)
    is_plain = all(map(is_python_class, kind.__mro__[:-1])) and kind is not object and not is_record(owner)
    has_setter = kind.__setattr__ is not object.__setattr__ or is_a(class_attribute(kind, name), property)
    return is_plain and not has_setter and package_of(kind) != "clarrays"


def _may_read_attributes(function: Any, arguments: list[Value], names: frozenset[str]) -> bool:
    if function is getattr and len(arguments) > 1 and type(name := arguments[1].object) is str:
        return name in names
    return takes_any_attribute(function)


def _is_fixed(x: Value) -> bool:
    return x is _TIME or type(x.object) in PLAIN
