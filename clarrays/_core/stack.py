"""The stack of open transforms. `bind` passes each call through them, the innermost first.

A trace sees every call that its thread makes while it is open. The other transforms mark storages, and see the calls
that use those, from any thread. A *scope* is what a thread's code can tell of the transforms around it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from clarrays._core.array import CLArray
    from clarrays._core.op import Op
    from clarrays._core.storage import Storage
    from clarrays._core.trace import Trace
    from clarrays._core.windows import Window

Outs: TypeAlias = "Sequence[CLArray | None]"  # for each result, the array to write it to, or None for a new one
Binder: TypeAlias = "Callable[[Op, Sequence[Any], Outs], Sequence[CLArray]]"
Result = TypeVar("Result")

# The depths of all open transforms, from any thread. While it is empty, `bind` skips the stack.
open_transforms: set[int] = set()
_depths = itertools.count()
_innermost: ContextVar[Scope | None] = ContextVar("clarrays_scope", default=None)


def next_depth() -> int:
    """A number above the depth of every transform that is open now, and below that of any that opens later."""
    return next(_depths)


class Transform:
    def __init__(self) -> None:
        self.depth = next_depth()  # a nested transform has a greater depth than those around it
        self.outer = _innermost.get()

    def apply(self, op: Op, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        """The results of one call. `below` passes a call on to the rest of the stack, and then to the device."""
        raise NotImplementedError

    def check_operands(self, inputs: Sequence[Any], outs: Outs) -> None:
        """A batch is shown every call that its function makes, and may refuse one."""


class Repetition(NamedTuple):
    """A loop or a batch. Its code is run once, but stands for many runs, which must draw different random numbers."""

    depth: int
    number: Callable[[], CLArray]  # gives a 0-d integer array that tells the runs apart


class Scope(Transform):
    def __init__(self, outer: Scope | None) -> None:
        super().__init__()
        self.outer = outer
        self.batches: tuple[Transform, ...] = outer.batches if outer else ()
        self.repetitions: tuple[Repetition, ...] = outer.repetitions if outer else ()
        self.hidden: tuple[range, ...] = outer.hidden if outer else ()  # the depths of transforms that see nothing
        # Views whose place is on the device, by the storage of each one's handle. Nested scopes share them.
        self.windows: WeakKeyDictionary[Storage, Window] = outer.windows if outer else WeakKeyDictionary()
        self.refusals: list[str] = []  # the errors that its function has met, and that eager code would not

    @property
    def trace(self) -> Trace | None:
        """This scope if it is a trace, or else the innermost trace around it."""
        return self.outer.trace if self.outer else None


def innermost_scope() -> Scope | None:
    return _innermost.get()


def active_trace() -> Trace | None:
    scope = _innermost.get()
    return scope.trace if scope else None


def adopted(x: Any) -> Any:
    """An operand as the calls in the active trace see it. A view of a window becomes a read-only copy."""
    scope = _innermost.get()
    if scope is None:
        return x
    if scope.windows and hasattr(x, "_storage") and (window := scope.windows.get(x._storage)):
        x = window.copy_of(x)
    trace = scope.trace
    return trace.adopt(x) if trace else x


def beneath(transform: Transform, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a transform's own rule. Only the transforms outside that one see what it does."""
    scope = Scope(transform.outer)
    scope.hidden += (range(transform.depth, scope.depth),)
    if caller := _innermost.get():
        scope.refusals = caller.refusals
    return run_in(scope, function, *arguments)


def run_in(scope: Scope | None, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function with `scope` as this thread's innermost. With None, operations run at once.

    It runs in a copy of the context, which Python always restores. Ctrl-C could interrupt a `with` block's exit.
    """
    context = copy_context()
    context.run(_innermost.set, scope)
    try:
        if scope:
            open_transforms.add(scope.depth)
        result = context.run(function, *arguments)
        if scope and scope.refusals:
            raise TypeError(f"{scope.refusals[0]}\nThis error was caught, but the way taken then is not eager code's.")
        return result
    finally:
        if scope:
            open_transforms.discard(scope.depth)


def untraced(function: Callable[..., Result]) -> Callable[..., Result]:
    """Decorates a function whose operations run at once, also under `jit`."""
    return wraps(function)(lambda *arguments: run_in(None, function, *arguments))
