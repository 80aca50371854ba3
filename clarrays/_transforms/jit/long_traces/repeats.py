"""Finds the stretches of a trace in which the same steps repeat, and pass their values on in the same way."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._primitives.matmul.op import Matmul

MOST_LAG = 4  # turns, from the making of an array to its last use in the loop
_MOST_PERIODS = 12  # that are tried, with their multiples
_MULTIPLES = (1, 2, 3, 4)  # steps that look alike may take turns, as when two buffers are swapped
_LONGEST_TURN = 2000  # steps
_NEVER = 1 << 60


def operands_of(step: Call | Check) -> Sequence[Any]:
    return (step.array,) if isinstance(step, Check) else (*step.inputs, *step.results)


def _kind(step: Call | Check) -> Hashable:
    """Products count as alike however their factors are aligned, which changes from row to row of most arrays."""
    if isinstance(step, Check):
        return step.identity
    if isinstance(step.op, Matmul):
        return replace(step.op, alignments=(1, 1)), *map(layout_of, operands_of(step)), *step.were_given
    return step.plan, *step.were_given


class Operands:
    """Those of all the steps, one after the other. Each NumPy array here has an element for each operand.

    A trace may have millions, so only NumPy looks at them one by one. A *place* is a position in this list.
    """

    def __init__(
        self, steps: Sequence[Call | Check], inputs: Collection[Storage], results: Collection[Storage]
    ) -> None:
        by_step = list(map(operands_of, steps))
        self.steps, self.values = steps, list(chain.from_iterable(by_step))
        counts, places = np.fromiter(map(len, by_step), np.int64), np.arange(len(self.values))
        self.starts = np.concatenate([[0], np.cumsum(counts)])  # of each step, and then the end
        self.step = np.repeat(np.arange(len(steps)), counts)
        kinds: dict[Any, int] = {}
        keys = (x.identity if isinstance(x, Check) else (x.plan, *x.were_given) for x in steps)
        exact = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
        merged: dict[Any, int] = {}
        examples = (steps[x] for x in np.unique(exact, return_index=True)[1])
        self.step_kinds = np.array([merged.setdefault(_kind(x), len(merged)) for x in examples])[exact]

        is_array = np.array([type(x) is CLArray for x in self.values])
        arrays = [x for x in self.values if type(x) is CLArray]
        storages = list(map(storage_of, arrays))

        def column(of_arrays: Any, for_scalars: int = 0) -> np.ndarray:
            full = np.full(len(places), for_scalars)
            full[is_array] = of_arrays if isinstance(of_arrays, np.ndarray) else np.fromiter(of_arrays, np.int64)
            return full

        self.offset = column(map(offset_of, arrays))
        self.storage = column(map(id, storages))
        # Operands can stand for each other only if all of these are equal.
        self.traits = [
            self.step_kinds[self.step],
            places - self.starts[self.step],
            column(map(id, map(layout_of, arrays))),
            column(id(x.layout) for x in storages),
        ]
        distinct, first, which = np.unique(self.storage, return_index=True, return_inverse=True)
        last = np.zeros_like(first)
        np.maximum.at(last, which, places)
        first[np.isin(distinct, [0, *map(id, inputs)])] = -_NEVER
        last[np.isin(distinct, [*map(id, inputs), *map(id, results)])] = _NEVER
        self.birth, self.last_use = first[which], last[which]  # the places of its storage's


class Repeat(NamedTuple):
    """Each column of a turn has either one storage throughout, or one that each turn makes anew."""

    first: int  # a step
    period: int  # in steps
    turns: int

    @property
    def end(self) -> int:
        return self.first + self.period * self.turns


def repeats_in(operands: Operands, is_free: np.ndarray, fewest_turns: int) -> Iterator[Repeat]:
    """Those with short turns come first. The caller clears `is_free` for the steps that it takes."""
    for period in _likely_periods(operands.step_kinds, fewest_turns):
        kinds = operands.step_kinds
        is_alike = (kinds[period:] == kinds[:-period]) & is_free[period:] & is_free[:-period]
        for first, end in _stretches(is_alike, period * (fewest_turns - 1)):
            for repeat in _with_same_flow(operands, first, end + period, period, fewest_turns):
                # Neighbours may share a turn or two.
                taken = np.flatnonzero(~is_free[repeat.first : repeat.end])
                lost = int(taken[-1]) // period + 1 if len(taken) else 0
                if repeat.turns - lost >= fewest_turns:
                    yield Repeat(repeat.first + lost * period, period, repeat.turns - lost)


def _likely_periods(kinds: np.ndarray, fewest_turns: int) -> list[int]:
    """The most common distances from a step, or from a sequence of 4, 16, ... steps, to the next that is like it."""
    longest = min(_LONGEST_TURN, len(kinds) // fewest_turns)
    votes, hashes, length = np.zeros(longest + 1, np.int64), kinds.astype(np.uint64), 1
    while length <= 2 * longest and length < len(hashes):
        if length.bit_length() % 2:
            order = np.argsort(hashes, kind="stable")
            distances = np.diff(order)[np.diff(hashes[order]) == 0]
            votes = np.maximum(votes, np.bincount(distances[distances <= longest], minlength=longest + 1))
        mixed = hashes[:-length] * np.uint64(0x9E3779B97F4A7C15)
        hashes, length = (mixed ^ mixed >> np.uint64(29)) + hashes[length:], 2 * length
    common = [int(x) for x in np.argsort(-votes)[:_MOST_PERIODS] if votes[x] >= fewest_turns - 1]
    return sorted({x * factor for x in common for factor in _MULTIPLES if x * factor <= longest})


def _stretches(flags: np.ndarray, shortest: int) -> list[list[int]]:
    """The beginning and end of each long run of true flags."""
    bounds = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return list(bounds[bounds[:, 1] - bounds[:, 0] >= shortest].tolist())


def _with_same_flow(operands: Operands, first: int, end: int, period: int, fewest_turns: int) -> Iterator[Repeat]:
    """The parts of a stretch of like steps in which each turn finds its arrays as the one before did."""
    starts = operands.starts
    low, high, width = int(starts[first]), int(starts[end]), int(starts[first + period] - starts[first])
    now, following = slice(low, high - width), slice(low + width, high)
    birth = operands.birth[now]
    is_kept = operands.storage[now] == operands.storage[following]
    is_renewed = (operands.birth[following] == birth + width) & (
        np.arange(low, high - width) - birth <= MOST_LAG * width
    )
    matches = is_kept | is_renewed
    for trait in operands.traits:
        matches &= trait[now] == trait[following]
    is_steady = matches[:-width] & matches[width:] & (is_kept[:-width] == is_kept[width:])
    for begin, stop in _stretches(is_steady, width * (fewest_turns - 2)):
        step = int(np.searchsorted(starts, low + begin))
        last = int(np.searchsorted(starts, low + stop + 2 * width, "right")) - 1
        step += _narrowest_cut(operands, step, period)
        yield Repeat(step, period, (last - step) // period)


def _narrowest_cut(operands: Operands, first: int, period: int) -> int:
    """The step of a turn with which to begin, so that the fewest bytes are carried from one turn to the next."""
    low, high = operands.starts[[first, first + period]].tolist()
    width, lives = high - low, dict[int, tuple[int, int]]()
    is_renewed = operands.storage[low:high] != operands.storage[high : high + width]
    for place in (high + np.flatnonzero(is_renewed)).tolist():
        birth = int(operands.birth[place])
        column, nbytes = (birth - low) % width, storage_of(operands.values[place]).layout.nbytes
        lives[column] = max(lives.get(column, (0, 0)), (place - birth, nbytes))
    changes = np.zeros((MOST_LAG + 2) * width, np.int64)
    for column, (length, nbytes) in lives.items():
        changes[column + 1] += nbytes
        changes[column + 1 + length] -= nbytes
    carried = np.cumsum(changes).reshape(-1, width).sum(axis=0)
    return int(np.argmin(carried[operands.starts[first : first + period] - low]))
