"""How a trace computed an array. That can prove two arrays equal without their values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from clarrays._core.array import CLArray
from clarrays._core.examples import for_all_examples
from clarrays._core.layout import Layout
from clarrays._core.op import Op
from clarrays._core.stack import active_trace, adopted
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Trace
from clarrays._core.views import parts_of
from clarrays._fusion.nodes import scalar_key


@dataclass(frozen=True, eq=False)
class Contents:
    """What a storage holds after a call. Equal calls share one of these. An input's has no operation."""

    time: int = 0  # later than that of every input
    op: Op | None = None
    plan: Any = None
    inputs: tuple[Any, ...] = ()  # a `Provenance` for each array, and the scalars
    written: tuple[Layout, int] | None = None  # the layout and offset of the call's result
    checks: set[Any] = field(default_factory=set)  # those that the trace already makes of it


class Provenance(NamedTuple):
    """A view of a storage at one moment. Arrays with equal provenances have equal values."""

    contents: Contents
    layout: Layout
    offset: int


class _History:
    """The contents of each of a trace's storages. It reads each step once, and only when it is asked."""

    def __init__(self) -> None:
        self._steps_read = 0
        self._held: dict[Storage, Contents] = {}
        self._by_call: dict[Any, Contents] = {}

    def catch_up(self, trace: Trace) -> None:
        for step in trace.steps[self._steps_read :]:
            if isinstance(step, Call):
                self._read(step)
        self._steps_read = len(trace.steps)

    def of(self, x: CLArray) -> Provenance:
        storage, layout, offset = parts_of(x)
        return Provenance(self._held.setdefault(storage, Contents()), layout, offset)

    def _read(self, call: Call) -> None:
        inputs = tuple(self.of(x) if type(x) is CLArray else x for x in call.inputs)
        operands = tuple(x if type(x) is Provenance else scalar_key(x) for x in inputs)
        overwritten = tuple(map(self.of, call.overwritten))
        for place, result in enumerate(call.results):
            storage, layout, offset = parts_of(result)
            key = call.op, operands, overwritten, place, layout, offset
            new = Contents(len(self._by_call) + 1, call.op, call.plan, inputs, (layout, offset))
            self._held[storage] = self._by_call.setdefault(key, new)


_histories: WeakKeyDictionary[Trace, _History] = WeakKeyDictionary()


def provenance_of(x: CLArray) -> Provenance | None:
    """None outside a trace."""
    trace = active_trace()
    if trace is None:
        return None
    x, history = trace.adopt(for_all_examples(adopted(x))), _histories.setdefault(trace, _History())
    history.catch_up(trace)
    return history.of(x)


def is_new_check(x: CLArray, allowed: range) -> bool:
    """Note that `x` is about to be checked. False if the trace already makes the same check of the same values."""
    if (provenance := provenance_of(x)) is None:
        return True
    check, made = (provenance.layout, provenance.offset, allowed), provenance.contents.checks
    is_new = check not in made
    made.add(check)
    return is_new
