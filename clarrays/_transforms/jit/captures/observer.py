"""Runs a function under Python's tracing hook, and forwards events to any debugger or coverage tool that had it."""

from __future__ import annotations

import gc
import random
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from clarrays._core.stack import active_trace
from clarrays._core.trees import branches_of, fields_of, tree_map
from clarrays._transforms.jit.captures.bytecode import FrameReader
from clarrays._transforms.jit.captures.libraries import SILENT, is_opaque, is_standard, package
from clarrays._transforms.jit.captures.outside import Outside
from clarrays._transforms.jit.captures.values import Values

_TREE_MAP, _ENTROPY = tree_map.__code__, random.SystemRandom.getrandbits.__code__
_BRANCHES_OF, _FIELDS_OF = branches_of.__code__, fields_of.__code__
_OPENERS = frozenset(id(method.__code__) for method in (Path.open, Path.read_text, Path.read_bytes))


def observed(outside: Outside, call: Callable[[], Any]) -> Any:
    """The result of `call`, with what it read and wrote noted in `outside`."""
    observer = _Observer(outside)
    try:
        observer.start()
        return sys.call_tracing(call, ())  # a debugger's prompt would otherwise mute the hook
    finally:
        try:
            observer.stop()
        finally:
            observer.stop()  # in case Ctrl-C cut the first short


class _Observer:
    def __init__(self, outside: Outside) -> None:
        self._outside, self._values = outside, Values(outside)
        self._theirs: Any = sys.gettrace()
        self._hook: Any = self._on_call  # one object, to be recognised later
        self._followed: set[FrameType] = set()
        self._root = sys._getframe(1)
        self._was_collecting = gc.isenabled()

    def start(self) -> None:
        gc.disable()  # the callbacks and finalisers that it runs would be taken for the function's own work
        # Python 3.12 reports instructions only if some frame has asked for them before the hook is set.
        # That frame has ended: early 3.12 crashes in one that runs on without a hook, while another thread has one.
        (lambda: sys._getframe())().f_trace_opcodes = True
        sys.settrace(self._hook)

    def stop(self) -> None:
        if self._hook is None:
            return
        current = sys.gettrace()
        if current is not self._hook or self._followed:
            self._outside.unrepeatable = "a debugger hid what it reads"
        if current is self._hook or current is None:
            sys.settrace(self._theirs)
        if self._was_collecting:
            gc.enable()
        self._hook = self._root = None  # type: ignore[assignment]

    def _forward(self, hook: Any, frame: FrameType, event: str, argument: Any) -> Any:
        """Pass an event to the other tool. If that replaces or removes the hook, the change is put off until `stop`."""
        local = hook(frame, event, argument)
        if self._hook and sys.gettrace() is not self._hook:
            self._theirs = sys.gettrace()
            sys.settrace(self._hook)
        return local

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        theirs = self._theirs and self._forward(self._theirs, frame, event, argument)
        code = frame.f_code
        if code is _TREE_MAP or code is _BRANCHES_OF:
            self._outside.lose(frame.f_locals["tree"], "an argument")
        elif code is _FIELDS_OF:
            self._outside.read_all_attributes(frame.f_locals["record"], "an argument")
        elif code is _ENTROPY and _package_of(frame.f_back) != "clarrays" and not self._is_silenced(frame):
            self._outside.unrepeatable = "it makes a random generator without a seed"
        elif id(code) in _OPENERS and frame.f_back in self._followed:
            self._outside.unrepeatable = "it opens a file"
        elif not is_opaque(frame.f_globals.get("__name__")) and active_trace() and not self._is_silenced(frame):
            return theirs if self._works_for_clarrays(frame) else self._follow(frame, theirs)
        return theirs

    def _is_silenced(self, frame: FrameType) -> bool:
        caller = frame.f_back
        while caller and caller is not self._root and caller not in self._followed:
            if _package_of(caller) in SILENT:
                return True
            caller = caller.f_back
        return False

    def _works_for_clarrays(self, frame: FrameType) -> bool:
        """Whether it is the standard library's code, such as a named tuple's, and our own code has called it."""
        if self._outside.knows(frame.f_code):  # the user's function may be made of such code
            return False
        caller: FrameType | None = frame
        while caller and caller not in self._followed and is_standard(_package_of(caller)):
            caller = caller.f_back
        return caller is not frame and _package_of(caller) == "clarrays"

    def _follow(self, frame: FrameType, theirs: Any) -> Any:
        self._outside.enter(frame.f_code)
        self._followed.add(frame)
        reader = FrameReader(self._values, frame)

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "opcode":
                reader.before_instruction(frame)
                return None  # which keeps this function as the frame's
            if theirs:
                own = frame.f_trace
                self._forward(theirs, frame, event, argument)
                frame.f_trace = own
            if event == "return":  # or yield
                reader.lose_stack()
                self._followed.discard(frame)
                frame.f_trace, frame.f_trace_opcodes, frame.f_trace_lines = theirs, False, True
            return None

        frame.f_trace = on_event  # Python 3.13 needs it before the next line
        frame.f_trace_opcodes, frame.f_trace_lines = True, bool(theirs)
        return on_event


def _package_of(frame: FrameType | None) -> str:
    return package(frame and frame.f_globals.get("__name__"))
