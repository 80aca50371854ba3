"""Finds the plan for a call, and for an eager one the quickest way to run it. Each is made once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from clarrays._core.array import CLArray, allocate
from clarrays._core.direct_calls import DirectCall, direct_call
from clarrays._core.layout import Layout, Role
from clarrays._core.op import Op
from clarrays._core.patterns import Pattern
from clarrays._core.plan import Plan
from clarrays._core.stack import Outs
from clarrays._runtime.device import Device
from clarrays._runtime.selection import default_device

_NEW = (None,)
# An operation, whether it has an `out`, and then the signature and the device of each operand.
Key: TypeAlias = tuple[Any, ...]
eager_calls: dict[Key, DirectCall | None] = {}  # how to run each eager call, or None if it has come only once
_MOST_CALLS = 8192


def plan_for(op: Op, inputs: Sequence[Any], outs: Outs) -> Plan:
    device = None
    for out in outs:
        if out is not None:
            if device not in (None, out.device):
                raise _two_devices(op, device, out.device)
            device = out.device
    return _plan_for(op, inputs, device, tuple([None if out is None else out._layout for out in outs]))


def plan_for_one(op: Op, inputs: Sequence[Any], out: CLArray | None) -> Plan:
    if out is None:
        return _plan_for(op, inputs, None, _NEW)
    return _plan_for(op, inputs, out._storage.device, (out._layout,))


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


def with_signatures(key: Key, operands: Sequence[Any]) -> Key:
    for x in operands:
        key += (x._layout, x._storage.device) if type(x) is CLArray else (x.__class__, None)
    return key


def new_call(key: Key, inputs: Sequence[Any], out: CLArray | None) -> DirectCall:
    op, signatures, devices = key[0], key[2::2], key[3::2]
    pattern = call = None
    if op.plans_by_pattern:
        kinds = [(x.dtype, len(x.shape), x.writeable) if type(x) is Layout and x.shape else x for x in signatures]
        pattern = _pattern(op, out is not None, devices, *kinds)
        call = pattern.call_for(signatures)
    if call is None:
        plan = plan_for_one(op, inputs, out)
        if op.keeps_plans or not any(devices):  # with no array, it runs on whichever device is the default
            return partial(run_plan, plan)
        if pattern and pattern.is_due:
            call = pattern.learn(plan, signatures)
        elif key in eager_calls:  # writing a direct call takes a while, and many plans are run only once
            call = direct_call(plan, has_out=out is not None)
        else:
            _remember(key, None)
            return partial(run_plan, plan)
        call = call or partial(run_plan, plan)
    _remember(key, call)
    return call


def run_plan(plan: Plan, *operands: Any) -> CLArray:
    """By the general executor, which can run any plan."""
    if len(operands) == len(plan.inputs):
        operands = *operands, allocate(plan.device, plan.results[0])
    plan.run(operands)
    result: CLArray = operands[-1]
    return result


def _remember(key: Key, call: DirectCall | None) -> None:
    if len(eager_calls) >= _MOST_CALLS:
        eager_calls.clear()
    eager_calls[key] = call


@lru_cache(maxsize=1024)
def _pattern(op: Op, has_out: bool, devices: tuple[Device | None, ...], *kinds: Any) -> Pattern:
    def plan(signatures: Sequence[Any]) -> Plan:
        inputs, outs = (signatures[:-1], (signatures[-1],)) if has_out else (signatures, _NEW)
        return _plan.__wrapped__(op, next(filter(None, devices)), outs, *inputs)

    return Pattern(plan, has_out)


def forget_plans() -> None:
    _plan.cache_clear()
    _pattern.cache_clear()
    eager_calls.clear()
