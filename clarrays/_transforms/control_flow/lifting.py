"""How a body is run beneath a batch or beneath forward mode.

There, an array is its *parts*: all its examples, or its value and its tangent. One that is not followed is only itself.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.layout import Layout
from clarrays._core.stack import adopted
from clarrays._core.trace import Check
from clarrays._core.views import arranged, widened
from clarrays._primitives.indexing.op import gather
from clarrays._primitives.map.filling import ASSIGN, conformed, copied_as
from clarrays._primitives.map.op import where
from clarrays._transforms.autodiff.tangents import Tangents
from clarrays._transforms.batching.batch import Batch
from clarrays._transforms.control_flow.body import Body

Parts: TypeAlias = Sequence[CLArray]

_MOST_TIED = 64  # elements for each example


class Lifting:
    """`parameters` and `results` say which of a body's the transform follows."""

    def __init__(self, transform: Batch | Tangents, parameters: Sequence[bool], results: Sequence[bool]) -> None:
        self.transform, self.parameters, self.results = transform, parameters, results

    def parts(self, x: CLArray, is_followed: bool) -> Parts:
        if not is_followed:
            return [x]
        transform = self.transform
        return [transform.for_each(x)] if isinstance(transform, Batch) else [x, transform.or_zeros(x)]

    def joined(self, parts: Parts, is_followed: bool, layout: Layout) -> CLArray:
        """The array that has these parts. It is all of a storage of this layout."""
        if not is_followed:
            return parts[0]
        if isinstance(self.transform, Batch):
            return self.transform.example_of(parts[0], layout)
        value = conformed(adopted(parts[0]), layout)
        self.transform.attach(value, adopted(parts[1]))
        return value

    def grouped(self, flat: Iterable[CLArray], flags: Iterable[bool]) -> list[Parts]:
        """Consecutive parts, by the array that they belong to."""
        remaining, width = iter(flat), 1 if isinstance(self.transform, Batch) else 2
        return [list(itertools.islice(remaining, width if flag else 1)) for flag in flags]

    def call(self, body: Body, parameters: Sequence[Parts]) -> list[CLArray]:
        """Run the body on parts, under a new transform of the same kind. Returns its results' parts, in turn."""
        inner = Lifting(self.transform.again(), self.parameters, self.results)

        def run() -> list[CLArray]:
            results = body(list(map(inner.joined, parameters, self.parameters, body.layouts)))
            return [part for parts in map(inner.parts, results, self.results) for part in parts]

        return inner.transform.run(run)


def stand_in_for_idle(examples: CLArray, is_active: CLArray) -> CLArray:
    """A copy in which each idle example has the values of an active one.

    Code that is run for all examples then raises nothing, and makes no NaN, that the active ones alone would not.
    """
    if not len(examples):
        return examples.copy()
    first = arranged(is_active.argmax(), [None] * examples.ndim)
    table = arranged(examples, [None, *range(1, examples.ndim), 0])
    return where(widened(is_active, examples.ndim), examples, gather(table, [first]))


def tied_to(flags: CLArray, examples: CLArray) -> CLArray:
    """An equal array. How it is made tells a loop's kernel that its first axis has the same examples as `flags`."""
    return where(widened(flags, examples.ndim), examples, examples)


def tie_small_arrays(flags: CLArray, written: Iterable[Parts]) -> None:
    """A large one, such as a table for each example, is tied by the values that are written to it."""
    for (x,) in written:
        if x is not flags and x.size <= _MOST_TIED * len(x):
            bind(ASSIGN, (tied_to(flags, x),), x)


def with_written(lifting: Lifting, body: Body, arrays: Sequence[CLArray], writes: int) -> list[CLArray]:
    """Run a body beneath a batch, on copies of the last `writes` arrays. Returns those copies, and then its results."""
    batch, first = lifting.transform, len(arrays) - writes
    assert isinstance(batch, Batch)
    copies = [copied_as(x, batch.stacked(body.layouts[slot])) for slot, x in enumerate(arrays) if slot >= first]
    return [*copies, *lifting.call(body, [[x] for x in (*arrays[:first], *copies)])]


def may_fail(body: Body) -> bool:
    """Whether it could raise an error or never end, on values that it was not meant for."""
    return any(isinstance(op, Check) or getattr(op, "may_not_end", False) for op in body.all_ops)
