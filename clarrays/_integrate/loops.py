"""The loops over steps, which give the solution at chosen times or after each step."""

from __future__ import annotations

import math
from functools import partial
from typing import Any, NamedTuple

from clarrays._core.array import CLArray
from clarrays._core.stack import innermost_scope
from clarrays._integrate.packing import packed_while
from clarrays._integrate.stepping import RUNNING, State, Stepper
from clarrays._numpy.creation import full, zeros_like
from clarrays._numpy.joining import concatenate
from clarrays._numpy.searching import where
from clarrays._transforms.control_flow.functions import checkpoint
from clarrays._transforms.control_flow.twins import twinned

DEFAULT_MAX_STEPS = 4096
_STEPS_IN_A_TURN = 32  # only the outer loop can be cut into launches, so the inner one is short
_MOST_ROWS_AT_ONCE, _FEWEST_ROWS_AT_ONCE, _MOST_ELEMENTS_AT_ONCE = 1024, 8, 1 << 22


class Solution(NamedTuple):
    """Its rows are times. Only the first `reached` have values, and the others are NaN."""

    t: CLArray
    y: CLArray
    reached: Any
    attempts: CLArray
    outcome: CLArray
    t_events: list[CLArray]
    y_events: list[CLArray]


def at_times(stepper: Stepper, t0: CLArray, y0: CLArray, first_step: CLArray | None, times: CLArray) -> Solution:
    is_bounded = innermost_scope() is not None

    def solve(is_taped: bool) -> Solution:
        default = DEFAULT_MAX_STEPS if is_taped or is_bounded else None
        own = stepper.prepared(is_taped)._replace(max_steps=stepper.max_steps or default)
        state, rows = _interpolated(own, own.start(t0, y0, first_step), times)
        end, _, ending = _ending(own, state)
        is_reached = own.direction * (times - end) <= 0
        t, y = where(is_reached, times, math.nan), where(is_reached[:, None], rows, math.nan)
        return Solution(t, y, is_reached.sum(), *ending)

    return twinned(solve, y0.device)


def _interpolated(stepper: Stepper, state: State, times: CLArray) -> tuple[State, CLArray]:
    """Each turn takes a few steps towards the next time, and writes its row if they reach it."""
    count, y0 = len(times), state.progress.y
    steps, turns = _STEPS_IN_A_TURN, None
    if stepper.is_taped and stepper.max_steps:
        # A gradient stores a state for each turn, and for each step of one turn. This balances the two.
        steps = math.ceil(stepper.max_steps / max(count, math.sqrt(stepper.max_steps)))
        turns = count + math.ceil(stepper.max_steps / steps)
    # A last row that is never reached lets the steps go on to the end.
    targets = concatenate([times, (stepper.direction * math.inf)[None]])
    rows = full((count + 1, len(y0)), math.nan, y0.dtype, device=y0.device)

    def has_reached(state: State, target: CLArray) -> CLArray:
        return stepper.direction * (target - state.progress.t) <= 0

    def towards(state: State, target: CLArray) -> State:
        return _repeated(stepper, state, steps, lambda state: ~has_reached(state, target))

    def turn(carry: tuple[State, CLArray, CLArray]) -> tuple[State, CLArray, CLArray]:
        state, row, target = carry
        state = (checkpoint(towards) if stepper.is_taped else towards)(state, target)
        is_reached = has_reached(state, target)
        rows[row] = state.progress.at(where(is_reached, target, state.progress.t))
        row = row + is_reached
        return state, row, targets[row]

    def goes_on(carry: tuple[State, CLArray, CLArray]) -> CLArray:
        return (carry[0].outcome == RUNNING) | has_reached(carry[0], carry[2])

    return packed_while(goes_on, turn, (state, zeros_like(state.attempts), targets[0]), turns)[0], rows[:count]


def _repeated(
    stepper: Stepper, state: State, most: int, is_wanted: Any, after_each: Any = lambda state: state
) -> State:
    last = state.attempts + most
    attempt = checkpoint(stepper.attempt) if stepper.is_taped else stepper.attempt

    def goes_on(state: State) -> CLArray:
        return (state.outcome == RUNNING) & (state.attempts < last) & is_wanted(state)

    return packed_while(goes_on, lambda state: after_each(attempt(state)), state, most)


def after_each_step(stepper: Stepper, t0: CLArray, y0: CLArray, first_step: CLArray | None) -> Solution:
    """The number of steps is not known beforehand, so the host collects them in batches."""
    device, size = y0.device, len(y0)
    room = min(max(_MOST_ELEMENTS_AT_ONCE // size, _FEWEST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)

    def advance(state: State | None, is_taped: bool) -> Any:
        own = stepper.prepared(is_taped)
        state = state or own.start(t0, y0, first_step)
        ts, ys = full(room, math.nan, t0.dtype, device=device), full((room, size), math.nan, y0.dtype, device=device)
        count = zeros_like(state.attempts).copy()

        def note(state: State) -> State:
            ts[count], ys[count] = state.progress.t, state.progress.y
            count[...] += state.growth > 1
            return state

        state = _repeated(own, state, room, lambda _: True, note)
        return state, ts, ys, count, _ending(own, state)

    state, all_ts, all_ys = None, [t0[None]], [y0[None]]
    while state is None or int(state.outcome) == RUNNING:
        state, ts, ys, count, (end, final, ending) = twinned(partial(advance, state), device)
        all_ts.append(ts[: int(count)].copy())
        all_ys.append(ys[: int(count)].copy())
    t, y = concatenate(all_ts), concatenate(all_ys)
    if int(state.outcome) > 0:  # the last step ends at the event
        t[-1], y[-1] = end, final
    return Solution(t, y, len(t), *ending)


def _ending(stepper: Stepper, state: State) -> tuple[CLArray, CLArray, tuple[Any, ...]]:
    """The last time and state, and the last fields of a `Solution`."""
    which, t = stepper.first_event(state)
    y, numbers = state.progress.at(t), range(len(stepper.events))
    events = ([where(which == number, x, math.nan)[None] for number in numbers] for x in (t, y))
    return t, y, (state.attempts, state.outcome, *events)
