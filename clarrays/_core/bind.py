"""The one door: every operation is planned, guarded against overlap, recorded, and launched or traced here."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import is_inexact
from clarrays._core.layout import Layout, overlap
from clarrays._core.op import RESULT, Op, Plan
from clarrays._core.saved import Saved
from clarrays._core.tape import Entry, Tape, open_tapes, tapes_following
from clarrays._core.trace import ESCAPED, Call, Trace, active_trace, open_traces, run_in
from clarrays._core.traced_number import TracedNumber, value_of
from clarrays._runtime.device import Device
from clarrays._runtime.selection import default_device


def bind(op: Op, inputs: Sequence[Any], out: CLArray | None = None) -> CLArray:
    """Apply `op` to arrays and scalars. Returns `out` if there is one, else a new array."""
    if open_traces and (trace := active_trace()):
        return _bind_traced(trace, op, inputs, out)
    if out is not None:
        inputs = [_apart_from(out, x, op) for x in inputs]
    plan = _plan_for(op, inputs, out)
    if open_tapes and (tapes := tapes_following([*inputs, out])):
        return _run_recorded(op, plan, plan.run, inputs, out, tapes)
    if out is not None:
        announce_write(out)
    return plan.run(inputs, out)


def _bind_traced(trace: Trace, op: Op, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
    inputs = [x._on(trace) if type(x) is CLArray else x for x in inputs]
    if any(type(x) is TracedNumber and x._numbers is not trace.numbers for x in inputs):
        raise TypeError(ESCAPED)
    target = None if out is None else out._on(trace)
    if target is not None:
        inputs = [_apart_from(target, x, op) for x in inputs]
    values = list(map(value_of, inputs))
    plan = run_in(None, _plan_for, op, values, target)  # planning may analyse a sparse pattern
    op.check_scalars(plan, values)

    def note(inputs: Sequence[Any], target: CLArray | None) -> CLArray:
        device = next((x.device for x in inputs if type(x) is CLArray), None)
        result = allocate(device or default_device(), plan.result) if target is None else target
        trace.steps.append(Call(op, plan, inputs, result, target is not None))
        trace.origins.pop(result._storage, None)
        return result

    result = _run_recorded(op, plan, note, inputs, target, tapes_following([*inputs, target]))
    return result if out is None else out


def _plan_for(op: Op, inputs: Sequence[Any], out: CLArray | None) -> Any:
    if out is None:
        device = out_layout = None
    else:
        device, out_layout = out._storage.device, out._layout
    signatures: list[Any] = []
    for x in inputs:
        if type(x) is CLArray:
            signatures.append(x._layout)
            if x._storage.device is not device:
                if device is not None:
                    raise ValueError(
                        f"{op}: the arrays are on two devices, {device} and {x.device}; move one with to_device"
                    )
                device = x._storage.device
        else:
            signatures.append(type(x))
    return (_own_plan if op.keeps_plans else _plan)(op, device or default_device(), out_layout, *signatures)


@lru_cache(maxsize=4096)
def _plan(op: Op, device: Device, out: Layout | None, *inputs: Any) -> Plan:
    if out is not None and not out.writeable:
        raise ValueError(f"{op}: the destination is a read-only view; write into a copy of it")
    return op.plan(device, inputs, out)


def _own_plan(op: Op, *signature: Any) -> Plan:
    plans, name = op.own_plans()
    plan: Plan | None = plans.get((name, signature))
    if plan is None:
        plan = plans[name, signature] = _plan.__wrapped__(op, *signature)
    return plan


def _apart_from(out: CLArray, x: Any, op: Op) -> Any:
    """`x`, or a copy of it if writing `out` could change it before it is read."""
    if not isinstance(x, CLArray) or x._storage is not out._storage:
        return x
    if op.elementwise and x._is_same_view(out):
        return x
    return x._snapshot() if overlap(x._layout, x._offset, out._layout, out._offset) else x


def announce_write(out: CLArray) -> None:
    if out._storage.watchers is not None:
        out._storage.watchers.before_write(out)


def _run_recorded(
    op: Op, plan: Plan, run: Callable[..., CLArray], inputs: Sequence[Any], out: CLArray | None, tapes: Collection[Tape]
) -> CLArray:
    sources = {tape: tuple(map(tape.region, inputs)) for tape in tapes}
    wanted = {position for regions in sources.values() for position, region in enumerate(regions) if region}
    reads = op.gradient_reads(wanted, len(inputs)) if tapes else ()
    kept = tuple(
        (Saved(x) if position in reads else None) if isinstance(x, CLArray) else x for position, x in enumerate(inputs)
    )
    if out is not None:
        announce_write(out)
    result = run(inputs, out)
    if tapes and is_inexact(result.dtype):  # whole numbers and truth values are flat almost everywhere
        saved_result = Saved(result) if RESULT in reads else None
        for tape, regions in sources.items():
            tape.entries.append(Entry(op, plan, regions, tape.follow(result), kept, saved_result))
    return result
