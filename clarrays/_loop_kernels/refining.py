"""Splits the axes of sweeps, so that two views of one storage have the same axes even if one is a reshape."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from clarrays._core.layout import Shape
from clarrays._core.storage import Storage
from clarrays._loop_kernels.nest import Sweep, View


def refine(sweeps: Sequence[Sweep], written: Collection[Storage]) -> None:
    cuts: defaultdict[Storage, set[int]] = defaultdict(
        set
    )  # the distances at which an axis of some view begins or ends
    order, count = list(sweeps), -1
    while count != (count := sum(map(len, cuts.values()))):
        for sweep in order:
            while split := next(_splits(sweep, cuts), None):
                _split(sweep, *split)
            for view in (x for x in sweep.views if x.storage in written):
                for _, size, stride in _axes(sweep, view):
                    cuts[view.storage].update(
                        () if view.storage.layout.size % (size * stride) else (stride, size * stride)
                    )
        order.reverse()


def _axes(sweep: Sweep, view: View) -> Iterator[tuple[int, int, int]]:
    return ((axis, size, view.strides[axis]) for axis, size in enumerate(sweep.form.shape) if view.strides[axis] > 0)


def _splits(sweep: Sweep, cuts: dict[Storage, set[int]]) -> Iterator[tuple[int, int]]:
    """Each is an axis, and the size of its faster part."""
    for view in sweep.views:
        for axis, size, stride in _axes(sweep, view):
            for cut in sorted(cuts.get(view.storage, ())):
                if stride < cut < size * stride and not cut % stride and not size * stride % cut:
                    yield axis, cut // stride


def _split(sweep: Sweep, axis: int, inner: int) -> None:
    def sizes(shape: Shape) -> Shape:
        return (*shape[:axis], shape[axis] // inner, inner, *shape[axis + 1 :])

    def steps(strides: Shape) -> Shape:
        return (*strides[:axis], strides[axis] * inner, *strides[axis:])

    def view(x: Any) -> Any:
        return x._replace(shape=sizes(x.shape), strides=steps(x.strides)) if isinstance(x, View) else x

    form = sweep.form
    sweep.form = form._replace(shape=sizes(form.shape), position=form.position and steps(form.position))
    sweep.inputs, sweep.results = list(map(view, sweep.inputs)), list(map(view, sweep.results))
