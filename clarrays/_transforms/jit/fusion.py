"""Decides which operations share a kernel, in one pass from the results back to the inputs.

By the time an operation is reached, everything that reads it has its place. It is then dropped if nothing does,
computed inside its readers' kernels, or stored: by the first of those, by a kernel of its own size, or by a new one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from clarrays._primitives.reduce.rows import longest_row
from clarrays._runtime.device import Device
from clarrays._transforms.jit.access import Access
from clarrays._transforms.jit.formula import Formula, Read, formula_of
from clarrays._transforms.jit.graph import Graph, Node, Version
from clarrays._transforms.jit.group import Group

# Work of this cost hides behind the reading of an array, so it may be done twice to save storing its result.
_CHEAP = 24
# A kernel of this size takes no longer than its launch, whatever it computes.
_SMALL = 1 << 14


class _Cone(NamedTuple):
    """What it takes to compute a cheap value afresh."""

    cost: int
    sources: frozenset[Version]
    rows: frozenset[int]  # the lengths of the reductions among the sources


@dataclass
class _Uses:
    """What the later operations do with a version."""

    readers: dict[tuple[Group, Read], None] = field(default_factory=dict)  # that could compute it instead
    is_needed: bool = False  # in memory
    first: float = math.inf  # the time of the first use that needs it there
    next_write: tuple[float, Read | None] = (math.inf, None)


def schedule(graph: Graph) -> list[Group | Node]:
    """The kernels to launch and the nodes to run as they are, in order."""
    return _Scheduler(graph).steps[::-1]


class _Scheduler:
    def __init__(self, graph: Graph) -> None:
        self.steps: list[Group | Node] = []
        self._uses: defaultdict[Version, _Uses] = defaultdict(_Uses)
        self._latest: dict[tuple[Device, int], Group] = {}  # by size
        for version in [*graph.inputs, *graph.results.values()]:
            self._uses[version].is_needed = True
        formulas = list(map(formula_of, graph.nodes))
        self._cones = _cheap_cones([formula for formula in formulas if formula])
        for time in reversed(range(len(formulas))):
            node, formula = graph.nodes[time], formulas[time]
            uses = [self._uses[out.version] for out in node.outs]
            if uses and not any(each.is_needed or each.readers for each in uses):
                continue
            if formula:
                self._place(formula, uses[0], time)
            else:
                self._keep(node, time)

    def _need(self, version: Version, time: float) -> None:
        uses = self._uses[version]
        uses.is_needed, uses.first = True, min(uses.first, time)

    def _keep(self, node: Node, time: int) -> None:
        self.steps.append(node)
        for view in node.views:
            self._need(view.version, time)
        for out in node.outs:
            self._need(out.version, time)
            self._uses[out.version].next_write = time, None

    def _place(self, formula: Formula, uses: _Uses, time: int) -> None:
        if not uses.is_needed:
            readers = list(uses.readers)
            if len(readers) == 1 or self._is_worth_repeating(formula, len(readers)):
                uses.readers = {reader: None for reader in readers if not self._inline(formula, *reader)}
            if not uses.readers:
                return
        group = self._joined(formula, uses) or self._opened(formula, time)
        self._need(formula.out.version, group.time)
        uses.next_write = group.time, Read(formula.out.version, formula.written, formula.out.layout.dtype)

    def _is_worth_repeating(self, formula: Formula, count: int) -> bool:
        """Each further kernel then reads its sources, where otherwise one would write it and the others read that."""
        cone = self._cones.get(formula.out.version)
        if cone is None:
            return False
        return (count - 1) * sum(source.layout.nbytes for source in cone.sources) <= count * formula.out.layout.nbytes

    def _inline(self, formula: Formula, group: Group, read: Read) -> bool:
        if read.dtype != formula.out.layout.dtype:  # the real or imaginary part
            return False
        if formula.row:
            return _spans_rows(formula) and not group.is_plain_reduction and self._admit(group, formula, read.access)
        is_repeated = read.access.distinct < group.size
        if is_repeated and group.size > _SMALL and formula.out.version not in self._cones:
            return False
        return self._admit(group, formula, read.access)

    def _joined(self, formula: Formula, uses: _Uses) -> Group | None:
        """An existing kernel that has agreed to store the result too."""
        if formula.row and not _spans_rows(formula):
            return None
        version, dtype = formula.out.version, formula.out.layout.dtype
        first_reader = min((group for group, _ in uses.readers), key=lambda group: group.time, default=None)
        deadline = min(uses.first - 1, first_reader.time if first_reader else math.inf)
        cone = self._cones.get(version)
        for group in (first_reader, self._latest.get((version.device, formula.size * max(formula.row, 1)))):
            if group is None or group.time > deadline or group.is_plain_reduction or group.size % formula.size:
                continue
            repeats = group.size // formula.size
            access = Access.in_order(formula.size, repeats)
            own_reads = {read for reader, read in uses.readers if reader is group}
            if formula.row:  # a row kernel pays only where the two have something in common
                fits = repeats == formula.row and bool(own_reads or group.row)
            else:
                fits = repeats == 1 or (cone is not None and repeats in cone.rows)
            if fits and own_reads <= {Read(version, access, dtype)} and self._admit(group, formula, access, store=True):
                return group
        return None

    def _opened(self, formula: Formula, time: int) -> Group:
        terms = max(formula.row, 1)
        group = Group(time, formula.out.version.device, formula.size * terms)
        group.is_plain_reduction = bool(formula.row) and not _spans_rows(formula)
        self._register(group, formula.operands)
        group.admit(formula, Access.in_order(formula.size, terms), formula.operands, store=True, row=formula.row)
        self.steps.append(group)
        if not group.is_plain_reduction:
            self._latest[group.device, group.size] = group
        return group

    def _admit(self, group: Group, formula: Formula, access: Access, *, store: bool = False) -> bool:
        operands = formula.operands_at(access)
        if operands is None or not all(self._is_unchanged(x, group) for x in operands if isinstance(x, Read)):
            return False
        row = formula.row or (group.size // formula.size if store and group.size > formula.size else 0)
        if not group.admit(formula, access, operands, store=store, row=row):
            return False
        self._register(group, operands)
        return True

    def _is_unchanged(self, read: Read, group: Group) -> bool:
        """Whether `group` runs before these elements are overwritten, or overwrites each just after reading it."""
        if read.version is None or not read.version.is_mutable:
            return True
        time, written = self._uses[read.version].next_write
        return group.time < time or (group.time == time and read == written)

    def _register(self, group: Group, operands: list[object]) -> None:
        for read in operands:
            if isinstance(read, Read) and read.version:
                if read.version.is_mutable or read.version.is_input:
                    self._need(read.version, group.time)
                else:
                    self._uses[read.version].readers[group, read] = None


def _spans_rows(formula: Formula) -> bool:
    """Whether a reduction runs along memory, in rows that a kernel can hold in registers."""
    if len(formula.reads) > 1 or not 1 < formula.row <= longest_row(formula.out.version.device):
        return False
    size, stride = formula.reads[0].access.axes[-1]
    return abs(stride) == 1 and size % formula.row == 0


def _cheap_cones(formulas: list[Formula]) -> dict[Version, _Cone]:
    cones: dict[Version, _Cone] = {}
    rows: dict[Version, int] = {}
    for formula in formulas:
        version = formula.out.version
        if formula.row and _spans_rows(formula):
            rows[version] = formula.row
        if formula.row or version.is_mutable:
            continue
        inputs = {read.version for read in formula.reads if read.version}
        parts = [cones.get(x) or _Cone(0, frozenset([x]), frozenset([rows[x]] if x in rows else [])) for x in inputs]
        cost = max(formula.cost, 1) + sum(part.cost for part in parts)
        if cost <= _CHEAP:
            sources = frozenset().union(*(part.sources for part in parts))
            cones[version] = _Cone(cost, sources, frozenset().union(*(part.rows for part in parts)))
    return cones
