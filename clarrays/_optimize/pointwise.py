"""Rewrites a function that treats each data point alone, as most models do, into one of a single point.

A loop over the points can then add up the normal equations in a few registers, and never stores the Jacobian.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout, contiguous
from clarrays._primitives.map.op import Map
from clarrays._transforms.control_flow.body import Body, Frame, Ref
from clarrays._transforms.control_flow.traced import Traced

OfPoint = Callable[[CLArray, Sequence[CLArray]], CLArray]


def pointwise(function: Traced, x: CLArray) -> tuple[OfPoint, list[CLArray]] | None:
    """A function of `x` and one point's data, and a vector for each item of that. None if points affect each other."""
    body = function.body
    count = body.results[0].layout.size
    slots = _slots_of_points(body, count)
    if slots is None:
        return None
    refs = [ref for step in body.steps if step.writes[0] in slots for ref in step.inputs if isinstance(ref, Ref)]
    columns = list(dict.fromkeys(ref for ref in refs if ref.slot < body.parameters and _varies(ref)))

    def moved(refs: Sequence[Any], is_of_points: bool) -> tuple[Any, ...]:
        """The columns become the first parameters."""

        def one(ref: Ref) -> Ref:
            layout = _single(ref.layout) if is_of_points and ref.layout.size > 1 else ref.layout
            is_column = is_of_points and ref in columns
            return Ref(columns.index(ref), layout) if is_column else Ref(ref.slot + len(columns), layout, ref.offset)

        return tuple(one(ref) if isinstance(ref, Ref) else ref for ref in refs)

    steps = [
        step._replace(inputs=moved(step.inputs, is_of_points), results=moved(step.results, is_of_points))
        for step in body.steps
        for is_of_points in [step.writes[0] in slots]
    ]
    layouts = [_single(ref.layout) for ref in columns]
    layouts += [_single(layout) if slot in slots else layout for slot, layout in enumerate(body.layouts)]
    single = Body(body.device, tuple(layouts), len(columns) + body.parameters, tuple(steps), moved(body.results, True))

    def of_point(x: CLArray, data: Sequence[CLArray]) -> CLArray:
        own = [item.reshape(layout.shape) for item, layout in zip(data, layouts, strict=False)]
        return single([*own, x, *function.arrays])[0].reshape(())

    frame = Frame(body, dict(enumerate([x, *function.arrays])))
    return of_point, [frame.view(ref).reshape(count) for ref in columns]


def _slots_of_points(body: Body, count: int) -> set[int] | None:
    """Those that hold a value for each point, if maps alone compute them, and nothing else reads them."""
    if len(body.results) != 1 or any(type(step.op) is not Map or len(step.results) != 1 for step in body.steps):
        return None

    def is_column(ref: Ref) -> bool:
        return ref.layout.size == count == max(ref.layout.shape, default=0)

    def is_whole(ref: Ref) -> bool:
        whole = body.layouts[ref.slot]
        is_dense = ref.layout.strides[ref.layout.shape.index(count)] > 0 if is_column(ref) else False
        return is_dense and _varies(ref) and (whole.size, whole.dtype) == (count, ref.layout.dtype)

    slots, others = {body.results[0].slot}, set[int]()
    for step in reversed(body.steps):
        inputs = [ref for ref in step.inputs if isinstance(ref, Ref)]
        if step.results[0].slot not in slots:
            others.update(step.reads, step.writes)
            continue
        if step.op.counts or not is_whole(step.results[0]):
            return None
        for ref in inputs:
            if not _varies(ref):
                others.add(ref.slot)
            elif ref.slot >= body.parameters and is_whole(ref):
                slots.add(ref.slot)
            elif not (0 < ref.slot < body.parameters and is_column(ref)):
                return None
    is_computed = body.results[0].slot >= body.parameters and is_whole(body.results[0])
    return slots if is_computed and slots.isdisjoint(others) else None


def _varies(ref: Ref) -> bool:
    return any(size > 1 and stride for size, stride in zip(ref.layout.shape, ref.layout.strides, strict=True))


def _single(layout: Layout) -> Layout:
    return contiguous(layout.dtype, (1,) * len(layout.shape))
