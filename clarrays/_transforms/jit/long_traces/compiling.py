"""From the steps of a jitted function to what each call runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from clarrays._core.array import CLArray, view_of
from clarrays._core.bind import bind_all
from clarrays._core.stack import run_in
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check, Trace, storages_of
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._primitives.map.filling import conformed
from clarrays._transforms.control_flow.small_steps import MOST_JOINED_STEPS
from clarrays._transforms.control_flow.stages import Runnable, live_steps, runnable
from clarrays._transforms.jit.long_traces.rolled_loop import RolledLoop
from clarrays._transforms.jit.long_traces.rolling import rolled, size_of
from clarrays._transforms.jit.long_traces.tables import Pool, Tables
from clarrays._transforms.jit.long_traces.unfused import with_loops_unfused

# In steps. A short trace is quick to fuse as it is, and its turns then fuse with each other.
_LONG_TRACE, _SHORTEST_LOOP = 400, 64
# Each loop takes as long to compile as about this many steps take to run, and each distinct one needs a kernel.
_STEPS_THAT_REPAY_A_LOOP, _MOST_LOOPS = 1000, 12


def compiled(
    steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage], *, has_batches: bool = False
) -> Runnable:
    steps, tables = live_steps(steps, [*inputs, *results]), Tables()
    # Under `vmap`, more steps can be one kernel as they are.
    if len(steps) >= _LONG_TRACE and not (has_batches and len(steps) <= MOST_JOINED_STEPS):
        steps, tables = _with_few_loops(steps, inputs, results)
    pools = list(tables.pools.values())
    inputs = [*inputs, *(x.storage for x in pools)]
    steps = [part for step in with_loops_unfused(steps, inputs, results) for part in _expanded(step)]
    made = runnable(steps, inputs, results, has_batches=has_batches)
    return _WithTables(made, pools) if pools else made


def _with_few_loops(
    steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage]
) -> tuple[Sequence[Call | Check], Tables]:
    """Inner loops that differ from each other, as in a triangular nest, are not worth rolling."""
    shortest = _SHORTEST_LOOP
    while True:
        new, tables = rolled(steps, inputs, results, shortest)
        loops = [x for x in new if isinstance(x, Call) and isinstance(x.op, RolledLoop)]
        sizes = sorted(map(size_of, loops))
        is_repaid = len(loops) <= _MOST_LOOPS + sum(sizes) // _STEPS_THAT_REPAY_A_LOOP
        if is_repaid and len({x.op for x in loops}) <= _MOST_LOOPS:
            return new, tables
        shortest = max(4 * shortest, 2 * sizes[-_MOST_LOOPS])
        if shortest > sizes[-1]:
            return steps, Tables()


def _expanded(step: Call | Check) -> Iterator[Call | Check]:
    """A rolled loop becomes an ordinary one, with the steps that prepare it."""
    if not (isinstance(step, Call) and isinstance(step.op, RolledLoop)):
        yield step
        return
    trace = run_in(None, Trace)
    trace.numbers = next((x._numbers for x in step.inputs if is_per_call(x)), trace.numbers)
    # The storages of a finished trace may still have a gradient's marks, so this one gets its own.
    stand_ins: dict[Storage, Storage] = {x: trace.new_storage(x.device, x.layout) for x in storages_of(step)}
    inputs, results = _moved(step.inputs, stand_ins), _moved(step.results, stand_ins)
    outs = [x if given else None for x, given in zip(results, step.were_given, strict=True)]
    made = run_in(trace, lambda: list(map(conformed, bind_all(step.op, inputs, outs), map(layout_of, results))))
    assert not trace.captured
    real = {own: x for x, own in stand_ins.items()}
    real |= {storage_of(own): storage_of(x) for own, x in zip(made, step.results, strict=True)}
    for part in trace.steps:
        if isinstance(part, Check):
            yield part._replace(array=_moved([part.array], real)[0])
        else:
            yield part._replace(inputs=_moved(part.inputs, real), results=_moved(part.results, real))


def _moved(operands: Sequence[Any], storages: dict[Storage, Storage]) -> list[Any]:
    return [
        view_of(storages.get(storage_of(x), storage_of(x)), layout_of(x), offset_of(x)) if type(x) is CLArray else x
        for x in operands
    ]


class _WithTables:
    """Passes the pools as further inputs. Those that hold a call's own numbers are uploaded in each call."""

    def __init__(self, inner: Runnable, pools: Sequence[Pool]) -> None:
        self._inner, self.result_slots = inner, inner.result_slots
        self._pools = [(x, x.uploaded(()) if x.is_constant else None) for x in pools]

    def run(self, inputs: list[Storage], starts: Sequence[int], numbers: Sequence[Any]) -> list[Storage]:
        tables = [constant or pool.uploaded(numbers) for pool, constant in self._pools]
        return self._inner.run(inputs + tables, [*starts, *[0] * len(tables)], numbers)
