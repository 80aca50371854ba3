"""The record of one call of a function under `jit`, in which operations are noted and not run."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar, copy_context
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from clarrays._core.layout import Layout
from clarrays._core.storage import Storage
from clarrays._runtime.device import Device

if TYPE_CHECKING:
    from clarrays._core.array import CLArray
    from clarrays._core.op import Op
    from clarrays._core.traced_number import Numbers

# Starts checking an array's values, and returns the function that waits for the answer and may raise.
Checker: TypeAlias = "Callable[[CLArray], Callable[[], None]]"

Result = TypeVar("Result")

open_traces: set[object] = set()  # their tokens, from any thread; while it is empty, nothing else needs asking
_active: ContextVar[Trace | None] = ContextVar("clarrays_trace", default=None)

ESCAPED = (
    "jit: this value was made inside a jitted function and has escaped from it; "
    "return it, or write it into an array that exists outside, as in `array[...] = value`"
)


def active_trace() -> Trace | None:
    return _active.get()


def run_in(trace: Trace | None, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function with `trace` as this thread's. With None, operations run at once.

    It gets a context of its own, which Python leaves whatever happens. A `with` block can be cut short by Ctrl-C.
    """
    context = copy_context()
    context.run(_active.set, trace)
    try:
        if trace:
            open_traces.add(trace.token)
        return context.run(function, *arguments)
    finally:
        if trace:
            open_traces.discard(trace.token)


def untraced(function: Callable[..., Result]) -> Callable[..., Result]:
    """Decorates a function whose operations run at once, also under `jit`."""
    return wraps(function)(lambda *arguments: run_in(None, function, *arguments))


class TracedStorage(Storage):
    """A storage with no memory, which stands for the one that each later call will have."""

    __slots__ = ("token",)

    def __init__(self, token: object, device: Device, layout: Layout) -> None:
        self.token, self.device, self.layout, self.nodes, self.watchers = token, device, layout, (), None

    @property
    def buffer(self) -> Any:
        raise TypeError(ESCAPED)


class Call(NamedTuple):
    """One call of `bind`."""

    op: Op
    plan: Any
    inputs: Sequence[Any]
    result: CLArray
    has_out: bool  # the result was passed in, and not made by the plan


class Check(NamedTuple):
    checker: Checker
    array: CLArray


class Assumption(NamedTuple):
    """The trace holds as long as `function(*arrays)` is `answer`."""

    function: Callable[..., Any]
    arrays: Sequence[CLArray]
    answer: Any


class Trace:
    def __init__(self, numbers: Numbers) -> None:
        self.token = object()  # marks its storages, without their keeping it alive
        self.numbers = numbers
        self.steps: list[Call | Check] = []
        self.has_custom_rules = False
        self.assumptions: list[Assumption] = []
        self.captured: dict[Storage, TracedStorage] = {}  # the real storages that it uses, other than arguments
        self.constants: set[Storage] = set()  # those of them that it uploaded itself
        self.hosts: list[np.ndarray] = []  # NumPy arrays whose values it has taken in
        # For a storage that has not been written to: the real one with its values, and the byte it starts at there.
        self.origins: dict[Storage, tuple[Storage, int]] = {}

    def new_storage(self, device: Device, layout: Layout) -> TracedStorage:
        return TracedStorage(self.token, device, layout)

    def owns(self, storage: Storage) -> bool:
        return isinstance(storage, TracedStorage) and storage.token is self.token

    def stand_in(self, storage: Storage) -> Storage:
        """The traced storage for any that the function uses."""
        if isinstance(storage, TracedStorage):
            if storage.token is not self.token:
                raise TypeError(ESCAPED)
            return storage
        if storage not in self.captured:
            self.captured[storage] = self.new_storage(storage.device, storage.layout)
            self.origins[self.captured[storage]] = storage, 0
        return self.captured[storage]


def users_frames() -> Iterator[traceback.FrameSummary]:
    """The calls under way that are not this library's or NumPy's, the innermost first."""
    libraries = {Path(__file__).parent.parent, Path(np.__file__).parent}
    return (f for f in reversed(traceback.extract_stack()) if libraries.isdisjoint(Path(f.filename).parents))


def refuse_host_read() -> TypeError:
    frame = next(users_frames())
    return TypeError(
        f"jit: line {frame.lineno} of {frame.filename} needs an array's values on the host, which has none while "
        f"the function is traced:\n    {frame.line}\n"
        "Printing, `if`, `float`, `get` and shapes that depend on data, as a mask's does, all do that. "
        "Use clarrays.where, return the array, or move the line out of the jitted function."
    )
