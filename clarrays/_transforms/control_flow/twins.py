"""A computation that is written twice: once to be fast, and once for reverse mode to differentiate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._core.stack import open_transforms
from clarrays._core.tape import Tape
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._runtime.device import Device
from clarrays._transforms.control_flow.composite import Composite, Operands
from clarrays._transforms.control_flow.drafts import Draft, closed, derived, drafted
from clarrays._transforms.control_flow.lifting import Lifting
from clarrays._transforms.control_flow.runners import Runner


def twinned(function: Callable[[bool], Any], device: Device) -> Any:
    """`function(False)`, fused, or `function(True)` if a tape follows it. Both give the same tree of arrays.

    Both are traced, since a tape may come only later, as it does to a loop's body.
    """
    outlines = []

    def run(is_taped: bool) -> list[CLArray]:
        result = function(is_taped)
        outlines.append(outline(result))
        return [x.copy() for x in leaves(result)]

    flags = [True, False] if open_transforms else [False]
    results = _call([drafted(partial(run, flag), [], device) for flag in flags])
    return with_leaves(outlines[0], results)


def _call(drafts: Sequence[Draft]) -> list[CLArray]:
    bodies, reads, writes = closed(*drafts)
    return Twins(bodies, 0, len(writes)).on(Operands([], reads, writes))


@dataclass(frozen=True)
class Twins(Composite):
    """Its first body is for a tape, and its last is the one that runs otherwise."""

    def runner(self, inputs: Sequence[Layout]) -> Callable[[Sequence[CLArray]], None]:
        return Runner(self.bodies[-1])

    def lifted(self, lifting: Lifting, parts: Operands, followed: Operands) -> Sequence[CLArray]:
        return _call([derived(partial(lifting.call, body, parts.shared), body.device) for body in self.bodies])

    def recorded(self, tape: Tape, operands: Operands, followed: Operands) -> Sequence[CLArray]:
        return self.inlined(operands, 0)
