"""A sweep as one lane sees it: the axes that are left, and how each operand moves along them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarrays._codegen.walk import Axes
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Shape, contiguous
from clarrays._core.storage import Storage
from clarrays._loop_kernels.lanes import Lanes, combined_axes
from clarrays._loop_kernels.nest import Sweep, View


class Access(NamedTuple):
    storage: Storage
    offset: int
    lane_strides: Shape
    strides: Shape  # along the kept axes, the combined ones, and then the core
    core: Shape = ()
    part: str = ""


@dataclass(frozen=True)
class Pass:
    sweep: Sweep
    kept: Shape
    combined: Shape
    inputs: Sequence[Any]  # accesses and host scalars
    results: Sequence[Access]
    position: Access | None  # it has no storage

    @property
    def size(self) -> int:
        return math.prod(self.kept)

    @property
    def terms(self) -> int:
        return math.prod(self.combined)

    @property
    def accesses(self) -> list[Access]:
        return [x for x in (*self.inputs, *self.results) if isinstance(x, Access)]


def pass_of(sweep: Sweep, lanes: Lanes) -> Pass:
    form, own = sweep.form, lanes.of_sweeps[sweep]
    views, rank = sweep.views, len(form.shape)
    if form.position is not None:
        views.append(View(None, form.shape, form.position, 0))  # type: ignore[arg-type]
    whole, combined = Axes(form.shape, tuple(x.strides[:rank] for x in views)), combined_axes(sweep)

    def walk(axes: Sequence[int], leader: View) -> Axes:
        return whole.taken(sorted((x for x in axes if x not in own), key=lambda x: -abs(leader.strides[x]))).merged()

    kept = walk([axis for axis in range(rank) if axis not in combined], (sweep.results or views)[0])
    terms, places = walk(combined, views[0]), {lane: axis for axis, lane in own.items()}
    accesses = (
        Access(
            x.storage,
            x.offset,
            tuple(x.strides[places[lane]] if lane in places else 0 for lane in range(len(lanes.shape))),
            (*outer, *inner, *x.strides[rank:]),
            x.shape[rank:],
            x.part,
        )
        for x, outer, inner in zip(views, kept.strides, terms.strides, strict=True)
    )
    inputs = [next(accesses) if isinstance(x, View) else x for x in sweep.inputs]
    return Pass(sweep, kept.shape, terms.shape, inputs, [next(accesses) for _ in sweep.results], next(accesses, None))


def all_of_lane(storage: Storage, lanes: Lanes) -> tuple[Shape, Access]:
    """The shape of a lane's part of a storage, and the access that goes through it in order."""
    own, pieces, end = lanes.of_storages[storage], [], storage.layout.size
    for axis in sorted(own.values(), key=lambda axis: -axis.stride):
        pieces.append((end // (axis.size * axis.stride), [axis.size * axis.stride]))
        end = axis.stride
    axes = Axes.of([*pieces, (end, [1])]).merged()
    lane_strides = tuple(own[lane].stride if lane in own else 0 for lane in range(len(lanes.shape)))
    return axes.shape, Access(storage, 0, lane_strides, axes.strides[0])


def start_in_order(access: Access, outer: Shape, shape: Shape, inner: Shape, lanes: Lanes) -> int | None:
    """Its first element, if it goes through a lane's in order along `shape`, and stays put along the other axes."""
    offset, strides = lanes.in_lane(access.storage, access.offset, access.strides)
    wanted = (stride if size > 1 else 0 for size, stride in zip(shape, contiguous(INT64, shape).strides, strict=True))
    return offset if not access.core and strides == (*[0] * len(outer), *wanted, *[0] * len(inner)) else None
