"""Forward mode. A storage's tangent is another of the same layout, so views and writes need no rules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind, bind_all
from clarrays._core.dtypes import is_complex, is_inexact
from clarrays._core.follower import Follower
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Op
from clarrays._core.plan_cache import plan_for
from clarrays._core.saved import announce_write, restored
from clarrays._core.stack import Binder, Outs, adopted, beneath
from clarrays._core.storage import Mark, Storage
from clarrays._core.tape import kept_for_rule
from clarrays._core.trees import is_sparse, leaves, leaves_like, paths, require_declared_arrays, tree_map
from clarrays._core.views import broadcast_view, is_same_view, layout_of, offset_of, storage_of, whole_of
from clarrays._primitives.map.filling import ASSIGN, conformed, copied_as, filled
from clarrays._runtime.selection import use_device
from clarrays._transforms.autodiff.gradients import differentiable_copy, split_aux, vjp
from clarrays._transforms.autodiff.sweep import as_gradient


class _Tangent(Mark):
    __slots__ = ("storage",)

    def __init__(self, transform: Tangents, storage: Storage) -> None:
        super().__init__(transform)
        self.storage = storage


class Tangents(Follower):
    def again(self) -> Tangents:
        return Tangents()

    def of(self, x: Any) -> CLArray | None:
        """The tangent of `x`, as the same view of its storage's. None stands for zero."""
        mark = storage_of(x).mark_of(self) if type(x) is CLArray else None
        return view_of(mark.storage, layout_of(x), offset_of(x)) if mark else None

    def or_zeros(self, x: CLArray) -> CLArray:
        tangent = self.of(x)
        return beneath(self, copied_as, 0, _dense(layout_of(x)), x.device) if tangent is None else tangent

    def attach(self, x: CLArray, tangent: CLArray) -> None:
        """Give `x`, which is all of its storage, a tangent that may be written to."""
        storage = storage_of(beneath(self, conformed, tangent, _dense(layout_of(x))))
        self._mark(storage_of(x), _Tangent(self, storage))

    def follow(self, x: CLArray) -> CLArray:
        """The tangent of `x`, to be written to."""
        if not self.follows(x):
            self.attach(whole_of(x), self.or_zeros(whole_of(x)))
        return self.or_zeros(x)

    def apply(self, op: Op, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        if op.differentiable_form:
            return op.by_differentiable_form(inputs)
        plan = plan_for(op, inputs, outs)
        if op.stops_gradient or not any(is_inexact(result.dtype) for result in plan.results):
            return below(op, inputs, outs)
        for out in outs:
            if out is not None:
                announce_write(out)  # now, so that a copy for an inner tape gets the old tangent too
        return beneath(self, self._with_tangents, op, plan, inputs, outs)

    def _with_tangents(self, op: Op, plan: Any, inputs: Sequence[Any], outs: Outs) -> Sequence[CLArray]:
        given = list(map(self.of, inputs))
        tangents: Sequence[CLArray | None]
        if not op.updates_out and all(x is None for x in given):
            results, tangents = bind_all(op, inputs, outs), [None] * len(outs)
        elif op.has_forward_rule(plan):
            _, kept = kept_for_rule(op, inputs, given)
            updated = [self.follow(out) if op.updates_out and out is not None else None for out in outs]
            results = bind_all(op, inputs, outs)
            with use_device(plan.device), np.errstate(all="ignore"):
                tangents = op.forward(_Call(op, plan, list(map(restored, kept)), results, given, updated))
        else:
            tangents = self._by_reverse_rule(op, inputs, outs)
            results = bind_all(op, inputs, outs)
        shared = {storage_of(x) for x in (*given, *inputs, *results) if type(x) is CLArray}
        tangents = [
            x.copy("K") if x is not None and len(outs) > 1 else x for x in tangents
        ]  # one may overwrite another
        for result, tangent in zip(results, tangents, strict=True):
            if is_inexact(result.dtype):
                self._store(result, tangent, shared)
        return results

    def _store(self, result: CLArray, tangent: CLArray | None, shared: Collection[Storage]) -> None:
        if tangent is None:
            if self.follows(result):
                self.follow(result)[...] = 0
            return
        tangent = tangent if is_complex(result.dtype) else tangent.real
        if not self.follows(result) and layout_of(result).fills(storage_of(result).layout):
            is_fresh = storage_of(tangent) not in shared
            self.attach(result, tangent if is_fresh else copied_as(tangent, _dense(layout_of(result))))
        elif not is_same_view(target := self.follow(result), tangent):
            bind(ASSIGN, (tangent,), target)

    def _by_reverse_rule(self, op: Op, inputs: Sequence[Any], outs: Outs) -> list[CLArray | None]:
        operands = [*inputs, *outs]
        places = [place for place, x in enumerate(operands) if self.follows(x)]

        def of_followed(*copies: CLArray) -> Sequence[CLArray]:
            replaced = dict(zip(places, copies, strict=True))
            own = [replaced.get(place, x) for place, x in enumerate(operands)]
            return bind_all(op, own[: len(inputs)], [None if x is None else x.copy("K") for x in own[len(inputs) :]])

        results, pullback = vjp(of_followed, *(operands[place] for place in places))
        return transposed(pullback, results, [self.of(operands[place]) for place in places])


def transposed(
    pullback: Callable[[list[Any]], Sequence[Any]], results: Sequence[CLArray], tangents: Sequence[Any]
) -> list[CLArray | None]:
    """The tangents of `results`. A pullback is linear, so its own pullback takes the arguments' tangents forwards."""
    zeros = [filled(x.device, x.dtype, x.shape, 0) if is_inexact(x.dtype) else None for x in results]
    return list(vjp(pullback, zeros)[1](tangents)[0])


def _dense(layout: Layout) -> Layout:
    return contiguous(layout.dtype, layout.shape, layout.order).in_role(layout.role)


@dataclass
class _Call:
    """The `Forward` that an operation's rule is given."""

    op: Op
    plan: Any
    inputs: Sequence[Any]
    results: Sequence[Any]
    tangents: Sequence[Any]
    updated: Outs

    def of_linear(self, position: int) -> Sequence[CLArray]:
        tangent, given = self.tangents[position], self.plan.inputs[position]
        if tangent is None:  # only the array that it updates has one
            is_array = isinstance(given, Layout)
            tangent = broadcast_view(filled(self.plan.device, given.dtype, (), 0), given.shape) if is_array else 0
        return bind_all(self.op, [*self.inputs[:position], tangent, *self.inputs[position + 1 :]], self.updated)


def jvp(f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """Call `f(*primals)`, and return the result with its derivative in the direction `tangents`.

    `primals` and `tangents` are tuples with an entry for each argument, and are nested alike. `f` works on copies.
    With `has_aux`, `f` returns `(result, aux)`, and `jvp` returns `(result, tangent, aux)`.
    """
    return pushed_forward("jvp", f, primals, tangents, has_aux)


def pushed_forward(name: str, f: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool) -> Any:
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError(f"{name}: primals and tangents must be tuples, with an entry for each argument")
    require_declared_arrays(primals, name)
    copies = tree_map(partial(differentiable_copy, name), primals)
    directions = [
        copied_as(_direction(given, x, path), _dense(layout_of(x)))
        for x, given, path in zip(
            leaves(copies), leaves_like(primals, tangents, "jvp: tangents"), paths(primals, "tangents"), strict=True
        )
    ]
    transform = Tangents()

    def call() -> Any:
        for x, direction in zip(leaves(copies), directions, strict=True):
            transform.attach(x, direction)
        returned = f(*copies)
        result = split_aux(name, returned, has_aux)
        stored = tree_map(
            lambda x: x._as_stored() if is_sparse(x) else x, result, is_sparse
        )  # a tangent drops no zeros
        pushed = tree_map(lambda x: transform.or_zeros(adopted(x)), stored)
        return (result, pushed, returned[1]) if has_aux else (result, pushed)

    return transform.run(call)


def _direction(given: Any, primal: CLArray, path: str) -> CLArray:
    if np.iscomplexobj(given) and not is_complex(primal.dtype):
        raise TypeError(f"jvp: {path} is complex, but its argument is {primal.dtype}")
    return as_gradient(given, layout_of(primal), primal.device, f"jvp: {path}")
