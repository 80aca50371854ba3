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
from clarrays._primitives.map.filling import copied_as
from clarrays._primitives.map.op import where
from clarrays._transforms.control_flow.composite import Composite, Operands, assign_together
from clarrays._transforms.control_flow.drafts import Draft, closed, drafted, refuse_draws
from clarrays._transforms.control_flow.lifting import Lifting, may_fail, stand_in_for_idle, with_written
from clarrays._transforms.control_flow.linearized import leave_entry
from clarrays._transforms.control_flow.runners import LoopRunner, Runner, is_true

_STEPS_BEFORE_RUNNING_AHEAD = 16  # a shorter loop would waste too large a share of its steps


def repeat_while(flag: CLArray, draft: Draft, most_steps: float | None = None) -> None:
    """`flag` is all of its storage, and the body writes to it. With `most_steps`, it is a `Settling` loop."""
    bodies, reads, writes = closed(draft)
    place = list(map(storage_of, writes)).index(storage_of(adopted(flag)))
    fields = bodies, 0, len(writes), place
    (While(*fields) if most_steps is None else Settling(*fields, most_steps)).on(Operands([], reads, writes))


@dataclass(frozen=True)
class While(Composite):
    flag: int  # its place among the storages that are written

    may_not_end = True

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        step = cache(partial(Runner, self.bodies[0]))

        def run(arrays: Sequence[CLArray]) -> None:
            while is_true(arrays[len(inputs) + self.flag]):
                step()(arrays)

        return run

    def reach(self, followed: Operands, kind: type) -> tuple[Operands, list[bool]]:
        reached = super().reach(followed, kind)
        return self.reach_of_all(followed, kind) if reached[0].writes[self.flag] else reached

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        (body,), (flag,) = self.bodies, parts.writes[self.flag]
        step = partial(lifting.call, body, parts.shared)
        if followed.writes[self.flag]:
            flags, flag = flag, flag.any()
            step = partial(self._step_of_some, lifting, parts, flags, flag)
        repeat_while(flag, drafted(step, [], body.device, refuse_draws))
        return []

    def _step_of_some(self, lifting: Lifting, parts: Operands, flags: CLArray, goes_on: CLArray) -> list[CLArray]:
        """The loop goes on until all the examples have ended. Those that have keep their values."""
        (body,), arrays, old = self.bodies, [x for (x,) in parts.shared], [x for (x,) in parts.writes]
        if may_fail(body):
            pairs = zip(arrays, lifting.parameters, strict=True)
            arrays = [stand_in_for_idle(x, flags) if is_batched else x for x, is_batched in pairs]
        new = with_written(lifting, body, arrays, self.writes)
        assign_together(old, [where(widened(flags, x.ndim), x, y) for x, y in zip(new, old, strict=True)])
        goes_on[...] = flags.any()
        return []

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        beneath(tape, self.on, operands)
        leave_entry(tape, self, operands, followed, [], [], _refuse_gradient)
        return []


@dataclass(frozen=True)
class Settling(While):
    """Once its flag is false, further steps change nothing that matters. So the host need not wait after each."""

    most_steps: float  # after which the flag is known to be false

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

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        """The examples that have ended need no masks."""
        (body,), (flags,) = self.bodies, parts.writes[self.flag]
        goes_on = flags.any()

        def step() -> list[CLArray]:
            lifting.call(body, parts.shared)
            goes_on[...] = flags.any()
            return []

        repeat_while(goes_on, drafted(step, [], body.device, refuse_draws), self.most_steps)
        return []


def _refuse_gradient(*_: Any) -> NoReturn:
    raise TypeError(
        "while_loop has no reverse-mode gradient, as its number of steps is not known beforehand, and nor has a "
        "fori_loop whose bounds are traced; use jvp or jacfwd, scan with a fixed length, or a custom_vjp"
    )
