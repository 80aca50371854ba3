"""The base of the operations that hold bodies. Each transform turns one into another of its kind, with new bodies.

Its inputs are its own leading operands, such as a loop's `xs`, and then the storages that its bodies only read. Its
`outs` are the storages that they write to, which are updated in place, and then a None for each new result.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.bind import bind, bind_all
from clarrays._core.dtypes import is_inexact
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Op
from clarrays._core.plan import Plan
from clarrays._core.plan_cache import plan_for
from clarrays._core.saved import announce_write
from clarrays._core.stack import Binder, Outs, Transform, adopted, beneath
from clarrays._core.tape import Tape
from clarrays._core.trace import Trace
from clarrays._core.views import in_role, is_same_view, layout_of
from clarrays._loop_kernels.nest import Nest
from clarrays._primitives.map.filling import ASSIGN, copied_as
from clarrays._runtime.device import Device
from clarrays._transforms.autodiff.tangents import Tangents
from clarrays._transforms.batching.batch import Batch
from clarrays._transforms.control_flow.body import Body, Ref
from clarrays._transforms.control_flow.lifting import Lifting
from clarrays._transforms.control_flow.whole import CompositePlan


class Operands(NamedTuple):
    """Something for each operand of a call, or for each parameter of a body."""

    leading: Sequence[Any]
    reads: Sequence[Any]
    writes: Sequence[Any]

    @property
    def shared(self) -> list[Any]:
        return [*self.reads, *self.writes]

    @property
    def flat(self) -> list[Any]:
        return [*self.leading, *self.reads, *self.writes]


@dataclass(frozen=True)
class Composite(Op):
    bodies: tuple[Body, ...]
    leading: int  # how many such inputs it has
    writes: int

    keeps_plans = updates_out = True
    passes_leading = True  # whether its bodies have an argument for each leading operand
    runs_once = True  # a call runs one body, once
    is_inlined = False  # once no transform can come, its body's steps take its place

    @property
    def kernel_name(self) -> str:
        """Empty unless a call of it should be one kernel, if it fits one."""
        return ""

    def __str__(self) -> str:
        return "a loop or branch"

    def updates(self, which: int) -> bool:
        return which < self.writes

    def own_plans(self) -> tuple[dict[Any, Any], Any]:
        return self.bodies[0].plans, self

    def on(self, operands: Operands) -> list[CLArray]:
        """Call it. Returns the new results."""
        outs = [*operands.writes, *[None] * len(self.bodies[0].results)]
        results = bind_all(self, [*operands.leading, *operands.reads], outs)[self.writes :]
        return [in_role(x, own.layout.role) for x, own in zip(results, self.bodies[0].results, strict=True)]

    def planned(self, operands: Operands) -> CompositePlan:
        outs = [*operands.writes, *[None] * len(self.bodies[0].results)]
        plan = plan_for(self, [*operands.leading, *operands.reads], outs)
        assert isinstance(plan, CompositePlan)
        return plan

    def split(self, flat: Sequence[Any]) -> Operands:
        first_written = len(flat) - self.writes
        return Operands(flat[: self.leading], flat[self.leading : first_written], flat[first_written:])

    def parameters(self, operands: Operands) -> list[Any]:
        return operands.flat if self.passes_leading else operands.shared

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Any]) -> Plan:
        own = self.bodies[0].device
        if device is not own and (inputs or self.writes):
            raise ValueError(f"{self}: the arrays are on two devices, {device} and {own}; move one with to_device")
        results = [*outs[: self.writes], *(self.result_layout(x.layout) for x in self.bodies[0].results)]
        return CompositePlan(self, own, inputs, results)

    def through(self, transform: Transform, inputs: Sequence[Any], outs: Outs, below: Binder) -> Sequence[CLArray]:
        operands = self.split([*inputs, *outs[: self.writes]])
        if isinstance(transform, Nest):
            return [*operands.writes, *self.nested(transform, operands)]
        if isinstance(transform, Trace):
            if transform.is_body or not self.is_inlined or (self.kernel_name and self.planned(operands).kernel):
                return transform.apply(self, inputs, outs, below)
            return [*operands.writes, *self.inlined(operands)]
        assert isinstance(transform, Tape | Tangents | Batch)
        return [*operands.writes, *self.transformed(transform, operands)]

    def inlined(self, operands: Operands, which: int = 0) -> list[CLArray]:
        results = self.bodies[which](self.parameters(operands))
        return [copied_as(x, self.result_layout(layout_of(x))) for x in results]

    def transformed(self, transform: Tape | Tangents | Batch, operands: Operands) -> Sequence[CLArray]:
        followed, results = self.reach(self.split(list(map(transform.follows, operands.flat))), type(transform))
        for x in operands.writes:
            announce_write(x)  # now, so that a copy for an inner tape still passes through this transform
        if isinstance(transform, Tape):
            return self.recorded(transform, operands, followed)
        for x in itertools.compress(operands.writes, followed.writes):
            transform.follow(x)
        lifting = Lifting(transform, self.parameters(followed), results)
        parts = self.split([lifting.parts(x, flag) for x, flag in zip(operands.flat, followed.flat, strict=True)])
        lifted = lifting.grouped(beneath(transform, self.lifted, lifting, parts, followed), results)
        layouts = [self.result_layout(x.layout) for x in self.bodies[0].results]
        return list(map(lifting.joined, lifted, results, layouts))

    def reach(self, followed: Operands, kind: type) -> tuple[Operands, list[bool]]:
        """Given the operands that a transform follows now: those that it will afterwards, and which new results."""
        marked = {slot for slot, flag in enumerate(self.parameters(followed)) if flag}
        written = range(self.bodies[0].parameters - self.writes, self.bodies[0].parameters)
        while True:
            reached = [_reached(body, marked, kind) for body in self.bodies]
            grown = marked.union(*(slots.intersection(written) for slots in reached))
            if grown == marked:
                break
            marked = grown
        by_body = [
            [x.slot in slots and (kind is Batch or is_inexact(x.layout.dtype)) for x in body.results]
            for body, slots in zip(self.bodies, reached, strict=True)
        ]
        return followed._replace(writes=[slot in marked for slot in written]), list(
            map(any, zip(*by_body, strict=True))
        )

    def reach_of_all(self, followed: Operands, kind: type) -> tuple[Operands, list[bool]]:
        """For when every result and every storage that is written depends on what is followed."""
        body = self.bodies[0]
        written = body.layouts[body.parameters - self.writes : body.parameters]
        flags = [kind is Batch or is_inexact(x.dtype) for x in (*written, *(x.layout for x in body.results))]
        return followed._replace(writes=flags[: self.writes]), flags[self.writes :]

    # What each kind defines

    def result_layout(self, own: Layout) -> Layout:
        """That of a new result, given that of the body's."""
        return contiguous(own.dtype, own.shape)

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        """The function that runs it step by step, on the inputs and then all the results."""
        raise NotImplementedError

    def unrolled(self, results: Sequence[Layout], inputs: Sequence[CLArray]) -> Plan | None:
        """The launches of all its steps, if they are known and few."""
        return None

    def nested(self, nest: Nest, operands: Operands) -> Sequence[CLArray]:
        """Make it a part of one kernel. Returns the new results."""
        return self.inlined(operands, -1)

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        """The same operation on the `Lifting.parts` of its operands. Returns the parts of its new results, in turn."""
        raise NotImplementedError

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        """Run it, and leave on the tape what its gradient needs. Returns the new results."""
        raise NotImplementedError


def _reached(body: Body, marked: Iterable[int], kind: type) -> set[int]:
    """The slots that a transform would follow after the body, if it followed the `marked` ones before."""
    slots, key = set(marked), (frozenset(marked), kind)
    if key in body.reached:
        return body.reached[key]
    for step in body.steps:
        flags = [isinstance(x, Ref) and x.slot in slots for x in step.operands]
        if step.is_check or not any(flags):
            continue
        if isinstance(step.op, Composite):
            followed, results = step.op.reach(step.op.split(flags), kind)
            slots.update(itertools.compress(step.writes, [*followed.writes, *results]))
        elif kind is Batch:
            slots.update(step.writes)
        elif not step.op.stops_gradient:
            slots.update(x.slot for x in step.results if is_inexact(x.layout.dtype))
    return body.reached.setdefault(key, slots)


def assign_together(targets: Sequence[CLArray], values: Sequence[Any]) -> None:
    """Write each value to its target, as if all at once. In a trace, the copies that this makes cost nothing."""
    pairs = zip(map(adopted, targets), map(adopted, values), strict=True)
    changed = [(target, x.copy("K")) for target, x in pairs if not is_same_view(target, x)]
    for target, x in changed:
        bind(ASSIGN, (x,), target)
