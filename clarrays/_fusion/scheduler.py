"""Decides which operations share a kernel, in one pass from the results back to the inputs.

By the time an operation is reached, everything that reads it has its place. It is then dropped if nothing does,
computed inside its readers' kernels, or stored: by the first of those, by a kernel of its own size, or by a new one.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from clarrays._fusion.access import Access
from clarrays._fusion.costs import SMALL, Costs, is_tiny, spans_rows
from clarrays._fusion.formula import Formula, PrologueScope, Read, Table, formulas_of
from clarrays._fusion.graph import Graph
from clarrays._fusion.group import MOST_OPERATIONS, Group, Member
from clarrays._fusion.nodes import Node, Version
from clarrays._primitives.fft.op import Fft
from clarrays._primitives.matmul.matrix_units import SHORTEST_FOR_WARPS, warp_tiling_sets
from clarrays._primitives.matmul.op import Matmul
from clarrays._runtime.device import Device

_MOST_REPEATS = 4  # of a costly value that would be far larger to store than what it is computed from
# A product computes a factor as it loads it if that is this cheap, and the other so narrow that it is loaded once.
_CHEAP_FACTOR, _NARROW = 4, 64
_BYTES_IN_A_LAUNCH, _TERMS_IN_A_LAUNCH = 100_000, 25_000  # on each compute unit
_MOST_RETRIED = 32  # kernels, in a graph that is scheduled a second way


@dataclass
class _Uses:
    """What the later operations do with a version."""

    readers: dict[tuple[Group, Read], None] = field(default_factory=dict)  # that could compute it instead
    is_needed: bool = False  # in memory
    first: float = math.inf  # the time of the first use that needs it there
    next_write: tuple[float, Read | None] = (math.inf, None)


def schedule(graph: Graph) -> list[Group | Node]:
    """The kernels to launch and the nodes to run as they are, in order."""
    formulas = formulas_of(graph.nodes)
    costs = Costs(list(filter(None, formulas)), graph.nodes)
    usual = _Scheduler(graph, formulas, costs, recomputes_tiny=False).steps
    if (
        sum(isinstance(step, Group) and is_tiny(step.device, step.size) for step in usual) < 2
        or len(usual) > _MOST_RETRIED
    ):
        return usual[::-1]
    return min(usual, _Scheduler(graph, formulas, costs, recomputes_tiny=True).steps, key=len)[::-1]


def cost_of(steps: Iterable[Group | Node]) -> int:
    """The bytes that they read and write, and for each launch as many as could be moved in its time."""
    total = 0
    for step in steps:
        if isinstance(step, Group):
            reads = [x for x in (*step.needs.loads, *step.stored) if isinstance(x, Read) and x.version]
            total += sum(x.access.distinct * x.dtype.itemsize for x in reads)
            device = step.device
        else:
            total += sum(min(x.layout.nbytes, x.version.layout.nbytes) for x in (*step.views, *step.outs))
            device = [*step.views, *step.outs][0].version.device
        total += _BYTES_IN_A_LAUNCH * device.compute_units
    return total


class _Scheduler:
    """With `recomputes_tiny`, each reader of a tiny value computes it. That may save launches, or overfill kernels."""

    def __init__(
        self, graph: Graph, formulas: Sequence[Formula | None], costs: Costs, *, recomputes_tiny: bool
    ) -> None:
        self._costs, self._recomputes_tiny = costs, recomputes_tiny
        self.steps: list[Group | Node] = []
        self._uses: defaultdict[Version, _Uses] = defaultdict(_Uses)
        self._latest: dict[tuple[Device, int], Group] = {}  # by size
        for version in [*graph.inputs, *graph.results.values()]:
            self._uses[version].is_needed = True
        self._absorbed: set[Version] = set()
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
            if formula.out.version not in self._absorbed and all(_is_in_a_vector(*reader) for reader in readers):
                self._absorbed.update(self._costs.moved_into_products(formula))
            if (
                len(readers) == 1
                or formula.out.version in self._absorbed
                or all(self._is_hidden(formula, group) for group, _ in readers)
                or self._costs.is_worth_repeating(
                    formula, len(readers), max((g.repeats(r) for g, r in readers), default=1)
                )
            ):
                uses.readers = {reader: None for reader in readers if not self._inline(formula, *reader)}
            if not uses.readers:
                return
        group = self._joined(formula, uses)
        if group is None and self._absorb(formula, uses):
            if not uses.readers and not uses.is_needed:
                return
            group = self._joined(formula, uses)
        group = group or self._opened(formula, time)
        self._need(formula.out.version, group.time)
        uses.next_write = group.time, Read(formula.out.version, formula.written, formula.out.layout.dtype)

    def _absorb(self, formula: Formula, uses: _Uses) -> bool:
        """Have the first kernel that reads a value at several places compute it there, if that can save a launch."""
        first = min((group for group, _ in uses.readers), key=lambda group: group.time, default=None)
        if first is None or first.time >= uses.first or first.size != formula.size or first.anchor:
            return False
        reads = [read for group, read in uses.readers if group is first]
        versions = self._costs.absorbed(formula, len(reads))
        if versions is None or len(first.members) + len(versions) * len(reads) > MOST_OPERATIONS:
            return False
        self._absorbed.update(versions)
        is_stored = uses.is_needed or len(reads) < len(uses.readers)
        for read in reads:
            is_own = read.scope is None and read.access.is_permutation_of(formula.size)
            if not (is_stored and is_own) and self._inline(formula, first, read):
                del uses.readers[first, read]
        return True

    def _inline(self, formula: Formula, group: Group, read: Read) -> bool:
        """Have the group compute these elements where it would have read them."""
        if read.dtype != formula.out.layout.dtype:  # the real or imaginary part
            return False
        if formula.kind == "anchor":
            return self._takes_anchor(group, formula, read) and self._admit(group, formula, read)
        if formula.out.version in self._absorbed and _is_in_a_vector(group, read):
            group.moved += 1
            return self._admit(group, formula, read, loops=bool(formula.row))
        if not _may_go_inside(formula, group, read, self._costs):
            return False
        may_span = read.scope is None and not (group.is_plain_reduction or group.anchor)
        if formula.row and may_span and spans_rows(formula) and self._admit(group, formula, read):
            return True
        repeats = group.repeats(read)
        is_cheap = formula.out.version in self._costs.cones or self._is_hidden(formula, group)
        if repeats > 1 and group.size > SMALL and not is_cheap:
            is_huge = formula.size > 64 * SMALL and self._costs.comes_from_little(formula)
            if repeats > _MOST_REPEATS or not is_huge:
                return False
        if formula.row:
            is_bounded = repeats <= _MOST_REPEATS or group.size * formula.row <= 8 * SMALL
            return is_bounded and self._may_loop(group, formula) and self._admit(group, formula, read, loops=True)
        return self._admit(group, formula, read)

    def _is_hidden(self, formula: Formula, group: Group) -> bool:
        """Whether computing it in this kernel costs far less than a launch."""
        is_plain = formula.kind in ("map", "patch") and not group.anchor
        return self._recomputes_tiny and is_plain and is_tiny(group.device, group.size) and formula.size <= SMALL

    def _may_loop(self, group: Group, formula: Formula) -> bool:
        is_in_rows = bool(group.row) and not group.device._capabilities.is_serial
        return not group.anchor and self._costs.suits_a_loop(formula, is_in_rows=is_in_rows)

    def _takes_anchor(self, group: Group, formula: Formula, read: Read) -> bool:
        """Whether the group's kernel can be the anchor's, which then hands it each element once."""
        if group.row or group.anchor or group.has_loops or read.scope is not None or group.size != formula.size:
            return False
        if not read.access.is_permutation_of(formula.size):
            return False
        if formula.size <= SMALL:
            return True
        keeps_rows = read.access.axes[-1][1] == 1
        return keeps_rows and not any(_needs_vectors(member.formula) for member in group.members.values())

    def _joined(self, formula: Formula, uses: _Uses) -> Group | None:
        """An existing kernel that has agreed to store the result too."""
        version, dtype = formula.out.version, formula.out.layout.dtype
        first_reader = min((group for group, _ in uses.readers), key=lambda group: group.time, default=None)
        deadline = min(uses.first - 1, first_reader.time if first_reader else math.inf)
        cone = self._costs.cones.get(version)
        for group in (first_reader, self._latest.get((version.device, formula.size * max(formula.row, 1)))):
            if group is None or group.time > deadline or group.size % formula.size:
                continue
            own_reads = {read for reader, read in uses.readers if reader is group}
            repeats, loops = group.size // formula.size, False
            read = Read(version, Access.in_order(formula.size, repeats), dtype)
            if group.is_plain_reduction and own_reads:  # it goes through its terms in an order of its own
                access = next(iter(own_reads)).access
                is_strided = access.is_permutation_of(formula.size) and formula.written.after(access)
                read = read._replace(access=access) if is_strided else read
            if formula.kind == "anchor":
                fits = bool(own_reads) and self._takes_anchor(group, formula, read)
            elif formula.row and repeats == 1:
                fits = loops = bool(own_reads) and self._may_loop(group, formula)
            elif group.is_plain_reduction or group.anchor:
                fits = repeats == 1 and bool(own_reads) and _may_go_inside(formula, group, read, self._costs)
            elif formula.row:  # a row kernel pays only where the two have something in common
                fits = spans_rows(formula) and repeats == formula.row and bool(own_reads or group.row)
            else:
                fits = repeats == 1 or (cone is not None and repeats in cone.rows)
            if fits and own_reads <= {read} and self._admit(group, formula, read, store=True, loops=loops):
                return group
        return None

    def _opened(self, formula: Formula, time: int) -> Group:
        costs, (version, layout, _) = self._costs, formula.out
        loops = (
            bool(formula.row)
            and formula.size >= SMALL
            and costs.comes_from_little(formula)
            and costs.suits_a_loop(formula)
        )
        row = 0 if loops else formula.row
        group = Group(time, version.device, formula.size * max(row, 1))
        if self._recomputes_tiny and is_tiny(
            group.device, group.size
        ):  # so few work-items never run short of registers
            group.room = 2
        group.is_plain_reduction = bool(row) and not spans_rows(formula)
        read = Read(version, Access.in_order(formula.size, max(row, 1)), layout.dtype)
        opens_scope = loops or formula.kind == "patch"
        operands = formula.operands_inside(read) if opens_scope else formula.operands
        assert operands is not None
        group.admit(read, Member(formula, operands, opens_scope), store=True, row=row)
        self._register(group, operands)
        self.steps.append(group)
        if not (group.is_plain_reduction or group.anchor):
            self._latest[group.device, group.size] = group
        return group

    def _admit(self, group: Group, formula: Formula, read: Read, *, store: bool = False, loops: bool = False) -> bool:
        opens_scope = loops or formula.kind == "patch"
        if formula.kind == "anchor":
            operands: list[Any] | None = formula.operands
        else:
            operands = formula.operands_inside(read) if opens_scope else formula.operands_at(read)
        if operands is None or not all(self._is_unchanged(x, group) for x in operands if isinstance(x, Read | Table)):
            return False
        row = 0 if loops else formula.row or (group.size // formula.size if store and group.size > formula.size else 0)
        if not group.admit(read, Member(formula, operands, opens_scope), store=store, row=row):
            return False
        self._register(group, operands)
        return True

    def _is_unchanged(self, read: Read | Table, group: Group) -> bool:
        """Whether `group` runs before these elements are overwritten, or overwrites each just after reading it."""
        if read.version is None or not read.version.is_mutable:
            return True
        time, written = self._uses[read.version].next_write
        return group.time < time or (group.time == time and read == written)

    def _register(self, group: Group, operands: list[object]) -> None:
        for read in operands:
            if isinstance(read, Read | Table) and read.version:
                if isinstance(read, Table) or read.version.is_mutable or read.version.is_input:
                    self._need(read.version, group.time)
                else:
                    self._uses[read.version].readers[group, read] = None


def _needs_vectors(formula: Formula) -> bool:
    """On a CPU, a built-in function is several times faster on the vectors that only a kernel's own scope has."""
    return formula.is_transcendental and formula.out.version.device._capabilities.is_serial and formula.size > SMALL


def _outermost_scope(read: Read) -> PrologueScope | None:
    scope = read.scope
    while isinstance(scope, Read):
        scope = scope.scope
    return scope


def _is_in_a_vector(group: Group, read: Read) -> bool:
    """Whether a GPU wants these elements for a vector, which it multiplies by a matrix in about a launch's time."""
    scope = _outermost_scope(read)
    if scope is None or group.anchor is None or group.device._capabilities.is_serial:
        return False
    node = group.members[group.anchor].formula.node
    own = node.views[scope.which].layout
    is_vector = isinstance(node.op, Matmul) and own.size == own.shape[-1 - scope.which]
    return is_vector and own.size * group.size <= _TERMS_IN_A_LAUNCH * group.device.compute_units


def _may_go_inside(formula: Formula, group: Group, read: Read, costs: Costs) -> bool:
    if (read.scope is not None or group.anchor) and _needs_vectors(formula):
        return False
    scope = _outermost_scope(read)
    if scope is None or group.anchor is None:
        return True
    cone, anchor = costs.cones.get(formula.out.version), group.members[group.anchor].formula
    if isinstance(anchor.node.op, Fft):  # which loads each element once
        return not formula.row
    if not isinstance(anchor.node.op, Matmul):
        return False
    has_matrix_units = warp_tiling_sets(group.device, anchor.node.op.dtype)
    is_narrow = anchor.out.layout.shape[-1 - scope.which] <= (SHORTEST_FOR_WARPS if has_matrix_units else _NARROW)
    return cone is not None and cone.cost <= _CHEAP_FACTOR and cone.loads <= 2 and formula.kind == "map" and is_narrow
