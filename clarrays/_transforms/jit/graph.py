"""A trace as a graph of values, without its repeated work and needless copies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clarrays._codegen.scalar import COPY
from clarrays._core.array import CLArray
from clarrays._core.layout import Layout
from clarrays._core.op import Op
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check, Checker
from clarrays._core.traced_number import TracedNumber
from clarrays._primitives.map.op import Map, map_op
from clarrays._runtime.device import Device


def misalignment(offset: int, layout: Layout) -> int:
    """In elements. Plans and views of other dtypes may count on it, so it is the same in every call."""
    return offset % max(4, 16 // layout.dtype.itemsize)


@dataclass(eq=False)
class Buffer:
    """The memory of a storage, from one complete overwrite to the next."""

    device: Device
    layout: Layout
    is_input: bool = False  # the caller's: an argument or a captured array
    is_mutable: bool = False  # written in place, so what it holds depends on when it is read
    is_final: bool = False  # returned, or the last value of an input


class View(NamedTuple):
    buffer: Buffer
    layout: Layout
    offset: int = 0


@dataclass(eq=False)
class Node:
    """An operation or, with a `checker`, a check of its one input."""

    inputs: list[Any]  # views and scalars
    op: Op | None = None
    plan: Any = None
    out: View | None = None
    has_out: bool = False
    checker: Checker | None = None

    @property
    def views(self) -> list[View]:
        return [x for x in self.inputs if isinstance(x, View)]


class Graph:
    """`inputs` are the storages of the arguments and captured arrays, and `results` those of the returned arrays."""

    def __init__(self, steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Iterable[Storage]) -> None:
        self.inputs = [Buffer(storage.device, storage.layout, is_input=True) for storage in inputs]
        own = dict(zip(inputs, self.inputs, strict=True))
        self._current = dict(own)
        nodes = list(map(self._node, steps))
        write_backs = []  # an input that is overwritten whole gets its last value at the end
        for storage, buffer in own.items():
            if (latest := self._current[storage]) is not buffer:
                latest.is_final = buffer.is_mutable = True
                write_backs.append(_copy(latest, buffer))
        self.results = {storage: own.get(storage) or self._buffer(storage) for storage in results}
        for buffer in self.results.values():
            buffer.is_final = True
        self.nodes = _without_repeats(nodes) + write_backs

    def _buffer(self, storage: Storage) -> Buffer:
        if storage not in self._current:  # as `empty` leaves it
            self._current[storage] = Buffer(storage.device, storage.layout, is_mutable=True)
        return self._current[storage]

    def _view(self, array: CLArray) -> View:
        return View(self._buffer(array._storage), array._layout, array._offset)

    def _node(self, step: Call | Check) -> Node:
        if isinstance(step, Check):
            return Node([self._view(step.array)], checker=step.checker)
        inputs = [self._view(x) if type(x) is CLArray else x for x in step.inputs]
        storage = step.result._storage
        if not step.has_out or (isinstance(step.op, Map) and step.result._layout.fills(storage.layout)):
            self._current[storage] = Buffer(storage.device, storage.layout)
        else:
            self._buffer(storage).is_mutable = True
        return Node(inputs, step.op, step.plan, self._view(step.result), step.has_out)


def _copy(source: Buffer, target: Buffer) -> Node:
    op, layout = map_op(COPY), target.layout
    return Node([View(source, layout)], op, op.plan(target.device, [layout], layout), View(target, layout), True)


def scalar_key(x: Any) -> Any:
    """Tells apart what `==` does not, such as 0.0 and -0.0."""
    return x._place if type(x) is TracedNumber else (type(x), repr(x) if type(x) is int else np.asarray(x).tobytes())


def _without_repeats(nodes: Sequence[Node]) -> list[Node]:
    last_writes = {node.out.buffer: time for time, node in enumerate(nodes) if node.out}
    written_at: dict[Buffer, int] = {}
    known: dict[Any, Buffer] = {}
    replaced: dict[Buffer, tuple[Buffer, int]] = {}  # by another, from this byte on

    def resolved(x: Any) -> Any:
        if not isinstance(x, View) or x.buffer not in replaced:
            return x
        buffer, start = replaced[x.buffer]
        return View(buffer, x.layout, x.offset + start // x.layout.dtype.itemsize)

    kept = []
    for time, node in enumerate(nodes):
        node.inputs = list(map(resolved, node.inputs))
        operands = tuple((x, written_at.get(x.buffer)) if isinstance(x, View) else scalar_key(x) for x in node.inputs)
        if node.out and not node.out.buffer.is_mutable:
            buffer = node.out.buffer
            earlier = known.setdefault((node.op, node.out.layout, buffer.device, operands), buffer)
            source = _copied(node)
            if source and last_writes.get(source.buffer, -1) < time and not buffer.is_final:
                replaced[buffer] = source.buffer, source.offset * source.layout.dtype.itemsize
                continue
            if earlier is not buffer and not buffer.is_final:
                replaced[buffer] = replaced.get(earlier, (earlier, 0))
                continue
        if node.out:
            written_at[node.out.buffer] = time
        kept.append(node)
    return kept


def _copied(node: Node) -> View | None:
    """The input, if the node only copies one that lies in memory as its result does."""
    if not (isinstance(node.op, Map) and node.op.scalar is COPY and not node.plan.expression.steps and node.views):
        return None
    (source,), (read, written) = node.views, node.plan.axes.strides
    return source if read == written and not misalignment(source.offset, source.layout) and source.layout.size else None
