"""The arguments that `vmap` maps, and how writes to them reach the caller."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.layout import overlap
from clarrays._core.saved import watchers_of
from clarrays._core.stack import Outs, adopted, beneath
from clarrays._core.storage import Storage
from clarrays._core.views import as_scalar, layout_of, offset_of, parts_of, storage_of, with_layout
from clarrays._core.windows import window_of
from clarrays._primitives.map.filling import ASSIGN
from clarrays._transforms.batching.batch import Batch


class MappedArguments:
    """`inside` has an example of each stack. That of a vector is a scalar, as `stack[i]` is.

    Each example has a storage of its own, so nothing inside could tell that two overlap. Therefore equal stacks share
    one example, and a stack that overlaps an earlier one is copied, as are windows and those with gaps.
    """

    def __init__(self, batch: Batch, stacks: Sequence[CLArray]) -> None:
        self._batch = batch
        self._by_storage: defaultdict[Storage, list[tuple[CLArray, CLArray]]] = defaultdict(list)
        distinct = {parts_of(stack): stack for stack in stacks}
        examples = {parts: self._example_of(stack) for parts, stack in distinct.items()}
        self.inside = [examples[parts_of(stack)] for stack in stacks]
        batch.checks.append(partial(_refuse_stale_use, self._by_storage))

    def _example_of(self, stack: CLArray) -> CLArray:
        window = window_of(stack)
        earlier = self._by_storage[storage_of(adopted(window.source) if window else stack)]
        is_apart = not window and not any(_overlap(stack, other) for other, _ in earlier)
        x = as_scalar(self._batch.example_of(stack if is_apart else beneath(self._batch, stack.copy)))
        x = x if layout_of(stack).writeable else with_layout(x, layout_of(x).as_read_only())
        watchers_of(x).facts["unwritten"] = True  # any write clears the facts
        earlier.append((stack, x))
        return x

    def shares_memory_with(self, examples: CLArray) -> bool:
        return storage_of(examples) in self._by_storage

    def write_back(self) -> None:
        """Pass on to the caller what the function wrote to copies."""
        for pairs in self._by_storage.values():
            written = [(stack, x) for stack, x in pairs if _is_written(x)]
            if any(_overlap(stack, other) for at, (stack, _) in enumerate(written) for other, _ in written[:at]):
                raise ValueError("vmap: the function writes to two mapped arguments that may overlap; copy one")
            for stack, x in written:
                if storage_of(examples := self._batch.examples_of(x)) is not storage_of(stack):
                    beneath(self._batch, bind, ASSIGN, (examples,), stack)


def _refuse_stale_use(
    mapped: Mapping[Storage, list[tuple[CLArray, CLArray]]], inputs: Sequence[Any], outs: Outs
) -> None:
    """Whether a write to an example shows in its stack, or the other way round, would depend on their strides."""
    operands: list[Any] = [*inputs, *outs]
    for place, whole in enumerate(operands):
        for stack, x in mapped.get(storage_of(whole), ()) if type(whole) is CLArray else ():
            if (place >= len(inputs) or _is_written(x)) and _overlap(stack, whole):
                raise TypeError(
                    "vmap: the function writes to an array that it also maps, or reads all of one after writing to "
                    "an example of it; pass a copy, or return the new values"
                )


def _is_written(example: CLArray) -> bool:
    return "unwritten" not in watchers_of(example).facts


def _overlap(x: CLArray, other: CLArray) -> bool:
    if storage_of(x) is not storage_of(other):  # the place of a window is unknown
        return True
    return overlap(layout_of(x), offset_of(x), layout_of(other), offset_of(other))
