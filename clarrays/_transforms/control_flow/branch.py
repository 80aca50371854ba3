"""The operations behind `cond` and `checkpoint`: one of two bodies, and a body whose gradient runs it again."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import bind
from clarrays._core.dtypes import is_inexact
from clarrays._core.layout import Layout
from clarrays._core.op import OVERWRITTEN
from clarrays._core.saved import Saved
from clarrays._core.stack import beneath
from clarrays._core.tape import Tape
from clarrays._core.views import in_role, layout_of, widened, with_layout
from clarrays._loop_kernels.nest import Nest
from clarrays._primitives.map.filling import ASSIGN, DETACH, copied_as, filled
from clarrays._primitives.map.op import where
from clarrays._transforms.control_flow.body import Body, Frame, Ref
from clarrays._transforms.control_flow.composite import Composite, Operands, assign_together
from clarrays._transforms.control_flow.drafts import Draft, closed, derived
from clarrays._transforms.control_flow.lifting import (
    Lifting,
    may_fail,
    stand_in_for_idle,
    tie_small_arrays,
    tied_to,
    with_written,
)
from clarrays._transforms.control_flow.linearized import Taped, leave_entry, linearized
from clarrays._transforms.control_flow.runners import Runner, is_true
from clarrays._transforms.control_flow.stored_views import compact, restored_views


def branch(flag: CLArray, *drafts: Draft) -> list[CLArray]:
    """Run the first body if `flag` is true, and else the second. Their results have the same shapes and dtypes."""
    bodies, reads, writes = closed(*drafts)
    return Branch(bodies, 1, len(writes)).on(Operands([flag], reads, writes))


def recomputed(*drafts: Draft, is_inlined: bool = True) -> list[CLArray]:
    bodies, reads, writes = closed(*drafts)
    return Recomputed(bodies, 0, len(writes), is_inlined).on(Operands([], reads, writes))


def checkpointed_call(draft: Draft) -> list[CLArray]:
    """As `recomputed`, but the results share memory with each other and with arrays from outside as the body's do."""
    body = draft.body
    own = dict.fromkeys(x for x in body.results if x.slot not in draft.outside)
    views = Counter(x.slot for x in own)
    kept = dict.fromkeys(Ref(x.slot, body.layouts[x.slot]) if views[x.slot] > 1 else x for x in own)
    stored = recomputed(draft.with_parts(results=tuple(map(compact, kept))))
    results = restored_views(body, body.results, draft.outside, dict(zip(kept, stored, strict=True)))
    # The copy of a moving slice is read-only, so that a write to it is refused and not lost.
    return [
        in_role(x if ref.layout.writeable else with_layout(x, layout_of(x).as_read_only()), ref.layout.role)
        for x, ref in zip(results, body.results, strict=True)
    ]


@dataclass(frozen=True)
class Branch(Composite):
    """In the second body of a `Recomputed`, its flag may have an element for each example."""

    passes_leading = False

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        runner = cache(lambda flag: Runner(self.bodies[not flag]))  # a body that is never taken builds nothing
        return lambda arrays: runner(is_true(arrays[0]))(arrays[1:])

    def nested(self, nest: Nest, operands: Operands) -> Sequence[CLArray]:
        results = [allocate(self.bodies[0].device, self.result_layout(x.layout)) for x in self.bodies[0].results]

        def run(body: Body) -> None:
            for x, result in zip(body(operands.shared), results, strict=True):
                bind(ASSIGN, (x,), result)

        nest.branch(operands.leading[0], (partial(run, body) for body in self.bodies), operands.writes, results)
        return results

    def reach(self, followed: Operands, kind: type) -> tuple[Operands, list[bool]]:
        return self.reach_of_all(followed, kind) if followed.leading[0] else super().reach(followed, kind)

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        ((flag,),), device = parts.leading, self.bodies[0].device

        def plainly() -> list[CLArray]:
            return branch(flag, *(derived(partial(lifting.call, body, parts.shared), device) for body in self.bodies))

        def in_lanes() -> list[CLArray]:
            tie_small_arrays(flag, parts.writes)
            return [tied_to(flag, x) for x in plainly()]

        if followed.leading[0] and flag.ndim == 1:
            return recomputed(derived(partial(self._both, lifting, parts, flag), device), derived(in_lanes, device))
        return plainly()

    def _both(self, lifting: Lifting, parts: Operands, flags: CLArray) -> Sequence[CLArray]:
        """Where the examples disagree, both bodies are run for all of them, and each keeps the values of its own."""
        outcomes = []
        for body, is_taken in zip(self.bodies, (flags, ~flags), strict=True):
            if may_fail(body):  # with no example to stand in for the others, it must not run at all
                run = derived(partial(self._for_some, lifting, body, parts, is_taken), body.device)
                zeros = partial(zeros_like_results, run, 0)
                outcomes.append(branch(is_taken.any(), run, derived(zeros, body.device)))
            else:
                outcomes.append(self._for_some(lifting, body, parts, is_taken))
        chosen = [where(widened(flags, x.ndim), x, y) for x, y in zip(*outcomes, strict=True)]
        assign_together([x for (x,) in parts.writes], chosen[: self.writes])
        return chosen[self.writes :]

    def _for_some(self, lifting: Lifting, body: Body, parts: Operands, is_taken: CLArray) -> list[CLArray]:
        """The written storages and the results, of which only the examples that take this body are right."""
        arrays = []
        for (x,), is_batched in zip(parts.shared, lifting.parameters, strict=True):
            if is_inexact(x.dtype):  # if no example takes it, a zero gradient must not meet an infinite slope
                x = where(is_taken.any(), x, bind(DETACH, (x,)))
            arrays.append(stand_in_for_idle(x, is_taken) if is_batched else x)
        return with_written(lifting, body, arrays, self.writes)

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        (flag,), count, device = operands.leading, len(self.bodies[0].results), self.bodies[0].device
        halves = [beneath(tape, linearized, tape, body, operands.shared, followed.shared) for body in self.bodies]
        linears, forwards = zip(*halves, strict=True)
        fixed = [forward.outside[slot] for linear, forward in halves for slot in linear.fixed]
        kept = list(map(Saved, [flag, *fixed]))

        def padded(which: int) -> Sequence[CLArray]:
            """Both bodies return what either stores."""
            own = run_draft(forwards[which])
            stored = [own[count:], zeros_like_results(forwards[1 - which], count)]
            return [*own[:count], *stored[which], *stored[1 - which]]

        results = beneath(tape, lambda: branch(flag, *(derived(partial(padded, which), device) for which in (0, 1))))

        def rule(kept: Sequence[CLArray], cotangents: Sequence[Any], adjoints: Sequence[Any]) -> Sequence[CLArray]:
            remaining = iter(kept[1:])
            values = [dict(zip(linear.fixed, remaining, strict=False)) for linear in linears]
            stored = [list(itertools.islice(remaining, len(linear.stored))) for linear in linears]
            pulls = (
                partial(x.pull_back, *own, cotangents, adjoints)
                for x, *own in zip(linears, values, stored, strict=True)
            )
            return branch(kept[0], *(derived(pull, device) for pull in pulls))

        leave_entry(tape, self, operands, followed, results[:count], [*kept, *map(Saved, results[count:])], rule)
        return results[:count]


@dataclass(frozen=True)
class Recomputed(Composite):
    """Its gradient keeps only its operands. The second run is not inlined, or `jit` would merge it with the first.

    A second body does the same as the first, but only in a loop's kernel, where each example takes its own branches.
    """

    is_inlined: bool = True

    @property
    def kernel_name(self) -> str:
        return "each_example" if len(self.bodies) > 1 else ""

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        return Runner(self.bodies[0])

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        drafts = (derived(partial(lifting.call, body, parts.shared), body.device) for body in self.bodies)
        return recomputed(*drafts, is_inlined=self.is_inlined)

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        bodies = [replace(x, steps=tuple(step for step in x.steps if not step.is_check)) for x in self.bodies]
        read, first_written = set().union(*map(_read_slots, bodies)), len(operands.reads)
        kept = [Saved(x) if slot in read else None for slot, x in enumerate(operands.shared)]
        results = beneath(tape, self.on, operands)

        def rule(kept: Sequence[Any], cotangents: Sequence[Any], adjoints: Sequence[Any]) -> Sequence[CLArray]:
            def again(body: Body) -> Sequence[CLArray]:
                arrays = [
                    allocate(body.device, layout) if x is None else x if slot < first_written else copied_as(x, layout)
                    for slot, (x, layout) in enumerate(zip(kept, body.layouts, strict=False))
                ]
                taped = Taped(tape, body, arrays, followed.shared)
                return taped.pull_back(taped.residuals, cotangents, adjoints)

            return recomputed(*(derived(partial(again, body), body.device) for body in bodies), is_inlined=False)

        leave_entry(tape, self, operands, followed, results, kept, rule)
        return results


def _read_slots(body: Body) -> set[int]:
    """Those whose old values can matter to the gradient, unlike those of a buffer that is only written into."""
    read = {x.slot for x in body.results}
    for step in body.steps:
        reads_out = isinstance(step.op, Composite) or OVERWRITTEN in step.op.gradient_reads((), len(step.inputs))
        read.update(step.reads, step.writes if reads_out else ())
    return read


def run_draft(draft: Draft) -> list[CLArray]:
    """Run its steps, as if its function were called again."""
    frame = Frame(draft.body, draft.outside)
    frame.run(draft.body.steps)
    return list(map(frame.view, draft.body.results))


def zeros_like_results(draft: Draft, first: int) -> list[CLArray]:
    return [filled(draft.body.device, x.layout.dtype, x.layout.shape, 0) for x in draft.body.results[first:]]
