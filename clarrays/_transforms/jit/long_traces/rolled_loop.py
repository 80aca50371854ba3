"""The step that takes the place of a repeat. It is cheap to make, and may itself be part of an outer repeat."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import DType
from clarrays._core.op import Op
from clarrays._core.stack import Binder, Outs, Transform
from clarrays._primitives.map.filling import copied_as
from clarrays._transforms.control_flow.body import Body, Frame
from clarrays._transforms.control_flow.loop import loop


class Given(NamedTuple):
    """In a body's step: an input of the loop that is the same in every turn, a scalar or a view that is only read."""

    number: int


class Roles(NamedTuple):
    """How a body's slots get their arrays. The pairs are a slot and the number of an input."""

    rows: tuple[tuple[int, int], ...]  # each turn gets a row of the input
    wholes: tuple[tuple[int, int], ...]
    carried: tuple[tuple[int, int | None], ...]  # it starts as a copy of the input, if there is one
    written: tuple[int, ...]  # the loop's `outs`
    returned: tuple[int, ...]  # the carried slots that are its first new results. The body's, stacked, are the rest


@dataclass(frozen=True, eq=False)
class RolledLoop(Op):
    body: Body
    roles: Roles
    turns: int
    size: int  # how many steps of the first trace it stands for
    scalar_dtypes: Mapping[int, DType | None]  # by input: that of an array which could take the scalar's place
    takes_any_strides: bool

    def through(self, transform: Transform, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        """Under a trace, it becomes an ordinary loop."""
        roles, device, layouts = self.roles, self.body.device, self.body.layouts
        written: list[Any] = list(outs[: len(roles.written)])
        shared = {slot: inputs[number] for slot, number in roles.wholes} | dict(
            zip(roles.written, written, strict=True)
        )
        for slot, number in roles.carried:
            shared[slot] = (
                allocate(device, layouts[slot]) if number is None else copied_as(inputs[number], layouts[slot])
            )
        steps = [
            step._replace(inputs=tuple(inputs[x.number] if isinstance(x, Given) else x for x in step.inputs))
            for step in self.body.steps
        ]

        def turn(*rows: CLArray) -> list[CLArray]:
            frame = Frame(self.body, shared | {slot: row for (slot, _), row in zip(roles.rows, rows, strict=True)})
            frame.run(steps)
            return list(map(frame.view, self.body.results))

        stacks = loop(turn, [inputs[number] for _, number in roles.rows], self.turns, False, device)
        return [*written, *(shared[slot] for slot in roles.returned), *stacks]
