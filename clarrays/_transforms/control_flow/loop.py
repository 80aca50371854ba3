"""The operation behind `scan` and `fori_loop`: a body that is run once for each row of some arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from clarrays._core.array import CLArray, allocate
from clarrays._core.layout import Layout, Role, contiguous
from clarrays._core.plan import Plan
from clarrays._core.saved import Saved
from clarrays._core.stack import beneath, run_in
from clarrays._core.tape import Tape
from clarrays._core.views import layout_of
from clarrays._loop_kernels.nest import Nest
from clarrays._runtime.device import Device
from clarrays._transforms.batching.batch import Batch
from clarrays._transforms.control_flow.composite import Composite, Operands
from clarrays._transforms.control_flow.drafts import Draft, closed, drafted, refuse_draws
from clarrays._transforms.control_flow.hoisting import with_checks_ahead, with_rows_ahead, without_invariants
from clarrays._transforms.control_flow.lifting import Lifting, Parts
from clarrays._transforms.control_flow.linearized import leave_entry, linearized
from clarrays._transforms.control_flow.postponed import PostponedSums
from clarrays._transforms.control_flow.runners import MOST_UNROLLED, LoopRunner, are_rows_aligned

_MOST_SUMMED_IN_A_LANE = 64  # elements of a parameter's gradient, each of which takes a register


def loop(
    step: Callable[..., Sequence[CLArray]],
    xs: Sequence[CLArray],
    length: int,
    reverse: bool,
    device: Device,
    is_backward: bool = False,
) -> list[CLArray]:
    """Call `step(*rows)` for each row, in which it writes to arrays from outside. Returns its results, stacked."""
    return looped(drafted(step, list(map(row_layout, xs)), device, refuse_draws), xs, length, reverse, is_backward)


def row_layout(x: CLArray) -> Layout:
    return contiguous(x.dtype, x.shape[1:]).in_role(Role.SCALAR)


def looped(
    draft: Draft, stacks: Sequence[CLArray], length: int, reverse: bool, is_backward: bool = False
) -> list[CLArray]:
    if length:
        draft = with_checks_ahead(without_invariants(draft), stacks, length)
        draft, stacks = with_rows_ahead(draft, stacks, length)
    used = draft.used
    xs = {slot: stack for slot, stack in zip(draft.arguments, stacks, strict=True) if slot in used}
    bodies, reads, writes = closed(draft._replace(arguments=list(xs)))
    return Loop(bodies, len(xs), len(writes), length, reverse, is_backward).on(
        Operands(list(xs.values()), reads, writes)
    )


@dataclass(frozen=True)
class Loop(Composite):
    length: int
    reverse: bool
    is_backward: bool  # it is a gradient's

    runs_once = False

    @property
    def kernel_name(self) -> str:
        return "loop" if self.length else ""

    def result_layout(self, own: Layout) -> Layout:
        return contiguous(own.dtype, (self.length, *own.shape))

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        xs = inputs[: self.leading]
        runner = cache(partial(LoopRunner, self.bodies[0], xs, self.length, self.reverse))

        def run(arrays: Sequence[CLArray]) -> None:
            if self.length:
                runner(tuple(map(are_rows_aligned, arrays[: self.leading])))(arrays)

        return run

    def unrolled(self, results: Sequence[Layout], inputs: Sequence[CLArray]) -> Plan | None:
        if not 0 < self.length <= MOST_UNROLLED:
            return None
        layouts, aligned = list(map(layout_of, inputs)), list(map(are_rows_aligned, inputs[: self.leading]))
        runner = run_in(None, LoopRunner, self.bodies[0], layouts[: self.leading], self.length, self.reverse, aligned)
        return runner.unrolled(self.bodies[0].device, layouts, results)

    def nested(self, nest: Nest, operands: Operands) -> Sequence[CLArray]:
        (body,) = self.bodies
        ys = [allocate(body.device, self.result_layout(x.layout)) for x in body.results]
        xs = zip(operands.leading, body.layouts, strict=False)

        def turn(rows: Sequence[CLArray]) -> list[CLArray]:
            return body([*rows, *operands.shared])

        nest.repeat(self.length, self.reverse, turn, xs, ys, operands.writes, self.is_backward)
        return ys

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        def step(*rows: CLArray) -> Sequence[CLArray]:
            return lifting.call(self.bodies[0], [*lifting.grouped(rows, followed.leading), *parts.shared])

        def in_turn(grouped: Sequence[Parts], flags: Sequence[bool]) -> list[CLArray]:
            """The rows' axis comes before that of the examples, and after it again in the results."""
            swaps = [flag and isinstance(lifting.transform, Batch) for flag in flags]
            return [x.swapaxes(0, 1) if swap else x for own, swap in zip(grouped, swaps, strict=True) for x in own]

        xs = in_turn(parts.leading, followed.leading)
        results = loop(step, xs, self.length, self.reverse, self.bodies[0].device, self.is_backward)
        return in_turn(lifting.grouped(results, lifting.results), lifting.results)

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        (body,), xs = self.bodies, operands.leading
        linear, forward = beneath(tape, linearized, tape, body, operands.shared, followed.flat)
        results = beneath(tape, looped, forward, xs, self.length, self.reverse, self.is_backward)
        row_slots = [slot for slot in linear.fixed if slot < len(xs)]
        whole_slots = linear.fixed[len(row_slots) :]
        kept = [*(forward.outside[slot] for slot in whole_slots), *(xs[slot] for slot in row_slots)]
        kept += results[len(body.results) :]
        is_whole = any(followed.reads) and self.planned(operands).fits

        def rule(kept: Sequence[CLArray], cotangents: Sequence[Any], adjoints: Sequence[Any]) -> Sequence[CLArray]:
            rows = [*kept[len(whole_slots) :], *(x for x in cotangents if x is not None)]
            room = 2 * sum(x.nbytes for x in rows) // max(self.length, 1)
            sums = PostponedSums(adjoints[: len(adjoints) - self.writes], room, _MOST_SUMMED_IN_A_LANE * is_whole)

            def step(*rows: CLArray) -> Sequence[CLArray]:
                remaining = itertools.chain(kept[: len(whole_slots)], rows)
                fixed = dict(zip(whole_slots + row_slots, remaining, strict=False))
                stored = list(itertools.islice(remaining, len(linear.stored)))
                own = [None if x is None else next(remaining) for x in cotangents]
                return [*linear.pull_back(fixed, stored, own, adjoints, sums), *sums.terms]

            results = loop(step, rows, self.length, not self.reverse, body.device, is_backward=True)
            count = sum(followed.leading)
            sums.finish(results[count:])
            return results[:count]

        leave_entry(tape, self, operands, followed, results[: len(body.results)], list(map(Saved, kept)), rule)
        return results[: len(body.results)]
