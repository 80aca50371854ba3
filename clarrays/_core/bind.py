"""`bind`, which every operation passes through on its way to the transforms and the device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from clarrays._core.array import CLArray, allocate, view_of
from clarrays._core.dtypes import DType
from clarrays._core.elements import LARGEST_SOURCE_BYTES, deferred_copy
from clarrays._core.layout import Layout, Role, contiguous, overlap
from clarrays._core.op import Op
from clarrays._core.plan import Plan
from clarrays._core.plan_cache import Key, eager_calls, new_call, plan_for, plan_for_one, run_plan, with_signatures
from clarrays._core.saved import announce_write, snapshot, watchers_of
from clarrays._core.stack import Outs, Transform, innermost_scope, open_transforms
from clarrays._core.storage import new_storage
from clarrays._core.views import is_same_view
from clarrays._core.windows import through_windows, window_of
from clarrays._runtime.profile import active_profiles


def bind(op: Op, inputs: Sequence[Any], out: CLArray | None = None) -> CLArray:
    """Apply an operation with one result to arrays and scalars. Returns `out` if there is one, else a new array."""
    if open_transforms:
        trace = scope.trace if (scope := innermost_scope()) else None
        result = trace.apply_directly(op, inputs, out) if trace and trace is scope else None
        return bind_all(op, inputs, (out,))[0] if result is None else result
    if out is not None:
        return _write(op, inputs, out)
    if len(inputs) == 2 and type(x := inputs[0]) is type(y := inputs[1]) is CLArray:
        key: Key = op, False, x._layout, x._storage.device, y._layout, y._storage.device
    else:
        key = with_signatures((op, False), inputs)
    result = (eager_calls.get(key) or new_call(key, inputs, None))(*inputs)
    return run_plan(plan_for_one(op, inputs, None), *inputs) if result is None else result


def _write(op: Op, inputs: Sequence[Any], out: CLArray) -> CLArray:
    storage = out._storage
    for x in inputs:
        if type(x) is CLArray and x._storage is storage and not (x is out and op.elementwise):
            inputs = _apart_from(out, inputs, op)
            break
    key = with_signatures((op, True), operands := (*inputs, out))
    call = eager_calls.get(key) or new_call(key, inputs, out)
    if storage.watchers is not None:
        announce_write(out)
    return run_plan(plan_for_one(op, inputs, out), *operands) if call(*operands) is None else out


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
        return run_plan(plan_for_one(op, (element,), None), element, result)._storage.buffer

    return layout, copy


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


def _apart_from(out: CLArray, inputs: Sequence[Any], op: Op) -> Sequence[Any]:
    """The inputs, with a copy of each that writing `out` could change before it is read."""
    for place, x in enumerate(inputs):
        if type(x) is not CLArray or x._storage is not out._storage or (op.elementwise and is_same_view(x, out)):
            continue
        if overlap(x._layout, x._offset, out._layout, out._offset):
            inputs = [*inputs[:place], snapshot(x), *inputs[place + 1 :]]
    return inputs
