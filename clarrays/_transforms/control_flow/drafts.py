"""From a Python function to a `Body`, and to the arrays from outside that it is to be run on."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, view_of
from clarrays._core.layout import Layout, contiguous
from clarrays._core.stack import Repetition, adopted, run_in
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check, Trace
from clarrays._core.traced_number import TracedNumber, is_per_call
from clarrays._core.views import parts_of, storage_of
from clarrays._fusion.nodes import scalar_key
from clarrays._primitives.map.filling import copied_as
from clarrays._primitives.map.op import Map
from clarrays._runtime.device import Device
from clarrays._transforms.control_flow.body import Body, Ref, Step, needed_for, written_by

_MOST_SHARED_BODIES = 64


class Draft(NamedTuple):
    """A body whose slots are in no order yet. Some are its own arguments, and some stand for arrays from outside."""

    body: Body
    arguments: Sequence[int]
    outside: dict[int, CLArray]

    def with_parts(self, **parts: Any) -> Draft:
        """With other steps or results, less the steps that then serve nothing."""
        body = replace(self.body, **parts)
        steps = needed_for(body.steps, [*self.outside, *(x.slot for x in body.results)])
        return self._replace(body=replace(body, steps=steps))

    @property
    def used(self) -> dict[int, None]:
        """The slots that it uses, in the order of their first use."""
        slots = (slot for step in self.body.steps for slot in (*step.reads, *step.writes))
        return dict.fromkeys([*slots, *(x.slot for x in self.body.results)])


def drafted(
    function: Callable[..., Sequence[CLArray]],
    layouts: Sequence[Layout],
    device: Device,
    number: Callable[[Sequence[CLArray]], CLArray] | None = None,
) -> Draft:
    """Trace `function` on an argument of each layout. For a loop, `number(arguments)` tells which step it is."""
    trace = Trace(is_body=True)
    arguments = [view_of(trace.new_storage(device, layout), layout, 0) for layout in layouts]
    if number:
        trace.repetitions += (Repetition(trace.depth, partial(number, arguments)),)
    results = run_in(trace, lambda: list(map(adopted, function(*arguments))))
    if trace.parent and trace.has_custom_rules:
        trace.parent.has_custom_rules = True
    return _Numbering(trace, arguments).draft(results, device)


def derived(function: Callable[[], Sequence[CLArray]], device: Device) -> Draft:
    """A body with no arguments, which a transform makes of another."""
    return drafted(function, [], device, refuse_draws)


def refuse_draws(arguments: Sequence[CLArray]) -> CLArray:
    """For a body that a transform makes of another, in which only a user's gradient rule can still draw."""
    raise TypeError("a custom rule cannot draw random numbers in a loop, branch or checkpoint; pass them in")


class _Numbering:
    def __init__(self, trace: Trace, arguments: Sequence[CLArray]) -> None:
        self._trace, self._count = trace, len(arguments)
        self._slots = {storage_of(x): slot for slot, x in enumerate(arguments)}
        self._numbers: dict[Any, CLArray] = {}
        # Outside `jit` there is no later call, so what each call would supply is fetched now.
        self._values = None if trace.parent else trace.numbers.with_effects([])

    def draft(self, returned: Sequence[CLArray], default: Device) -> Draft:
        trace = self._trace
        steps, results = tuple(map(self._step, trace.steps)), tuple(map(self._ref, returned))
        captured = {self._slots[own]: theirs for theirs, own in trace.captured.items() if own in self._slots}
        consulted = {self._slots.get(storage) for storage in trace.consulted}
        if consulted & written_by(steps) & captured.keys():
            raise TypeError("a mask or index that fixes a shape is changed inside a loop or branch; use clarrays.where")
        devices = dict.fromkeys(storage.device for storage in list(self._slots)[self._count :])
        if len(devices) > 1:
            raise ValueError(f"a loop or branch must stay on one device, but this one uses {list(devices)}")
        body = Body(next(iter(devices), default), tuple(x.layout for x in self._slots), 0, steps, results)
        outside = {slot: view_of(storage, storage.layout, 0) for slot, storage in captured.items()}
        return Draft(body, range(self._count), outside).with_parts()

    def _ref(self, x: CLArray) -> Ref:
        storage, layout, offset = parts_of(x)
        return Ref(self._slots.setdefault(storage, len(self._slots)), layout, offset)

    def _step(self, step: Call | Check) -> Step:
        if isinstance(step, Check):
            return Step(step._replace(array=None), (self._ref(step.array),))  # type: ignore[arg-type]
        inputs = [self._on_device(x, step, place) if is_per_call(x) else x for place, x in enumerate(step.inputs)]
        refs = tuple(self._ref(x) if type(x) is CLArray else x for x in inputs)
        return Step(step.op, refs, tuple(map(self._ref, step.results)), tuple(step.were_given))

    def _on_device(self, number: TracedNumber, call: Call, place: int) -> Any:
        """A number that changes from call to call becomes an array from outside, so that no body has any."""
        is_map = isinstance(call.op, Map)
        dtype = call.plan.expression.inputs[call.op.counts + place].type.dtype if is_map else call.results[0].dtype  # type: ignore[attr-defined]
        key = scalar_key(number), dtype
        if key not in self._numbers:
            value = number if self._values is None else self._values[number._place]
            self._numbers[key] = self._trace.adopt(copied_as(value, contiguous(dtype, ()), call.plan.device))
        return self._numbers[key]


class Closure(NamedTuple):
    """Bodies that have the same parameters, and the whole storages to pass for those that come from outside."""

    bodies: tuple[Body, ...]
    reads: list[CLArray]
    writes: list[CLArray]


def closed(*drafts: Draft) -> Closure:
    read: dict[Storage, CLArray] = {}
    written: dict[Storage, CLArray] = {}
    for draft in drafts:
        changed = written_by(draft.body.steps)
        for slot in filter(draft.outside.__contains__, draft.used):
            x = adopted(draft.outside[slot])
            (written if slot in changed else read)[storage_of(x)] = x
    reads, writes = [x for storage, x in read.items() if storage not in written], list(written.values())
    return Closure(tuple(_shared(_ordered(draft, reads + writes)) for draft in drafts), reads, writes)


def _ordered(draft: Draft, outside: Sequence[CLArray]) -> Body:
    body, count = draft.body, len(draft.arguments)
    places = {storage_of(x): place for place, x in enumerate(outside, count)}
    layouts = [*(body.layouts[slot] for slot in draft.arguments), *(storage_of(x).layout for x in outside)]
    new, parameters = {slot: place for place, slot in enumerate(draft.arguments)}, len(layouts)
    for slot in draft.used:
        if slot in draft.outside:
            new[slot] = places[storage_of(adopted(draft.outside[slot]))]
        elif slot not in new:
            new[slot] = len(layouts)
            layouts.append(body.layouts[slot])

    def moved(items: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(x._replace(slot=new[x.slot]) if isinstance(x, Ref) else x for x in items)

    steps = tuple(step._replace(inputs=moved(step.inputs), results=moved(step.results)) for step in body.steps)
    return Body(body.device, tuple(layouts), parameters, steps, moved(body.results))


def _shared(body: Body) -> Body:
    """An equal body from an earlier call, whose plans are ready. One that would keep memory alive is not kept."""
    if any(getattr(op, "holds_memory", False) for op in body.all_ops):
        return body
    steps = tuple(
        (
            step.op.identity if step.is_check else step.op,
            tuple(x if isinstance(x, Ref) else scalar_key(x) for x in step.inputs),
            *step[2:],
        )
        for step in body.steps
    )
    return _holder((body.device, body.layouts, body.parameters, steps, body.results)).setdefault("body", body)


@lru_cache(maxsize=_MOST_SHARED_BODIES)
def _holder(key: Hashable) -> dict[str, Body]:
    return {}
