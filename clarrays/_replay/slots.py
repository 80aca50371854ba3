"""Where a replay finds each version of a graph, and so what its launches are passed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.layout import contiguous
from clarrays._core.storage import Storage
from clarrays._core.traced_number import is_per_call
from clarrays._fusion.graph import Graph
from clarrays._fusion.nodes import Node, Version, View
from clarrays._runtime.launches import ArrayArgument, BufferOf, Launch, OffsetOf, ScalarOf, Scratch


class Slots:
    """The graph's inputs and results have numbered slots, the inputs first. All else is scratch memory."""

    def __init__(self, graph: Graph, *, are_results_given: bool) -> None:
        versions = dict.fromkeys([*graph.inputs, *graph.results.values()])
        self.numbers = {version: slot for slot, version in enumerate(versions)}
        self._are_results_given = are_results_given
        self._scratch: dict[Version, Scratch] = {}

    def is_given(self, version: Version) -> bool:
        """Whether the caller provides its memory, which may then start anywhere in a buffer."""
        return version in self.numbers if self._are_results_given else version.is_input

    def argument(self, view: View) -> ArrayArgument:
        version = view.version
        if not version.layout.size or not view.layout.size:
            return ArrayArgument(None)
        if self.is_given(version):
            slot = self.numbers[version]
            return ArrayArgument(BufferOf(slot), OffsetOf(slot, view.layout.dtype.itemsize, view.offset))
        if version in self.numbers:
            return ArrayArgument(BufferOf(self.numbers[version]), view.offset)
        return ArrayArgument(self._scratch.setdefault(version, Scratch(version.layout.nbytes)), view.offset)

    def launches_of(self, node: Node) -> list[Launch]:
        """Those of its plan, with slots in place of the plan's operands."""
        operands: list[Any] = [*node.inputs, *node.outs]
        own_scratch: dict[Scratch, Scratch] = {}  # other nodes may have the same plan

        def filled(x: Any) -> Any:
            if isinstance(x, BufferOf):
                return self.argument(operands[x.operand]).buffer
            if isinstance(x, OffsetOf):
                return self.argument(_shifted(operands[x.operand], x)).offset
            if isinstance(x, ScalarOf):
                number = operands[x.operand]
                return ScalarOf(number._place, x.pack) if is_per_call(number) else x.pack(number)
            return own_scratch.setdefault(x, Scratch(x.nbytes)) if isinstance(x, Scratch) else x

        return [
            launch._replace(arguments=tuple(map(filled, launch.arguments)))
            for launch in node.plan.launches_for_replay()
        ]

    def array(self, view: View, inputs: Sequence[Storage], starts: Sequence[int]) -> CLArray:
        """A view of an input, in one run."""
        slot = self.numbers[view.version]
        return view_of(inputs[slot], view.layout, view.offset + starts[slot] // view.layout.dtype.itemsize)


def _shifted(view: View, wanted: OffsetOf) -> View:
    """The element of an operand that a launch starts from. Only an unrolled loop wants any but the first."""
    if not wanted.itemsize:
        return view
    start = view.offset * view.layout.dtype.itemsize // wanted.itemsize + wanted.shift
    return View(view.version, contiguous(np.dtype(f"V{wanted.itemsize}"), (1,)), start)
