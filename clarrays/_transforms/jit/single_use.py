"""Runs a trace that serves only the call which made it. Its kernels are those of an earlier trace of the same shape."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from clarrays._codegen.walk import ceil_div
from clarrays._core.array import CLArray, view_of
from clarrays._core.layout import Layout, byte_range, contiguous
from clarrays._core.saved import move_watchers
from clarrays._core.stack import adopted, run_in
from clarrays._core.storage import Storage, TracedStorage
from clarrays._core.trace import Call, Check, Trace
from clarrays._core.traced_number import Numbers, is_per_call, value_of
from clarrays._core.trees import tree_map
from clarrays._core.views import become, parts_of, storage_of
from clarrays._fusion.nodes import scalar_key
from clarrays._transforms.control_flow.stages import Runnable
from clarrays._transforms.jit.long_traces.compiling import compiled
from clarrays._transforms.jit.traced_call import TracedCall

_MOST_STRUCTURES = 16

Origins: TypeAlias = dict[Storage, Storage]  # the real storage for each one that the trace captured


class _Compiled(NamedTuple):
    replay: Runnable
    result_slots: list[int]


class SingleUseTraces:
    def __init__(self) -> None:
        self._compiled: dict[Hashable, _Compiled] = {}

    def run(self, call: TracedCall) -> Any:
        """Each array that outlives the trace gets its values, wherever the function has left it.

        To tell which those are, this empties `call`. Nothing else may hold its trace.
        """
        result = _result_of(call)
        origins: Origins = {own: real for real, own in call.trace.captured.items()}
        structure = _Structure(call.trace, origins)
        stand_ins = [(weakref.ref(own), origin) for own, origin in origins.items()]
        vars(call).clear()
        del origins
        kept = {slot: storage for slot, held in structure.made if (storage := held())}
        compiled = self._compiled_for(structure, tuple(kept))
        storages = compiled.replay.run(structure.inputs, structure.starts, structure.numbers)
        for storage, slot in zip(kept.values(), compiled.result_slots, strict=True):
            storage.become(storages[slot])
        _settle({own: origin for held, origin in stand_ins if (own := held())})
        return result

    def _compiled_for(self, structure: _Structure, kept: tuple[int, ...]) -> _Compiled:
        key = structure.key, kept
        compiled = self._compiled.pop(key, None) or structure.compiled(kept)
        self._compiled[key] = compiled
        for oldest in list(self._compiled)[:-_MOST_STRUCTURES]:
            self._compiled.pop(oldest, None)
        return compiled


def _result_of(call: TracedCall) -> Any:
    """With the values of any slices whose start is on the device."""
    if call.error or not call.trace.windows:
        return call.result

    def real(x: Any) -> Any:
        is_window = type(x) is CLArray and storage_of(x) in call.trace.windows
        return run_in(call.trace, adopted, x) if is_window else x

    return tree_map(real, call.result, call.is_whole, keeps_cached=True)


class _Structure:
    """A trace's steps on numbered storages and numbered scalars. The first storages are parts of the real `inputs`.

    So `key` is the same for a trace with other scalars, other arrays, or other slices of those.
    """

    def __init__(self, trace: Trace, origins: Origins) -> None:
        self._effects, self._origins = trace.numbers.with_effects([]), origins
        self._scalars: dict[Hashable, int] = {}
        self.numbers: list[Any] = []
        spans = _spans(trace.steps, origins)
        self.inputs, self.starts = list(spans), [start for start, _ in spans.values()]
        self._slots = {x: slot for slot, x in enumerate(spans)}
        self._steps = tuple(map(self._numbered, trace.steps))
        self._rest = [step._replace(array=None) if isinstance(step, Check) else step.plan for step in trace.steps]  # type: ignore[arg-type]
        # A window's handle has no values of its own.
        made = (x for held in trace.made if (x := held()) and trace.owns(x) and x not in trace.windows)
        self.made = [(self._slots.setdefault(x, len(self._slots)), weakref.ref(x)) for x in made if x not in origins]
        self._storages = tuple((x.device, spans[x][1] if x in spans else x.layout) for x in self._slots)
        self.key = self._storages, len(spans), self._steps
        del self._slots, self._origins  # which would keep every traced storage alive

    def _numbered(self, step: Call | Check) -> tuple[Any, ...]:
        if isinstance(step, Check):
            return step.identity, (self._operand(step.array),), (), ()
        inputs, results = tuple(map(self._operand, step.inputs)), tuple(map(self._operand, step.results))
        return step.op, inputs, results, tuple(step.were_given)

    def _operand(self, x: Any) -> Hashable:
        """A slot, a layout and an offset, or a scalar's number and its class."""
        if type(x) is not CLArray:
            number = self._scalars.setdefault(scalar_key(x), len(self.numbers))
            if number == len(self.numbers):
                self.numbers.append(self._effects[x._place] if is_per_call(x) and x._place < 0 else value_of(x))
            return number, x.__class__
        storage, layout, offset = _real_parts(x, self._origins)
        slot = self._slots.setdefault(storage, len(self._slots))
        start = self.starts[slot] if slot < len(self.starts) else 0
        return slot, layout, offset - start // layout.dtype.itemsize if layout.size else 0

    def compiled(self, kept: Sequence[int]) -> _Compiled:
        storages = [TracedStorage(None, *parts) for parts in self._storages]
        numbers = list(map(Numbers().argument, self.numbers))

        def operand(parts: Any) -> Any:
            return numbers[parts[0]] if len(parts) == 2 else view_of(storages[parts[0]], *parts[1:])

        steps: list[Call | Check] = []
        for (op, inputs, results, were_given), rest in zip(self._steps, self._rest, strict=True):
            if isinstance(rest, Check):
                steps.append(rest._replace(array=operand(inputs[0])))
            else:
                steps.append(Call(op, rest, list(map(operand, inputs)), list(map(operand, results)), were_given))
        replay = compiled(steps, storages[: len(self.inputs)], [storages[slot] for slot in kept])
        return _Compiled(replay, [replay.result_slots[storages[slot]] for slot in kept])


def _spans(steps: Sequence[Call | Check], origins: Origins) -> dict[Storage, tuple[int, Layout]]:
    """For each real storage: the byte at which the part that is used begins, and a layout for that part."""
    views: dict[Storage, list[tuple[Layout, int]]] = {}
    for x in (x for step in steps for x in _arrays(step) if storage_of(x) in origins):
        real, layout, offset = _real_parts(x, origins)
        views.setdefault(real, []).append((layout, offset))
    spans = {}
    for real, own in views.items():
        whole, ranges = real.layout, [byte_range(*view) for view in own if view[0].size] or [(0, 0)]
        # Plans may count on a view's alignment, so the part keeps that.
        alignment = max(x.widest_vector * x.dtype.itemsize for x in (whole, *(layout for layout, _ in own)))
        start = min(low for low, _ in ranges) // alignment * alignment
        size = ceil_div(max(high for _, high in ranges) - start, whole.dtype.itemsize)
        spans[real] = start, whole if size == whole.size else contiguous(whole.dtype, (size,))
    return spans


def _arrays(step: Call | Check) -> list[CLArray]:
    operands = [step.array] if isinstance(step, Check) else [*step.inputs, *step.results]
    return [x for x in operands if type(x) is CLArray]


def _real_parts(x: CLArray, origins: Origins) -> tuple[Storage, Layout, int]:
    storage, layout, offset = parts_of(x)
    return origins.get(storage, storage), layout, offset


def _settle(stand_ins: Origins) -> None:
    """The function has stored views of arrays that it captured. That is rare, so all of Python's memory is searched."""
    for x in gc.get_referrers(*stand_ins) if stand_ins else ():
        if type(x) is CLArray:
            become(x, view_of(*_real_parts(x, stand_ins)))
    for storage in stand_ins:
        move_watchers(storage)
