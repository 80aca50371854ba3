"""A trace as a graph of values, without its repeated work and needless copies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from clarrays._codegen.scalar import COPY
from clarrays._core.array import CLArray
from clarrays._core.storage import Storage
from clarrays._core.trace import Call, Check
from clarrays._core.views import layout_of, offset_of, storage_of
from clarrays._fusion.nodes import Node, Version, View, copy_node, misalignment, scalar_key
from clarrays._fusion.patches import with_patches
from clarrays._primitives.map.op import Map


class Graph:
    """`inputs` are the storages of the arguments and captured arrays, and `results` those of the returned arrays.

    With `renews`, an input that is overwritten whole is not written to. Its new value is among the results instead.
    """

    def __init__(
        self,
        steps: Sequence[Call | Check],
        inputs: Sequence[Storage],
        results: Iterable[Storage],
        *,
        renews: bool = False,
    ) -> None:
        self.inputs = [Version(storage.device, storage.layout, is_input=True) for storage in inputs]
        own = dict(zip(inputs, self.inputs, strict=True))
        self._current = dict(own)
        nodes = [self._node(part) for step in steps for part in _parts(step)]
        nodes, latest_versions = with_patches(nodes)
        self._current = {storage: latest_versions.get(x, x) for storage, x in self._current.items()}
        write_backs = []  # an input that is overwritten whole gets its last value at the end
        self.results = {storage: own.get(storage) or self._version(storage) for storage in results}
        for storage, version in own.items():
            if (latest := self._current[storage]) is version:
                continue
            if renews:
                self.results[storage] = latest
            else:
                latest.is_final = version.is_mutable = True
                write_backs.append(copy_node(View(latest, latest.layout), version))
        for version in self.results.values():
            version.is_final = True
        self.nodes = _without_repeats(nodes) + write_backs
        if renews:
            self.nodes = _with_early_stores(self.nodes)

    def _version(self, storage: Storage) -> Version:
        if storage not in self._current:  # as `empty` leaves it
            self._current[storage] = Version(storage.device, storage.layout, is_mutable=True)
        return self._current[storage]

    def _view(self, array: CLArray) -> View:
        return View(self._version(storage_of(array)), layout_of(array), offset_of(array))

    def _node(self, step: Call | Check) -> Node:
        if isinstance(step, Check):
            return Node([self._view(step.array)], check=step)
        inputs = [self._view(x) if type(x) is CLArray else x for x in step.inputs]
        in_place = False
        for result, was_given in zip(step.results, step.were_given, strict=True):
            storage = storage_of(result)
            if not was_given or (isinstance(step.op, Map) and layout_of(result).fills(storage.layout)):
                self._current[storage] = Version(storage.device, storage.layout)
            else:
                self._version(storage).is_mutable = in_place = True
        return Node(inputs, step.op, step.plan, list(map(self._view, step.results)), in_place)


def _parts(step: Call | Check) -> Iterator[Call | Check]:
    """A map with several new results is taken as one map for each, which can then be dropped or fused alone."""
    if (
        isinstance(step, Check)
        or len(step.results) == 1
        or not isinstance(step.op, Map)
        or step.overwritten
        or step.op.masked
    ):
        yield step
        return
    for which, result in enumerate(step.results):
        op = step.op.part(which)
        yield Call(op, op.plan(result.device, step.plan.inputs, [layout_of(result)]), step.inputs, [result], [False])


def _without_repeats(nodes: Sequence[Node]) -> list[Node]:
    last_writes = {out.version: time for time, node in enumerate(nodes) for out in node.outs}
    written_at: dict[Version, int] = {}
    known: dict[Any, Version] = {}
    replaced: dict[Version, tuple[Version, int]] = {}  # by another, from this byte on

    def resolved(x: Any) -> Any:
        if not isinstance(x, View) or x.version not in replaced:
            return x
        version, start = replaced[x.version]
        return View(version, x.layout, x.offset + start // x.layout.dtype.itemsize)

    kept = []
    for time, node in enumerate(nodes):
        node.inputs = list(map(resolved, node.inputs))
        operands = tuple((x, written_at.get(x.version)) if isinstance(x, View) else scalar_key(x) for x in node.inputs)
        if node.out and not node.out.version.is_mutable:
            version = node.out.version
            earlier = known.setdefault((node.op, node.patch, node.out.layout, version.device, operands), version)
            source = _copied(node)
            if source and last_writes.get(source.version, -1) < time and not version.is_final:
                replaced[version] = source.version, source.offset * source.layout.dtype.itemsize
                continue
            if earlier is not version and not version.is_final:
                replaced[version] = replaced.get(earlier, (earlier, 0))
                continue
        written_at.update((out.version, time) for out in node.outs)
        kept.append(node)
    return kept


def _with_early_stores(nodes: Sequence[Node]) -> list[Node]:
    """Each copy into a result moves up to just after its source is made, so that the same kernel can store both."""
    made_at = {out.version: time for time, node in enumerate(nodes) for out in node.outs}

    def place(time: int) -> tuple[int, int]:
        node = nodes[time]
        if _is_copy(node) and node.out and node.out.version.is_final and not node.out.version.is_mutable:
            source = node.views[0].version
            if source in made_at and not source.is_mutable:
                return place(made_at[source])[0], time
        return time, 0

    return [nodes[time] for time in sorted(range(len(nodes)), key=place)]


def _is_copy(node: Node) -> bool:
    is_plain = isinstance(node.op, Map) and node.op.scalars == (COPY,) and not node.patch
    return is_plain and not node.plan.expression.steps and bool(node.views)


def _copied(node: Node) -> View | None:
    """The input, if the node only copies one that lies in memory as its result does."""
    if not _is_copy(node):
        return None
    (source,), (read, written) = node.views, node.plan.axes.strides
    return source if read == written and not misalignment(source.offset, source.layout) and source.layout.size else None
