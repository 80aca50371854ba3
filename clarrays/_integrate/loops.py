"""The loops over steps, which give the solution at chosen times or after each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from clarrays._core.array import CLArray, order_of_derivatives
from clarrays._core.stack import innermost_scope
from clarrays._core.trees import leaves, tree_map
from clarrays._integrate.packing import Packing
from clarrays._integrate.stepping import RUNNING, State, Stepper
from clarrays._numpy.creation.filled import full, zeros_like
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import where
from clarrays._transforms.autodiff.undefined import undefined_unless
from clarrays._transforms.control_flow.functions import checkpoint, cond, fori_loop, while_loop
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

    def solve(arguments: Any, orders: Any, is_taped: bool) -> Solution:
        (stepper, t0, y0, first_step, times), (moving, *start_orders, _, _) = arguments, orders
        default = DEFAULT_MAX_STEPS if is_taped or is_bounded else None
        own = stepper.prepared(is_taped, max(start_orders), moving.fun.arrays)
        own = own._replace(max_steps=stepper.max_steps or default)
        state, rows = _interpolated(own, own.start(t0, y0, first_step), times)
        end, _, (attempts, outcome, *events) = _ending(own, state)
        is_reached = own.direction * (times - end) <= 0
        t, y = where(is_reached, times, math.nan), where(is_reached[:, None], rows, math.nan)
        inputs = [
            x for x, order in zip(leaves(arguments), leaves(orders), strict=True) if isinstance(x, CLArray) and order
        ]
        if inputs:
            t, y, events = tree_map(lambda x: undefined_unless(x == x, x, inputs), (t, y, events))
        return Solution(t, y, is_reached.sum(), attempts, outcome, *events)

    return twinned(solve, (stepper, t0, y0, first_step, times))


def _interpolated(stepper: Stepper, state: State, times: CLArray) -> tuple[State, CLArray]:
    """Each turn takes a few steps towards the next time, and writes its row if they reach it."""
    count, y0, packing = len(times), state.progress.y, Packing(state)
    # A last row that is never reached lets the steps go on to the end.
    targets = concatenate([times, (stepper.direction * math.inf)[None]])
    rows = full((count + 1, len(y0)), math.nan, y0.dtype, device=y0.device)

    def has_reached(state: State, target: CLArray) -> CLArray:
        return stepper.direction * (target - state.progress.t) <= 0

    def towards(steps: int, packed: Any, target: CLArray) -> Any:
        state = _repeated(stepper, packing.unpack(packed), steps, lambda state: ~has_reached(state, target))
        return packing.pack(state)

    def turn(advance: Callable[..., Any], carry: Any) -> Any:
        packed, row = carry
        target = targets[row]
        packed = advance(packed, target)
        state = packing.unpack(packed)
        is_reached = has_reached(state, target)
        rows[row] = state.progress.at(where(is_reached, target, state.progress.t))
        return packed, row + is_reached

    def goes_on(carry: Any) -> CLArray:
        state = packing.unpack(carry[0])
        return (state.outcome == RUNNING) | has_reached(state, targets[carry[1]])

    def unless_idle(steps: int, packed: Any, target: CLArray) -> Any:
        state = packing.unpack(packed)
        is_idle = (state.outcome != RUNNING) | has_reached(state, target)
        return cond(is_idle, lambda: packed, lambda: checkpoint(partial(towards, steps))(packed, target))

    carry = packing.pack(state), zeros_like(state.attempts)
    if stepper.is_taped and stepper.max_steps:
        # A gradient stores a state for each turn, and for each step of one turn. This balances the two. With a fixed
        # number of turns, the way back is a loop of its own, which can be cut into launches.
        steps = math.ceil(stepper.max_steps / max(count, math.sqrt(stepper.max_steps)))
        turns = count + math.ceil(stepper.max_steps / steps)
        carry = fori_loop(0, turns, lambda _, carry: turn(partial(unless_idle, steps), carry), carry)
    else:
        carry = while_loop(goes_on, partial(turn, partial(towards, _STEPS_IN_A_TURN)), carry)
    return packing.unpack(carry[0]), rows[:count]


def _repeated(
    stepper: Stepper,
    state: State,
    most: int,
    is_wanted: Callable[[State], Any] = lambda _: True,
    note: Callable[[State], None] = lambda _: None,
) -> State:
    """The state after at most so many attempts."""
    last, packing = state.attempts + most, Packing(state)

    def goes_on(packed: Any) -> CLArray:
        state = packing.unpack(packed)
        return (state.outcome == RUNNING) & (state.attempts < last) & is_wanted(state)

    def attempt(packed: Any) -> Any:
        return packing.pack(stepper.attempt(packing.unpack(packed)))

    def step(packed: Any) -> Any:
        packed = (checkpoint(attempt) if stepper.is_taped else attempt)(packed)
        note(packing.unpack(packed))
        return packed

    return packing.unpack(while_loop(goes_on, step, packing.pack(state), most))


def after_each_step(stepper: Stepper, t0: CLArray, y0: CLArray, first_step: CLArray | None) -> Solution:
    """The number of steps is not known beforehand, so the host collects them in batches."""
    device, size = y0.device, len(y0)
    room = min(max(_MOST_ELEMENTS_AT_ONCE // size, _FEWEST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)

    # The state's probes outlast a call of `advance`, so all its versions have the same ones.
    moving = max(map(order_of_derivatives, (t0, y0))), list(map(order_of_derivatives, stepper.fun.arrays))

    def advance(arguments: Any, _: Any, is_taped: bool) -> Any:
        stepper, t0, y0, first_step, state = arguments
        own = stepper.prepared(is_taped, *moving)
        state = state or own.start(t0, y0, first_step)
        ts, ys = full(room, math.nan, t0.dtype, device=device), full((room, size), math.nan, y0.dtype, device=device)
        count = zeros_like(state.attempts).copy()

        def note(state: State) -> None:
            ts[count], ys[count] = state.progress.t, state.progress.y
            count[...] += state.growth > 1

        state = _repeated(own, state, room, note=note)
        return state, ts, ys, count, _ending(own, state)

    state, all_ts, all_ys = None, [t0[None]], [y0[None]]
    while state is None or int(state.outcome) == RUNNING:
        state, ts, ys, count, (end, final, ending) = twinned(advance, (stepper, t0, y0, first_step, state))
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
