"""Runs a function under Python's tracing hook, and forwards events to any debugger or coverage tool that had it."""

from __future__ import annotations

import gc
import sys
from abc import ABCMeta
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import resolve_name
from threading import RLock
from types import CodeType, FrameType
from typing import Any

from clarrays._core.op import users_rule
from clarrays._core.stack import Result
from clarrays._core.trees import branches_of, fields_of, tree_map
from clarrays._core.views import note_question_about_memory
from clarrays._transforms.captures.bytecode import FrameReader
from clarrays._transforms.captures.clocks import TimedOutside, TimeReader
from clarrays._transforms.captures.kinds import LOGGING_CODE, UNFOLLOWED, package_with
from clarrays._transforms.captures.outside import Outside

_RUNTIME = "clarrays._runtime"  # it counts as a package, as it calls the driver and never a user's code
# These are not followed. What they read is lost when it is passed to them, or when they open it as a tree.
_TRUSTED = UNFOLLOWED | {"clarrays", _RUNTIME}
_TREE_MAP, _BRANCHES_OF, _FIELDS_OF = tree_map.__code__, branches_of.__code__, fields_of.__code__
_USERS_RULE, _SUBCLASS_CHECK = users_rule.__code__, ABCMeta.__subclasscheck__.__code__
_IMPORT_MODULE = import_module.__code__
# When clarrays calls these, all that they call in turn is ignored.
_SILENT = (UNFOLLOWED - {"numpy"}) | {_RUNTIME, "logging", "ml_dtypes", "warnings"}
_WEAK_REFERENCES = ("weakref", "_weakrefset")  # their callbacks run in whichever frame drops an object
_DEBUGGERS = ("bdb", "pdb")

_packages: dict[Any, tuple[int, str]] = {}  # by the name of a module, with the `id` of its variables
# The globals of the trusted code that has nothing to tell, by the code's `id`. The list keeps those `id`s taken.
_quiet_globals: dict[int, dict[str, Any]] = {}
_quiet_codes: list[CodeType] = []
_MOST_QUIET_CODES = 8192


def observed(outside: Outside, call: Callable[[], Result]) -> Result:
    """The result of `call`, with what it touched noted in `outside`."""
    running = getattr(sys.gettrace(), "__self__", None)
    observer = running if type(running) is _Observer else _Observer()
    try:
        observer.join(outside)
        return call()
    finally:
        try:
            observer.leave(outside)
        finally:
            observer.leave(outside)  # in case Ctrl-C cut the first short


def _probe() -> None:
    """Called to see whether the hook works. At a debugger's prompt it does not."""


class _Collector:
    """Keeps garbage collection off while any thread observes, as its callbacks would pass for the function's work."""

    def __init__(self) -> None:
        self._lock, self._observers, self._was_on = RLock(), set[object](), False

    def pause(self, observer: _Observer) -> None:
        with self._lock:
            self._observers.add(observer)
            self._was_on |= gc.isenabled()
            gc.disable()

    def resume(self, observer: _Observer) -> None:
        with self._lock:
            self._observers.discard(observer)
            if self._was_on and not self._observers:
                gc.enable()
                self._was_on = False


_collector = _Collector()


class _Observer:
    """One thread's hook. It serves the function that set it, and the bodies that run inside that function."""

    def __init__(self) -> None:
        self._outsides: list[Outside] = []
        self._theirs: Any = sys.gettrace()
        self._hook: Any = self._on_call  # one object, to be recognised later
        self._followed: dict[FrameType, _Followed] = {}
        self._has_seen_probe = False

    def join(self, outside: Outside) -> None:
        outside.root = sys._getframe(1)
        self._outsides.append(outside)
        _collector.pause(self)
        if sys.gettrace() is not self._hook:
            # Python 3.12 reports instructions only if some frame has asked for them before the hook is set. That
            # frame has ended: early 3.12 crashes in one that runs on without a hook, while another thread has one.
            (lambda: sys._getframe())().f_trace_opcodes = True
            sys.settrace(self._hook)
        self._has_seen_probe = False
        _probe()
        if not self._has_seen_probe:
            outside.go_unobserved()

    def leave(self, outside: Outside) -> None:
        outside.frame = outside.root = None
        if outside in self._outsides:
            is_cut_short = sys.gettrace() is not self._hook or (self._followed and self._outsides == [outside])
            if is_cut_short and outside.is_following:
                outside.go_unobserved()
            self._outsides.remove(outside)
        self.stop_if_idle()

    def stop_if_idle(self) -> None:
        if self._hook is None or any(outside.is_following for outside in self._outsides):
            return
        for frame, followed in list(self._followed.items()):
            followed.release(frame)
        if sys.gettrace() in (self._hook, None):
            sys.settrace(self._theirs)
        _collector.resume(self)
        self._hook = None

    def forward(self, hook: Any, frame: FrameType, event: str, argument: Any) -> Any:
        """Pass an event to the other tool. If that replaces or removes the hook, the change is put off to the end."""
        local = hook(frame, event, argument)
        if self._hook and sys.gettrace() is not self._hook:
            self._theirs = sys.gettrace()
            sys.settrace(self._hook)
        return local

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if _quiet_globals.get(id(frame.f_code)) is frame.f_globals and not self._theirs:
            return None  # this is by far the most common event
        theirs = self._theirs and self.forward(self._theirs, frame, event, argument)
        code, name = frame.f_code, _package_of(frame)
        if name in _TRUSTED:
            if code is _TREE_MAP or code is _BRANCHES_OF or code is _FIELDS_OF:
                self.tell_all(_open_tree, frame)
            elif code is _USERS_RULE:
                self.tell_all(_meet_rule, frame)
            elif code is _IMPORT_MODULE:
                self.tell_all(_meet_import, frame)
            elif code is note_question_about_memory.__code__:
                self.tell_all(lambda outside, _: outside.ask_about_memory(), frame)
            elif code is _probe.__code__:
                self._has_seen_probe = True
            elif id(code) not in _quiet_globals and len(_quiet_codes) < _MOST_QUIET_CODES:
                _quiet_codes.append(code)
                _quiet_globals[id(code)] = frame.f_globals
        elif name in _DEBUGGERS:
            for outside in self._outsides:
                outside.go_unobserved()
                outside.is_following = False
            self.stop_if_idle()
        elif not self._is_the_functions_work(frame, name):
            pass
        elif sys.version_info[:2] == (3, 12) and not set(code.co_freevars).isdisjoint(
            code.co_varnames + code.co_cellvars
        ):
            # A look at this frame's variables would write one of the two with that name over the other.
            deed = "calls a function in which a comprehension reuses the name of an enclosing variable"
            self.tell_all(lambda outside, _: outside.miss(deed), frame)
        else:
            followed = self._followed[frame] = _Followed(self, self._followed, frame, theirs)
            # The first check against an abstract class asks all its subclasses, which the function never uses.
            if not (code is _SUBCLASS_CHECK and frame.f_back and frame.f_back.f_code is code):
                self.tell_all(followed.add_reader, frame)
            return frame.f_trace
        return theirs

    def tell_all(self, tell: Callable[[Outside, FrameType], None], frame: FrameType) -> None:
        for outside in self._outsides:
            if outside.is_following:
                try:
                    tell(outside, frame)
                except Exception as error:  # a fault of ours, or of an odd object, must not reach the function
                    outside.give_up(f"could not be followed ({error!r})")
        self.stop_if_idle()

    def _is_the_functions_work(self, frame: FrameType, name: str) -> bool:
        """And not that of clarrays, of printing or logging, or of an import."""
        code, caller = frame.f_code, frame.f_back
        is_known = any(outside.knows(code) for outside in self._outsides)
        if id(code) in LOGGING_CODE or (name in _WEAK_REFERENCES and not is_known):
            return False
        is_standard = name in sys.stdlib_module_names or name.startswith("namedtuple_")
        if caller not in self._followed and (is_standard or name in _SILENT) and not is_known:
            return False
        root = self._outsides[-1].root
        while caller and caller is not root and caller not in self._followed:
            if _package_of(caller) in _SILENT:
                return False
            caller = caller.f_back
        return not (caller in self._followed and self._followed[caller].is_silent)


class _Followed:
    """A frame whose instructions are reported, to a reader for each function that it is part of."""

    def __init__(self, observer: _Observer, among: dict[FrameType, _Followed], frame: FrameType, theirs: Any) -> None:
        self._observer, self._among, self._theirs = observer, among, theirs
        self._readers: dict[Outside, FrameReader] = {}
        frame.f_trace = self  # Python 3.13 needs it before the next line
        frame.f_trace_opcodes, frame.f_trace_lines = True, bool(theirs)

    @property
    def is_silent(self) -> bool:
        return any(reader.is_silent for outside, reader in self._readers.items() if outside.is_following)

    def add_reader(self, outside: Outside, frame: FrameType) -> None:
        reader = TimeReader(outside, frame) if isinstance(outside, TimedOutside) else FrameReader(outside, frame)
        self._readers[outside] = reader

    def __call__(self, frame: FrameType, event: str, argument: Any) -> None:
        """Returning None keeps the frame's hook as it is."""
        if event == "opcode":
            for outside, reader in self._readers.items():  # as `tell_all` does, which costs as much as most readings
                if outside.is_following:
                    try:
                        reader.before_instruction(frame)
                    except Exception as error:
                        outside.give_up(f"could not be followed ({error!r})")
                    if not outside.is_following:
                        self._observer.stop_if_idle()
            return
        if self._theirs:
            self._observer.forward(self._theirs, frame, event, argument)
            frame.f_trace = self
        if event == "return":
            self._observer.tell_all(partial(self._after_return, argument), frame)
        if event == "exception":
            for outside in self._readers:
                outside.raised.append(argument[0])
        if event != "line":  # a return, a yield or an exception
            self._observer.tell_all(self._lose_track_of_stack, frame)
        if event == "return":
            self.release(frame)

    def _after_return(self, result: Any, outside: Outside, frame: FrameType) -> None:
        if outside in self._readers:
            self._readers[outside].after_return(frame, result)

    def _lose_track_of_stack(self, outside: Outside, frame: FrameType) -> None:
        if outside in self._readers:
            self._readers[outside].lose_stack()

    def release(self, frame: FrameType) -> None:
        self._among.pop(frame, None)
        self._readers = {}
        frame.f_trace_opcodes, frame.f_trace_lines = False, True
        theirs = self._theirs
        if frame.f_trace is self:
            frame.f_trace = theirs
        # Since Python 3.13, that has silenced every frame of this code, as in a recursion.
        if twin := next((other for other in reversed(self._among) if other.f_code is frame.f_code), None):
            twin.f_trace_opcodes = True


def _open_tree(outside: Outside, frame: FrameType) -> None:
    if frame.f_code is _FIELDS_OF:
        outside.read_all_attributes(frame.f_locals["record"], "an argument")
    else:
        outside.lose_track_of(frame.f_locals["tree"], "an argument")


def _meet_rule(outside: Outside, frame: FrameType) -> None:
    outside.lose_track_of(outside.add(frame.f_locals["rule"], "a gradient's rule"), "a gradient's rule")


def _meet_import(outside: Outside, frame: FrameType) -> None:
    with suppress(Exception):  # the function is about to meet this error itself
        outside.note_import(resolve_name(frame.f_locals["name"], frame.f_locals["package"]))


def _package_of(frame: FrameType) -> str:
    variables = frame.f_globals
    module = variables.get("__name__")
    known, name = _packages.get(module, (None, ""))
    if known != id(variables):  # code may run in a copy of a module's variables
        name = _RUNTIME if str(module).startswith(_RUNTIME) else package_with(variables)
        if getattr(sys.modules.get(str(module)), "__dict__", None) is variables:
            _packages[module] = id(variables), name
    return name
