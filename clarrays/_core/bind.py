"""`bind`, which every operation passes through on its way to the transforms and the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

from clarrays._core.array import CLArray, allocate, view_of
from clarrays._core.direct_calls import DirectCall, direct_call
from clarrays._core.dtypes import DType
from clarrays._core.elements import LARGEST_SOURCE_BYTES, deferred_copy
from clarrays._core.layout import Layout, Role, contiguous, overlap
from clarrays._core.op import Op
from clarrays._core.patterns import Pattern
from clarrays._core.plan import Plan
from clarrays._core.saved import announce_write, snapshot, watchers_of
from clarrays._core.stack import Outs, Transform, innermost_scope, open_transforms
from clarrays._core.storage import new_storage
from clarrays._core.views import is_same_view
from clarrays._core.windows import through_windows, window_of
from clarrays._runtime.device import Device
from clarrays._runtime.profile import active_profiles
from clarrays._runtime.selection import default_device

_NEW = (None,)
# An operation, whether it has an `out`, and then the signature and the device of each operand.
_Key: TypeAlias = tuple[Any, ...]
_calls: dict[_Key, DirectCall | None] = {}  # how to run each eager call, or None if it has come only once
_MOST_CALLS = 8192


def bind(op: Op, inputs: Sequence[Any], out: CLArray | None = None) -> CLArray:
    """Apply an operation with one result to arrays and scalars. Returns `out` if there is one, else a new array."""
    if open_transforms:
        trace = scope.trace if (scope := innermost_scope()) else None
        result = trace.apply_directly(op, inputs, out) if trace and trace is scope else None
        return bind_all(op, inputs, (out,))[0] if result is None else result
    if out is not None:
        return _write(op, inputs, out)
    if len(inputs) == 2 and type(x := inputs[0]) is type(y := inputs[1]) is CLArray:
        key: _Key = op, False, x._layout, x._storage.device, y._layout, y._storage.device
    else:
        key = _with_signatures((op, False), inputs)
    result = (_calls.get(key) or _new_call(key, inputs, None))(*inputs)
    return _run(_plan_for_one(op, inputs, None), *inputs) if result is None else result


def _write(op: Op, inputs: Sequence[Any], out: CLArray) -> CLArray:
    storage = out._storage
    for x in inputs:
        if type(x) is CLArray and x._storage is storage and not (x is out and op.elementwise):
            inputs = _apart_from(out, inputs, op)
            break
    key = _with_signatures((op, True), operands := (*inputs, out))
    call = _calls.get(key) or _new_call(key, inputs, out)
    if storage.watchers is not None:
        announce_write(out)
    return _run(_plan_for_one(op, inputs, out), *operands) if call(*operands) is None else out


def _with_signatures(key: _Key, operands: Sequence[Any]) -> _Key:
    for x in operands:
        key += (x._layout, x._storage.device) if type(x) is CLArray else (x.__class__, None)
    return key


def _plan_for_one(op: Op, inputs: Sequence[Any], out: CLArray | None) -> Plan:
    if out is None:
        return _plan_for(op, inputs, None, _NEW)
    return _plan_for(op, inputs, out._storage.device, (out._layout,))


def _run(plan: Plan, *operands: Any) -> CLArray:
    """By the general executor, which can run any plan."""
    if len(operands) == len(plan.inputs):
        operands = *operands, allocate(plan.device, plan.results[0])
    plan.run(operands)
    result: CLArray = operands[-1]
    return result


def _new_call(key: _Key, inputs: Sequence[Any], out: CLArray | None) -> DirectCall:
    op, signatures, devices = key[0], key[2::2], key[3::2]
    pattern = call = None
    if op.plans_by_pattern:
        kinds = [(x.dtype, len(x.shape), x.writeable) if type(x) is Layout and x.shape else x for x in signatures]
        pattern = _pattern(op, out is not None, devices, *kinds)
        call = pattern.call_for(signatures)
    if call is None:
        plan = _plan_for_one(op, inputs, out)
        if op.keeps_plans or not any(devices):  # with no array, it runs on whichever device is the default
            return partial(_run, plan)
        if pattern and pattern.is_due:
            call = pattern.learn(plan, signatures)
        elif key in _calls:  # writing a direct call takes a while, and many plans are run only once
            call = direct_call(plan, has_out=out is not None)
        else:
            _remember(key, None)
            return partial(_run, plan)
        call = call or partial(_run, plan)
    _remember(key, call)
    return call


def _remember(key: _Key, call: DirectCall | None) -> None:
    if len(_calls) >= _MOST_CALLS:
        _calls.clear()
    _calls[key] = call


@lru_cache(maxsize=1024)
def _pattern(op: Op, has_out: bool, devices: tuple[Device | None, ...], *kinds: Any) -> Pattern:
    def plan(signatures: Sequence[Any]) -> Plan:
        inputs, outs = (signatures[:-1], (signatures[-1],)) if has_out else (signatures, _NEW)
        return _plan.__wrapped__(op, next(filter(None, devices)), outs, *inputs)

    return Pattern(plan, has_out)


def read_element(op: Op, element: CLArray) -> CLArray:
    """`bind(op, (element,))` for an operation that copies a 0-d view, which in eager code is put off."""
    source = element._storage
    if open_transforms or source.layout.nbytes > LARGEST_SOURCE_BYTES or active_profiles.get():
        return bind(op, (element,))
    if source.device._queue.memory.is_limited or (source.watchers or watchers_of(element)).is_shared:
        return bind(op, (element,))
    layout, copy = _copier(op, element._layout.dtype)
    return view_of(deferred_copy(element, layout, copy), layout, 0)


@cache
def _copier(op: Op, dtype: DType) -> tuple[Layout, Callable[[CLArray], Any]]:
    layout = contiguous(dtype, ()).in_role(Role.SCALAR)

    def copy(element: CLArray) -> Any:
        """No transform that is open by then may see it."""
        result = view_of(new_storage(element.device, layout), layout, 0)
        return _run(_plan_for_one(op, (element,), None), element, result)._storage.buffer

    return layout, copy


def forget_plans() -> None:
    _plan.cache_clear()
    _pattern.cache_clear()
    _calls.clear()


def bind_all(op: Op, inputs: Sequence[Any], outs: Outs) -> Sequence[CLArray]:
    """As `bind`, for any number of results."""
    targets, scope = outs, innermost_scope()
    if scope and scope.windows and any(map(window_of, (*inputs, *outs))):
        return through_windows(bind_all, op, inputs, outs)
    if scope and (trace := scope.trace) is not None:
        inputs, targets = list(map(trace.adopt, inputs)), list(map(trace.adopt, outs))
    for batch in scope.batches if scope else ():
        batch.check_operands(inputs, targets)
    for target in targets:
        if target is not None:
            inputs = _apart_from(target, inputs, op)
    results = _bind_below(math.inf, op, inputs, targets)
    if scope and scope.batches:
        for result, out in zip(results, outs, strict=True):
            if out is None:  # a transform outside these batches may have made it
                result._storage.made_in = scope.batches
    return [result if out is None else out for result, out in zip(results, outs, strict=True)]


def _bind_below(depth: float, op: Op, inputs: Sequence[Any], outs: Outs) -> Sequence[CLArray]:
    """Hand a call to the innermost transform that lies outside `depth`, or run it if there is none."""
    if innermost := innermost_transform((*inputs, *outs), depth):
        return op.through(innermost, inputs, outs, partial(_bind_below, innermost.depth))
    plan = plan_for(op, inputs, outs)
    results = prepared_results(plan, outs)
    plan.run((*inputs, *results))
    return results


def innermost_transform(operands: Sequence[Any], depth: float = math.inf) -> Transform | None:
    """The first that would see a call on these operands, of those outside `depth`."""
    scope = innermost_scope()
    innermost: Transform | None = scope.trace if scope else None
    for x in operands:
        for mark in x._storage.marks if type(x) is CLArray else ():
            own = mark.transform.depth
            is_nearer = (innermost.depth if innermost else -1) < own < depth
            if is_nearer and not (scope and any(own in hidden for hidden in scope.hidden)):
                innermost = mark.transform
    return innermost


def prepared_results(plan: Plan, outs: Outs) -> list[CLArray]:
    """The arrays that a plan is about to write: each `out` that was given, and new ones for the rest."""
    results = []
    for layout, out in zip(plan.results, outs, strict=True):
        if out is not None:
            announce_write(out)
        results.append(allocate(plan.device, layout) if out is None else out)
    return results


def plan_for(op: Op, inputs: Sequence[Any], outs: Outs) -> Plan:
    device = None
    for out in outs:
        if out is not None:
            if device not in (None, out.device):
                raise _two_devices(op, device, out.device)
            device = out.device
    return _plan_for(op, inputs, device, tuple([None if out is None else out._layout for out in outs]))


def _plan_for(op: Op, inputs: Sequence[Any], device: Device | None, outs: tuple[Layout | None, ...]) -> Plan:
    signatures: list[Any] = []
    for x in inputs:
        if type(x) is CLArray:
            signatures.append(x._layout)
            if x._storage.device is not device:
                if device is not None:
                    raise _two_devices(op, device, x.device)
                device = x._storage.device
        else:
            signatures.append(x.__class__)  # a traced number gives that of its value
    return (_own_plan if op.keeps_plans else _plan)(op, device or default_device(), outs, *signatures)


def _two_devices(op: Op, first: Device | None, second: Device) -> ValueError:
    return ValueError(f"{op}: the arrays are on two devices, {first} and {second}; move one with to_device")


@lru_cache(maxsize=4096)
def _plan(op: Op, device: Device, outs: tuple[Layout | None, ...], *inputs: Any) -> Plan:
    if any(out and not out.writeable for out in outs):
        raise ValueError(f"{op}: the destination is a read-only view; write into a copy of it")
    plan = op.plan(device, inputs, outs)
    # As in NumPy, a new result without axes is a scalar. Settling that here costs a call nothing.
    plan.results = [
        x if out or x.is_scalar else x.in_role(Role.SCALAR) for x, out in zip(plan.results, outs, strict=True)
    ]
    return plan


def _own_plan(op: Op, *signature: Any) -> Plan:
    plans, name = op.own_plans()
    plan: Plan | None = plans.get((name, signature))
    if plan is None:
        plan = plans[name, signature] = _plan.__wrapped__(op, *signature)
    return plan


def _apart_from(out: CLArray, inputs: Sequence[Any], op: Op) -> Sequence[Any]:
    """The inputs, with a copy of each that writing `out` could change before it is read."""
    for place, x in enumerate(inputs):
        if type(x) is not CLArray or x._storage is not out._storage or (op.elementwise and is_same_view(x, out)):
            continue
        if overlap(x._layout, x._offset, out._layout, out._offset):
            inputs = [*inputs[:place], snapshot(x), *inputs[place + 1 :]]
    return inputs
