"""`ufunc.at` for the ufuncs that apply their updates one after the other, and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_inexact, kind_of
from clarrays._core.host_reads import refuse_if
from clarrays._core.views import broadcast_view
from clarrays._numpy.creation.filled import empty_like, ones_like, zeros, zeros_like
from clarrays._numpy.data_types import result_type
from clarrays._numpy.indexing.selection import Selection
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ordering.sorting import argsort
from clarrays._numpy.ufuncs.powers import power
from clarrays._numpy.ufuncs.ufunc import Ufunc
from clarrays._primitives.indexing.op import Scatter, gather
from clarrays._primitives.indexing.scatter_in_turn import ScatterInTurn
from clarrays._primitives.map.filling import counting
from clarrays._transforms.autodiff.gradients import vjp
from clarrays._transforms.control_flow.functions import scan


def apply_in_turn(ufunc: Ufunc, selection: Selection, values: CLArray | None) -> None:
    """Any `values` have the selection's shape."""
    table = selection.table
    if values is None:
        values = broadcast_view(zeros((), table.dtype, device=table.device), selection.shape)
    if ufunc is power and kind_of(result_type(table, values)) == "i":
        refuse_if((values < 0).any(), "power.at: integers to negative integer powers are not allowed; convert to float")
    bind(_op(ufunc), (values, *selection.indices), table)


@lru_cache(maxsize=256)
def _op(ufunc: Ufunc) -> ScatterInTurn:
    return ScatterInTurn(ufunc._scalar, partial(_gradients, ufunc))


def _gradients(
    ufunc: Ufunc, g: CLArray, before: CLArray, values: CLArray, indices: Sequence[CLArray]
) -> tuple[CLArray, CLArray]:
    """Those of one loop over the updates, sorted by target, that starts afresh at each new target."""
    if not values.size:
        return g, zeros_like(values)
    targets = gather(counting(g.device, g.size).reshape(g.shape), indices).ravel()
    order = argsort(targets)

    def in_order(x: CLArray) -> CLArray:
        return gather(x.ravel()[None], [order])

    targets, is_first, is_last = in_order(targets), ones_like(order, bool), ones_like(order, bool)
    is_first[1:] = is_last[:-1] = targets[1:] != targets[:-1]

    def step(present: CLArray, update: tuple[CLArray, ...]) -> tuple[CLArray, CLArray]:
        starts, start, value = update
        result = ufunc(*[where(starts, start, present), value][: ufunc.nin], out=empty_like(present), casting="unsafe")
        return result, result

    updates = in_order(values)

    def running(starts: CLArray, updates: CLArray = updates) -> CLArray:
        return scan(step, zeros((), before.dtype, device=g.device), (is_first, starts, updates))[1]

    inputs = [in_order(gather(before, indices)), *[updates] * is_inexact(values.dtype)]
    of_starts, *of_updates = vjp(running, *inputs)[1](
        where(is_last, in_order(gather(g, indices)), 0).astype(before.dtype)
    )
    of_table, of_values = g.flatten(), zeros(values.size, values.dtype, device=g.device)
    bind(Scatter(), (of_starts, where(is_first, targets, g.size)), of_table[None])  # an index past the end is skipped
    for each in of_updates:
        bind(Scatter(), (each, order), of_values[None])
    return of_table.reshape(g.shape), of_values.reshape(values.shape)
