"""The operation behind `while_loop`: a body that is run for as long as a flag, which it sets, is true."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NoReturn

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Layout, contiguous
from clarrays._core.stack import adopted, beneath
from clarrays._core.tape import Tape
from clarrays._core.views import storage_of, widened
from clarrays._loop_kernels.nest import Nest
from clarrays._primitives.map.filling import copied_as
from clarrays._primitives.map.op import where
from clarrays._transforms.control_flow.branch import branch, recomputed
from clarrays._transforms.control_flow.composite import Composite, Operands, assign_together
from clarrays._transforms.control_flow.drafts import Draft, closed, derived
from clarrays._transforms.control_flow.lifting import (
    Lifting,
    may_fail,
    stand_in_for_idle,
    tie_small_arrays,
    with_written,
)
from clarrays._transforms.control_flow.linearized import leave_entry
from clarrays._transforms.control_flow.loop import loop
from clarrays._transforms.control_flow.runners import LoopRunner, Runner, is_true

_STEPS_BEFORE_RUNNING_AHEAD = 16  # a shorter loop would waste too large a share of its steps


def repeat_while(flag: CLArray, draft: Draft, kind: Callable[..., While]) -> None:
    """`flag` is all of its storage, and the body writes to it. `kind` makes the operation from its first fields."""
    bodies, reads, writes = closed(draft)
    place = list(map(storage_of, writes)).index(storage_of(adopted(flag)))
    kind(bodies, 0, len(writes), place).on(Operands([], reads, writes))


@dataclass(frozen=True)
class While(Composite):
    """In the second body of a `Recomputed`, its flag may have an element for each example."""

    flag: int  # its place among the storages that are written
    most_steps: float = math.inf  # after which the flag is known to be false

    may_not_end = True
    kernel_name = "while_loop"

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        step = cache(partial(Runner, self.bodies[0]))

        def run(arrays: Sequence[CLArray]) -> None:
            while is_true(arrays[len(inputs) + self.flag]):
                step()(arrays)

        return run

    def reach(self, followed: Operands, kind: type) -> tuple[Operands, list[bool]]:
        reached = super().reach(followed, kind)
        return self.reach_of_all(followed, kind) if reached[0].writes[self.flag] else reached

    def nested(self, nest: Nest, operands: Operands) -> Sequence[CLArray]:
        step = partial(self.bodies[0], operands.shared)
        nest.repeat_while(operands.writes[self.flag], step, operands.writes, self.most_steps)
        return []

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        (body,), (flags,) = self.bodies, parts.writes[self.flag]

        def repeat(flag: CLArray, step: Callable[[], Sequence[CLArray]]) -> list[CLArray]:
            repeat_while(flag, derived(step, body.device), partial(type(self), most_steps=self.most_steps))
            return []

        def until_all_end() -> list[CLArray]:
            def step() -> list[CLArray]:
                self._step_of_some(lifting, parts, flags)
                goes_on[...] = flags.any()
                return []

            goes_on = flags.any()
            return repeat(goes_on, step)

        def step_in_lanes() -> list[CLArray]:
            tie_small_arrays(flags, parts.writes)
            return lifting.call(body, parts.shared)

        if not flags.size:
            return []
        if followed.writes[self.flag] and flags.ndim == 1:
            in_lanes = partial(repeat, flags, step_in_lanes)
            return recomputed(derived(until_all_end, body.device), derived(in_lanes, body.device))
        return repeat(flags, partial(lifting.call, body, parts.shared))

    def _step_of_some(self, lifting: Lifting, parts: Operands, flags: CLArray) -> None:
        """The examples that have ended keep their values."""
        (body,), arrays, old = self.bodies, [x for (x,) in parts.shared], [x for (x,) in parts.writes]
        if may_fail(body) or self.most_steps < math.inf:  # a gradient must not meet a slope of NaN
            pairs = zip(arrays, lifting.parameters, strict=True)
            arrays = [stand_in_for_idle(x, flags) if is_batched else x for x, is_batched in pairs]
        new = with_written(lifting, body, arrays, self.writes)
        assign_together(old, [where(widened(flags, x.ndim), x, y) for x, y in zip(new, old, strict=True)])

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        if self.most_steps == math.inf or isinstance(self, Settling):
            beneath(tape, self.on, operands)
            leave_entry(tape, self, operands, followed, [], [], _refuse_gradient)
            return []
        (body,), flag = self.bodies, operands.writes[self.flag]

        def step() -> list[CLArray]:
            taken = derived(partial(body, operands.shared), body.device)
            return branch(flag.copy(), taken, derived(list, body.device))

        return loop(step, [], int(self.most_steps), False, body.device)  # which the tape then sees


@dataclass(frozen=True)
class Settling(While):
    """Once its flag is false, further steps change nothing that matters. So the host need not wait after each."""

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        steps = cache(partial(LoopRunner, self.bodies[0], [], 1, False, []))

        def run(arrays: Sequence[CLArray]) -> None:
            flag, done = arrays[len(inputs) + self.flag], 0
            while done < self.most_steps:
                # The root balances the reads against the steps past the end. An even count needs no copy of the carry.
                count = int(min(2 + math.isqrt(done) // 5 * 2, self.most_steps - done))
                if done < _STEPS_BEFORE_RUNNING_AHEAD:
                    if not is_true(flag):
                        return
                    steps().run_turns(count, arrays)
                else:
                    word = copied_as(flag, contiguous(INT64, ()))
                    was_true = flag.device._queue.start_reading_word(storage_of(word).buffer)
                    steps().run_turns(count, arrays)  # so that the device has work while the answer is on its way
                    if not was_true():
                        return
                done += count

        return run

    def _step_of_some(self, lifting: Lifting, parts: Operands, flags: CLArray) -> None:
        """The examples that have ended need no masks."""
        lifting.call(self.bodies[0], parts.shared)


def _refuse_gradient(*_: Any) -> NoReturn:
    raise TypeError(
        "while_loop has no reverse-mode gradient unless its steps have a bound, and nor has a fori_loop whose bounds "
        "are traced; give while_loop max_steps, or use jvp or jacfwd, scan with a fixed length, or a custom_vjp"
    )
