"""Estimates that fusion decides by: what a value costs to compute afresh, and how much memory it comes from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clarrays._fusion.formula import Formula, Table
from clarrays._fusion.nodes import Node, Version
from clarrays._primitives.reduce.op import SUM, Reduce
from clarrays._primitives.reduce.rows import longest_row
from clarrays._runtime.device import Device

# Work of this cost hides behind the reading of an array, so it may be done twice to save storing its result.
_CHEAP = 24
_MOST_REPEATED_LOADS = 12
# To save a launch, a kernel may repeat this many operations and loads. More than 2 loads for each reader cost time,
# of which a launch hides this much on each compute unit.
_MOST_ABSORBED, _MOST_ABSORBED_LOADS, _LOADS_IN_A_LAUNCH = 56, 40, 200_000
# A kernel of this size takes no longer than its launch, whatever it computes.
SMALL = 1 << 14
_MOST_MOVED = 16  # operations, into a product's kernel
_ITEMS_AT_ONCE = 1024  # on each compute unit
_SHORTEST_UNEVEN_LOOP, _LONGEST_LOOP, _LONGEST_SUM_IN_CACHE, _LONGEST_LOOP_IN_CACHE = 8, 64, 128, 1024


class Cone(NamedTuple):
    """What it takes to compute a cheap value afresh."""

    cost: int
    loads: int
    sources: frozenset[Version]
    rows: frozenset[int]  # the lengths of the reductions among the sources


class Costs:
    def __init__(self, formulas: Sequence[Formula], nodes: Iterable[Node]) -> None:
        self._formulas = {formula.out.version: formula for formula in formulas}
        self._consumers = Counter(version for node in nodes for version in {view.version for view in node.views})
        self.cones: dict[Version, Cone] = {}
        self._rows: dict[Version, int] = {}
        # At most how many elements in memory a value follows from, if all on the way is fused.
        self._footprints: dict[Version, int] = {}
        self._work: dict[Version, int] = {}  # and the most terms of any operation on that way
        for formula in formulas:
            version = formula.out.version
            if formula.row and spans_rows(formula):
                self._rows[version] = formula.row
            if version.is_mutable or formula.kind == "anchor":
                continue
            if formula.row <= _LONGEST_SUM_IN_CACHE:
                self._footprints[version], self._work[version] = self._footprint(formula), self._most_terms(formula)
            if not formula.row and (cone := self._cone(formula)).cost <= _CHEAP:
                self.cones[version] = cone

    def _footprint(self, formula: Formula) -> int:
        if any(isinstance(x, Table) for x in formula.operands):
            return formula.terms
        sizes = (
            min(x.access.distinct, self._footprints.get(x.version, formula.terms)) for x in formula.reads if x.version
        )
        return max(sizes, default=0)

    def _most_terms(self, formula: Formula) -> int:
        return max([formula.terms, *(self._work.get(x.version, 0) for x in formula.reads if x.version)])

    def _cone(self, formula: Formula) -> Cone:
        tables = [x.version for x in formula.operands if isinstance(x, Table)]
        parts = {
            x.version: self.cones.get(x.version) or self._source(x.version) for x in formula.reads if x.version
        } | {version: self._source(version) for version in tables}
        loads = sum(parts[x.version].loads for x in set(formula.reads) if x.version and x.access.axes) + len(tables)
        return Cone(
            max(formula.cost, 1) + sum(part.cost for part in parts.values()),
            loads,
            frozenset().union(*(part.sources for part in parts.values())),
            frozenset().union(*(part.rows for part in parts.values())),
        )

    def _source(self, version: Version) -> Cone:
        return Cone(0, 1, frozenset([version]), frozenset([self._rows[version]] if version in self._rows else []))

    def is_worth_repeating(self, formula: Formula, count: int, repeats: float) -> bool:
        """Whether `count` readers should each compute a value, up to `repeats` times, in place of one storing it."""
        cone = self.cones.get(formula.out.version)
        if cone is None or cone.loads * count > _MOST_REPEATED_LOADS:
            return False
        if formula.size == 1:
            return True
        sources = filter(None, map(self._formulas.get, cone.sources))
        if repeats > _CHEAP and any(x.kind == "anchor" and x.size == formula.size for x in sources):
            return False  # the anchor's kernel stores it at next to no cost
        read_again = (count - 1) * sum(source.layout.nbytes for source in cone.sources)
        return read_again <= count * formula.out.layout.nbytes

    def absorbed(self, formula: Formula, count: int) -> list[Version] | None:
        """What one kernel must compute to have this value at `count` places, if that is better than a further launch.

        That is the value, and the operations before it that nothing else reads. It suits an update before a stencil.
        """
        device, versions, loads = formula.out.version.device, [formula.out.version], 0
        if device._capabilities.is_serial:
            return None
        for version in versions:
            own = self._formulas[version]
            if own.kind not in ("map", "patch") or own.cost > _CHEAP // 4 or len(versions) * count > _MOST_ABSORBED:
                return None
            for x in set(own.reads):
                if (
                    x.version in self._formulas
                    and self._consumers[x.version] == 1
                    and not self._formulas[x.version].row
                ):
                    versions += [] if x.version in versions else [x.version]
                else:
                    loads += bool(x.access.axes)
        is_hidden = loads <= 2 or loads * count * formula.size <= _LOADS_IN_A_LAUNCH * device.compute_units
        return versions if is_hidden and loads * count <= _MOST_ABSORBED_LOADS else None

    def moved_into_products(self, formula: Formula) -> list[Version]:
        """What the products that multiply by this vector should compute: it, and what only it is made from.

        That saves a launch if a total is among those, as in a norm, or if two products are then free to share one.
        """
        versions, readers = [formula.out.version] * _suits_a_product(formula), Counter[Version]()
        for version in versions:
            for source in {x.version for x in self._formulas[version].reads if x.version in self._formulas}:
                readers[source] += 1
                if readers[source] == self._consumers[source] and _suits_a_product(self._formulas[source]):
                    versions.append(source)
        moved = [self._formulas[x] for x in versions]
        products = sum(self._formulas[x].kind == "anchor" and readers[x] == self._consumers[x] for x in readers)
        is_cheap = len(moved) <= _MOST_MOVED and sum(x.cost for x in moved if x.size > 1) <= _CHEAP
        return versions if is_cheap and (products > 1 or any(x.row for x in moved)) else []

    def comes_from_little(self, formula: Formula) -> bool:
        """Whether its terms follow from far fewer elements, as all pairs of two lists do."""
        return 8 * self._footprint(formula) <= self._most_terms(formula)

    def suits_a_loop(self, formula: Formula, *, is_in_rows: bool = False) -> bool:
        """Whether a work-item may compute all of one result of a reduction."""
        if self.comes_from_little(formula) and formula.size >= SMALL:
            assert isinstance(formula.node.op, Reduce)  # a long loop would round a sum worse than teams do
            return formula.row <= (
                _LONGEST_SUM_IN_CACHE if formula.node.op.reduction is SUM else _LONGEST_LOOP_IN_CACHE
            )
        # Neighbours that each run along a row of their own read memory in a pattern that suits no GPU.
        # A kernel of rows has so few groups that far less of that is hidden.
        is_uneven = spans_rows(formula) and formula.terms > (SMALL if is_in_rows else 8 * SMALL)
        return formula.row <= (_SHORTEST_UNEVEN_LOOP if is_uneven else _LONGEST_LOOP)


def _suits_a_product(formula: Formula) -> bool:
    if formula.out.version.is_mutable or formula.out.version.is_final or formula.terms > SMALL:
        return False
    return formula.kind == "map" or (formula.kind == "reduction" and formula.size == len(formula.operands) == 1)


def is_tiny(device: Device, size: int) -> bool:
    """Whether a kernel of this size has a work-item for each element, all running at once."""
    return not device._capabilities.is_serial and size <= _ITEMS_AT_ONCE * device.compute_units


def spans_rows(formula: Formula) -> bool:
    """Whether a reduction has rows that a kernel can hold in registers. Only small ones may cross memory."""
    device = formula.out.version.device
    if len(formula.reads) > 1 or not 1 < formula.row <= longest_row(device):
        return False
    size, stride = formula.reads[0].access.axes[-1]
    may_be_strided = formula.is_spread and formula.terms <= SMALL and not device._capabilities.is_serial
    return bool(abs(stride) == 1 or (stride and may_be_strided)) and size % formula.row == 0
