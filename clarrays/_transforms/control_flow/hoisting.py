"""Takes work out of a loop's body, to do it once before the loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from clarrays._core.array import CLArray
from clarrays._primitives.map.op import Map
from clarrays._primitives.matmul.op import Matmul
from clarrays._primitives.reduce.op import Reduce
from clarrays._transforms.batching.batch import Batch
from clarrays._transforms.control_flow.body import Frame, Ref, Step, needed_for, written_by
from clarrays._transforms.control_flow.drafts import Draft

_MOST_CHECKED_AHEAD = 16  # elements for each turn
_MOST_GROWTH, _MOST_BYTES_AHEAD = 8, 120 << 20


def without_invariants(draft: Draft) -> Draft:
    """Run now the steps that would give the same values in every turn. The loop then reads those from outside."""
    body = draft.body
    varying = _varying(body.steps, {*draft.arguments, *_changing(draft)}, _expands)
    early = _apart(body.steps, varying)
    frame = Frame(body, draft.outside)
    frame.run(early)
    made = {slot: frame.view(Ref(slot, body.layouts[slot])) for slot in written_by(early)}
    steps = tuple(step for step in body.steps if not varying.isdisjoint(step.reads + step.writes))
    return draft._replace(outside=draft.outside | made).with_parts(steps=steps)


def with_checks_ahead(draft: Draft, rows: Sequence[CLArray], length: int) -> Draft:
    """Check now, for all turns at once, the indices that follow from the rows alone, as `x[i + 1]` has."""
    body = draft.body
    varying = _varying(body.steps, _changing(draft), _is_costly)
    ahead = [step for step in body.steps if step.is_check and varying.isdisjoint(step.reads)]
    if not ahead:
        return draft
    _for_all_turns(draft, rows, length, needed_for(_apart(body.steps, varying), ()), ())
    done = set(map(id, ahead))
    return draft.with_parts(steps=tuple(step for step in body.steps if id(step) not in done))


def with_rows_ahead(draft: Draft, rows: Sequence[CLArray], length: int) -> tuple[Draft, Sequence[CLArray]]:
    """Compute now, for all turns at once, the products and sums that follow from the rows alone, as `x @ w` does.

    Each would take a launch in every turn. Their results become further rows, if they are not much larger than those.
    """
    body, used = draft.body, draft.used
    row_bytes = sum(body.layouts[slot].nbytes for slot in draft.arguments if slot in used)
    most_bytes = min(_MOST_GROWTH * row_bytes, _MOST_BYTES_AHEAD // length)

    def must_stay(step: Step) -> bool:
        is_large = any(body.layouts[slot].nbytes > most_bytes for slot in step.writes)
        return is_large or not isinstance(step.op, Map | Matmul | Reduce)

    free = _apart(body.steps, _varying(body.steps, _changing(draft), must_stay))
    wanted = set(
        map(id, needed_for(free, written_by(x for x in free if not isinstance(x.op, Map)), keeps_checks=False))
    )
    early = _apart(body.steps, _varying(body.steps, _changing(draft), lambda step: id(step) not in wanted))
    early = [step for step in early if not step.is_check]
    if not early:
        return draft, rows
    done = set(map(id, early))
    rest = draft.with_parts(steps=tuple(step for step in body.steps if id(step) not in done))
    made = sorted(written_by(early).intersection(rest.used))
    stacks = _for_all_turns(draft, rows, length, early, made)
    return rest._replace(arguments=[*draft.arguments, *made]), [*rows, *stacks]


def _for_all_turns(
    draft: Draft, rows: Sequence[CLArray], length: int, steps: Sequence[Step], wanted: Sequence[int]
) -> list[CLArray]:
    batch, read = Batch(length, draft.body.device), {slot for step in steps for slot in step.reads}

    def run() -> list[CLArray]:
        own = {slot: batch.example_of(x) for slot, x in zip(draft.arguments, rows, strict=True) if slot in read}
        frame = Frame(draft.body, draft.outside | own)
        frame.run(steps)
        return [batch.for_each(frame.view(Ref(slot, draft.body.layouts[slot]))) for slot in wanted]

    return batch.run(run)


def _changing(draft: Draft) -> set[int]:
    """The parameters that the body writes to."""
    return written_by(draft.body.steps).intersection([*draft.arguments, *draft.outside])


def _apart(steps: Sequence[Step], slots: set[int]) -> list[Step]:
    return [step for step in steps if slots.isdisjoint(step.reads + step.writes)]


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
