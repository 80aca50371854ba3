"""A body cut in two for its gradient: a forward part that leaves residuals, and a backward part that reads them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.op import Backward, Op
from clarrays._core.stack import adopted
from clarrays._core.tape import Entry, Tape, residuals_of, with_residuals
from clarrays._core.traced_number import is_per_call
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.map.op import Map
from clarrays._transforms.autodiff.sweep import Sweep
from clarrays._transforms.control_flow.body import Body, Ref, Step, needed_for, written_by
from clarrays._transforms.control_flow.composite import Composite, Operands, assign_together
from clarrays._transforms.control_flow.drafts import Draft, drafted, refuse_draws
from clarrays._transforms.control_flow.postponed import PostponedSums
from clarrays._transforms.control_flow.stored_views import compact, restored_views


class Taped:
    """One run of a body under a new tape, which follows the parameters that are flagged."""

    def __init__(self, outer: Tape, body: Body, parameters: Sequence[CLArray], followed: Sequence[bool]) -> None:
        tape, parameters = outer.for_body(), list(map(adopted, parameters))
        tape.order = outer.order  # it takes the same derivative

        def run() -> None:
            self._parameters = [tape.follow(x) if flag else None for x, flag in zip(parameters, followed, strict=True)]
            self.results = body(parameters)
            self._results = list(map(tape.region, self.results))

        self._entries = tape.record(run)
        # A custom rule may also keep a float argument of `jit`. That is the same in every run, so it needs no storing.
        found = residuals_of(self._entries)
        self.residuals = [x for x in found if not is_per_call(x)]
        self._numbers = [x if is_per_call(x) else None for x in found]

    def pull_back(
        self,
        residuals: Sequence[CLArray],
        cotangents: Sequence[Any],
        adjoints: Sequence[Any],
        sums: PostponedSums | None = None,
    ) -> list[Any]:
        """Update the `adjoints` of the parameters from outside. Returns the gradients of the followed arguments."""
        sweep, count = Sweep(sums.takes if sums else None), len(self._parameters) - len(adjoints)
        if sums:
            sums.begin(self._parameters[count:])
        pairs = [(x, adopted(adjoint)) for x, adjoint in zip(self._parameters[count:], adjoints, strict=True) if x]
        for region, adjoint in pairs:
            sweep.continue_from(region, adjoint)
        for result, cotangent in zip(self._results, cotangents, strict=True):
            sweep.add_cotangent(result, cotangent)
        arrays = iter(residuals)
        sweep.run(reversed(with_residuals(self._entries, [next(arrays) if x is None else x for x in self._numbers])))
        gradients = [sweep.adjoint(region).astype(region.layout.dtype) for region in self._parameters[:count] if region]
        assign_together([adjoint for _, adjoint in pairs], [sweep.adjoint(region) for region, _ in pairs])
        return gradients


def linearized(tape: Tape, body: Body, shared: Sequence[CLArray], followed: Sequence[bool]) -> tuple[Linearized, Draft]:
    """The backward part, and the forward part. That returns the body's results, and then the values that it stores."""
    runs = []

    def forward(*arguments: CLArray) -> list[CLArray]:
        runs.append(Taped(tape, body, [*arguments, *shared], followed))
        return [*runs[0].results, *runs[0].residuals]

    draft = drafted(forward, body.layouts[: body.parameters - len(shared)], body.device, refuse_draws)
    draft = _with_old_values(draft)
    linear = Linearized(runs[0], draft)
    results = *draft.body.results[: len(body.results)], *map(compact, linear.stored)
    return linear, draft.with_parts(results=results)


def _with_old_values(draft: Draft) -> Draft:
    """Until a parameter is overwritten whole, its readers read a copy, which can be stored. `jit` drops such copies."""
    body = draft.body
    layouts, copies, steps = list(body.layouts), [], list(body.steps)
    for slot in draft.outside:
        first = next((time for time, step in enumerate(steps) if slot in step.writes), None)
        if first is None or not _makes_whole(steps[first], body):
            continue
        copy = Ref(len(layouts), layouts[slot])
        layouts.append(copy.layout)
        copies.append(Step(ASSIGN, (Ref(slot, copy.layout),), (copy,), (True,)))
        for time, step in enumerate(steps[: first + 1]):
            inputs = (x._replace(slot=copy.slot) if isinstance(x, Ref) and x.slot == slot else x for x in step.inputs)
            steps[time] = step._replace(inputs=tuple(inputs))
    return draft.with_parts(layouts=tuple(layouts), steps=(*copies, *steps))


def _makes_whole(step: Step, body: Body) -> bool:
    return isinstance(step.op, Map) and all(x.layout.fills(body.layouts[x.slot]) for x in step.results)


class Linearized:
    """It reads the slots `fixed` where they are, and computes again what maps can. Only the rest is `stored`."""

    def __init__(self, taped: Taped, draft: Draft) -> None:
        self._taped, self._body, self._residuals = taped, draft.body, draft.body.results[len(taped.results) :]
        unchanged = {*draft.arguments, *draft.outside} - written_by(draft.body.steps)
        self.stored, self._remade = min(
            (self._choice(unchanged, from_sources) for from_sources in (False, True)),
            key=lambda choice: sum(compact(x).layout.nbytes for x in choice[0]),
        )
        read = [*(x.slot for x in self._residuals), *(slot for step in self._remade for slot in step.reads)]
        self.fixed = sorted(unchanged.intersection(read))

    def _choice(self, unchanged: set[int], from_sources: bool) -> tuple[list[Ref], Sequence[Step]]:
        """What to store, and the maps to run again. `from_sources` stores any input of a map, residual or not."""
        body = self._body
        views: defaultdict[int, dict[Ref, None]] = defaultdict(dict)
        for x in self._residuals:
            views[x.slot][x] = None
        writes = Counter(slot for step in body.steps for slot in step.writes)
        reads = Counter(slot for step in body.steps for slot in set(step.reads))
        available, remade, whole, remaining = set(unchanged), [], [], writes.copy()
        for step in body.steps:
            is_single = _makes_whole(step, body) and all(writes[slot] == 1 for slot in step.writes)
            # The only use of a stored value, such as the bias after a product, is better stored in its place.
            size = sum(body.layouts[slot].nbytes for slot in step.writes)
            replaces = any(
                reads[x] == 1 and x not in views and body.layouts[x].nbytes >= size for x in step.reads if x in whole
            )
            if is_single and available.issuperset(step.reads) and not replaces:
                remade.append(step)
                available.update(step.writes)
            remaining.subtract(step.writes)
            for slot in step.writes:
                is_wanted = sum(compact(x).layout.size for x in views.get(slot, ())) >= body.layouts[slot].size > 0
                if slot not in available and not remaining[slot] and (is_wanted or from_sources):
                    whole.append(slot)
                    available.add(slot)
        needed = needed_for(remade, views)
        read = {*views, *(slot for step in needed for slot in step.reads)}
        stored = [Ref(slot, body.layouts[slot]) for slot in whole if slot in read]
        return stored + [x for slot, own in views.items() if slot not in available for x in own], needed

    def pull_back(
        self,
        fixed: Mapping[int, CLArray],
        stored: Sequence[CLArray],
        cotangents: Sequence[Any],
        adjoints: Sequence[Any],
        sums: PostponedSums | None = None,
    ) -> list[CLArray]:
        residuals = restored_views(
            self._body, self._residuals, fixed, dict(zip(self.stored, stored, strict=True)), self._remade
        )
        return self._taped.pull_back(residuals, cotangents, adjoints, sums)


@dataclass(frozen=True, eq=False)
class _Reversal(Op):
    """A loop or a branch on a tape. Its sources are all its operands."""

    op: Composite
    count: int
    rule: Callable[[Sequence[Any], Sequence[Any], Sequence[Any]], Sequence[CLArray]]

    def updates(self, which: int) -> bool:
        return self.op.updates(which)

    def backward(self, call: Backward) -> None:
        leading, shared = range(self.op.leading), range(self.op.leading, self.count)
        adjoints = [call.adjoint(place, adds_once=self.op.runs_once) if call.wants(place) else None for place in shared]
        gradients = self.rule(call.inputs, call.gradients[self.op.writes :], adjoints)
        for place, gradient in zip(filter(call.wants, leading), gradients, strict=True):
            call.accumulate(place, gradient)


def leave_entry(
    tape: Tape,
    op: Composite,
    operands: Operands,
    followed: Operands,
    results: Sequence[CLArray],
    kept: Sequence[Any],
    rule: Callable[[Sequence[Any], Sequence[Any], Sequence[Any]], Sequence[CLArray]],
) -> None:
    """`rule(kept, cotangents, adjoints)` updates the adjoints in place, and returns the leading operands' gradients."""
    sources = [tape.follow(x) if flag else None for x, flag in zip(operands.flat, followed.flat, strict=True)]
    reached = op.reach(followed, Tape)[1]
    new = [tape.follow(x) if flag else None for x, flag in zip(results, reached, strict=True)]
    tape.entries.append(Entry(_Reversal(op, len(sources), rule), sources, [*op.split(sources).writes, *new], kept))
