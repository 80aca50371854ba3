"""Takes work out of a loop's body, to do it once before the loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from clarrays._core.array import CLArray
from clarrays._primitives.map.op import Map
from clarrays._transforms.batching.batch import Batch
from clarrays._transforms.control_flow.body import Frame, Ref, Step, needed_for, written_by
from clarrays._transforms.control_flow.drafts import Draft

_MOST_CHECKED_AHEAD = 16  # elements for each turn


def without_invariants(draft: Draft) -> Draft:
    """Run now the steps that would give the same values in every turn. The loop then reads those from outside."""
    body = draft.body
    varying = _varying(body.steps, {*draft.arguments, *(written_by(body.steps) & draft.outside.keys())}, _expands)
    early = [step for step in body.steps if varying.isdisjoint(step.reads + step.writes)]
    frame = Frame(body, draft.outside)
    frame.run(early)
    made = {slot: frame.view(Ref(slot, body.layouts[slot])) for slot in written_by(early)}
    steps = tuple(step for step in body.steps if not varying.isdisjoint(step.reads + step.writes))
    return draft._replace(outside=draft.outside | made).with_parts(steps=steps)


def with_checks_ahead(draft: Draft, rows: Sequence[CLArray], length: int) -> Draft:
    """Check now, for all turns at once, the indices that follow from the rows alone, as `x[i + 1]` has."""
    body = draft.body
    varying = _varying(body.steps, written_by(body.steps) & draft.outside.keys(), _is_costly)
    ahead = [step for step in body.steps if step.is_check and varying.isdisjoint(step.reads)]
    if not ahead:
        return draft
    steps = needed_for([step for step in body.steps if varying.isdisjoint(step.reads + step.writes)], ())
    used = {slot for step in steps for slot in step.reads}
    stacks = {slot: x for slot, x in zip(draft.arguments, rows, strict=True) if slot in used}
    batch = Batch(length, body.device)
    batch.run(lambda: Frame(body, draft.outside | {slot: batch.example_of(x) for slot, x in stacks.items()}).run(steps))
    done = set(map(id, ahead))
    return draft.with_parts(steps=tuple(step for step in body.steps if id(step) not in done))


def _varying(steps: Sequence[Step], start: set[int], must_stay: Callable[[Step], bool]) -> set[int]:
    """The slots that depend on `start` or on a step that must stay in the loop, or that change while one reads them."""
    varying, last_write = set(start), {slot: time for time, step in enumerate(steps) for slot in step.writes}
    while True:
        count = len(varying)
        for time, step in enumerate(steps):
            if not varying.isdisjoint(step.reads + step.writes) or (not step.is_check and must_stay(step)):
                varying.update(step.writes, (slot for slot in step.reads if last_write.get(slot, -1) > time))
        if len(varying) == count:
            return varying


def _expands(step: Step) -> bool:
    """Whether it is a map that makes far more than it reads, which costs less inside its readers than in memory."""
    if not isinstance(step.op, Map):
        return False
    read = (x.layout for x in step.inputs if isinstance(x, Ref))
    distinct = sum(math.prod(size for size, stride in zip(x.shape, x.strides, strict=True) if stride) for x in read)
    return step.results[0].layout.size > 4 * distinct


def _is_costly(step: Step) -> bool:
    """Whether its results for all turns at once could take much memory."""
    return not isinstance(step.op, Map) or step.results[0].layout.size > _MOST_CHECKED_AHEAD
