"""The parts of a graph: versions of memory, views of them, and the nodes that read and write those."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clarrays._codegen.scalar import COPY
from clarrays._core.layout import Layout
from clarrays._core.op import Op
from clarrays._core.trace import Check
from clarrays._core.traced_number import TracedNumber
from clarrays._primitives.map.op import map_op
from clarrays._runtime.device import Device


def misalignment(offset: int, layout: Layout) -> int:
    """In elements. Plans and views of other dtypes may count on it, so it is the same in every call."""
    return offset % layout.widest_vector


@dataclass(eq=False)
class Version:
    """The memory of a storage, from one complete overwrite to the next."""

    device: Device
    layout: Layout
    is_input: bool = False  # the caller's: an argument or a captured array
    is_mutable: bool = False  # written in place, so what it holds depends on when it is read
    is_final: bool = False  # returned, or the last value of an input


class View(NamedTuple):
    version: Version
    layout: Layout
    offset: int = 0


class Patch(NamedTuple):
    """A map that wrote to a box in a storage, seen as an operation that makes all of a new version."""

    # For each axis of the storage, the slowest first: its size, and the box's start and size along it.
    box: tuple[tuple[int, int, int], ...]
    layout: Layout  # of the view that was written
    offset: int
    has_old: bool  # the node's last input is the version that has the elements outside the box


@dataclass(eq=False)
class Node:
    """An operation or, with a `check`, that check of its one input."""

    inputs: list[Any]  # views and scalars
    op: Op | None = None
    plan: Any = None
    outs: Sequence[View] = ()
    writes_in_place: bool = False  # to a version that has been written before, or that stays partly unwritten
    check: Check | None = None
    patch: Patch | None = None

    @property
    def out(self) -> View | None:
        """The result, if there is exactly one."""
        return self.outs[0] if len(self.outs) == 1 else None

    @property
    def views(self) -> list[View]:
        return [x for x in self.inputs if isinstance(x, View)]


def copy_node(source: View, target: Version) -> Node:
    op, layout = map_op(COPY), target.layout
    return Node([source], op, op.plan(target.device, [layout], [layout]), [View(target, layout)])


def scalar_key(x: Any) -> Any:
    """Tells apart what `==` does not, such as 0.0 and -0.0."""
    return x._place if type(x) is TracedNumber else (type(x), repr(x) if type(x) is int else np.asarray(x).tobytes())
