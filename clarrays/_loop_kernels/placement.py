"""Where each written storage lives during a kernel, and how a lane's work-items share each pass."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

from clarrays._core.dtypes import DType, computed_as
from clarrays._core.storage import Storage
from clarrays._loop_kernels.lanes import Lanes, scales_a_sum
from clarrays._loop_kernels.nest import Compound, Conditional, Node, Sweep, Unfit, nodes_in
from clarrays._loop_kernels.passes import Access, Pass, start_in_order

MOST_CHUNKS = 16  # the elements of one storage that each member of a team may keep in registers
MOST_UNROLLED_TERMS = 64
TURNS_OF_A_WHILE = 100  # a guess. One that may take more is stopped if it takes far more
_MOST_INDEXED_REGISTERS = 16  # an index that is not a constant takes a comparison for each
_LOCAL_BYTES = 26 << 10  # of the 32 KB that every GPU has, which leaves room for totals
_PRIVATE_BYTES = 128 << 10  # on a CPU's stack


class Home(Enum):
    REGISTERS = auto()  # a variable for each element. In a team, every member has them all
    OWNED = auto()  # in a team's registers, each element in those of the one member that uses it
    NEAR = auto()  # an array in a team's local memory, or on a CPU's stack
    GLOBAL = auto()
    NOWHERE = auto()  # it is read but never written, as a part of an `empty` array may be


class Mode(Enum):
    UNROLLED = auto()  # every member computes all the results
    SPREAD = auto()  # each result is one member's
    TOGETHER = auto()  # the members share the terms of each result


class Style(NamedTuple):
    team: int  # the work-items that share a lane
    most_registers: int  # for one storage
    width: int = 1  # the lanes that a CPU's work-item takes, in vectors
    has_stack: bool = False


class NearArray(NamedTuple):
    dtype: DType
    number: int


class Placement:
    """`outside` has the storages that are the kernel's operands."""

    def __init__(
        self,
        nodes: Sequence[Node],
        lanes: Lanes,
        passes: dict[Sweep, Pass],
        style: Style,
        outside: Collection[Storage],
    ) -> None:
        self.nodes, self.lanes, self.passes, self.style = nodes, lanes, passes, style
        # The loop that is all of the work, if one is. Its turns can be cut into launches.
        self.top = nodes[0] if len(nodes) == 1 and isinstance(nodes[0], Compound) and nodes[0].repeats else None
        inner = (x for x in nodes_in(nodes) if x is not self.top)
        self.has_nested_while = any(isinstance(x, Conditional) and x.most_turns > TURNS_OF_A_WHILE for x in inner)
        has_rare_cases = any(x.form.may_give_up or scales_a_sum(x, lanes.sums) for x in passes)
        self.may_give_up = has_rare_cases or self.has_nested_while or bool(lanes.growing)
        uses: defaultdict[Storage, list[tuple[Pass, Access]]] = defaultdict(list)
        for each in passes.values():
            for access in each.accesses:
                uses[access.storage].append((each, access))
        self.homes = {x: self._home(x, own, x in outside) for x, own in uses.items()}
        self.modes = {sweep: self._mode(each) for sweep, each in passes.items()}
        for storage, home in self.homes.items() if style.team > 1 else ():
            is_small = home is Home.NEAR and lanes.size_in_lane(storage) <= MOST_CHUNKS * style.team
            if is_small and all(self._is_own(*use) for use in uses[storage]):
                self.homes[storage] = Home.OWNED
        self._share_near_arrays(_lifetimes(nodes, outside))

    def _home(self, storage: Storage, uses: Sequence[tuple[Pass, Access]], is_outside: bool) -> Home:
        if storage not in self.lanes.of_storages:
            return Home.GLOBAL if is_outside else Home.NOWHERE
        if self.top and storage in self.top.results:
            return Home.GLOBAL
        size, style = self.lanes.size_in_lane(storage), self.style
        is_indexed = any(access.core and each.sweep.form.indexes for each, access in uses)
        if size <= (min(style.most_registers, _MOST_INDEXED_REGISTERS) if is_indexed else style.most_registers):
            return Home.REGISTERS
        is_swept = any(2 * each.size * each.terms >= size for each, _ in uses)
        return Home.NEAR if (style.team > 1 or style.has_stack) and (is_swept or not is_outside) else Home.GLOBAL

    def _mode(self, each: Pass) -> Mode:
        in_registers = [self.homes[x.storage] is Home.REGISTERS for x in each.results]
        is_short = each.size <= self.style.most_registers
        if self.style.team == 1:
            return Mode.UNROLLED if is_short or any(in_registers) else Mode.SPREAD
        if any(in_registers) and not all(in_registers):
            raise Unfit(f"{each.sweep.name} is too large for registers")
        read = {x.storage for x in each.inputs if isinstance(x, Access)}
        if any(x.part and x.storage in read for x in each.results):
            raise Unfit("a member would rewrite the part of a complex number that another reads")
        if not (any(in_registers) or (is_short and not each.results)):
            return Mode.SPREAD
        return Mode.TOGETHER if each.sweep.form.total and each.terms > MOST_UNROLLED_TERMS else Mode.UNROLLED

    def start_of(self, each: Pass) -> int:
        """The number of a spread pass's first element. A copy to a part of a storage is made by that part's owners."""
        if each.sweep.form.cost or len(each.results) != 1 or each.results[0].storage not in self.lanes.of_storages:
            return 0
        return start_in_order(each.results[0], (), each.kept, each.combined, self.lanes) or 0

    def _is_own(self, each: Pass, access: Access) -> bool:
        mode = self.modes[each.sweep]
        if mode is Mode.TOGETHER:
            return start_in_order(access, each.kept, each.combined, (), self.lanes) == 0
        start = start_in_order(access, (), each.kept, each.combined, self.lanes)
        return mode is Mode.SPREAD and start == self.start_of(each)

    def _share_near_arrays(self, lifetimes: dict[Storage, tuple[int, int]]) -> None:
        """Storages that are never in use together share an array. Those that find no room go to global memory."""
        self.near: dict[Storage, NearArray] = {}
        self.near_sizes: dict[NearArray, int] = {}
        room, free_after = _PRIVATE_BYTES if self.style.has_stack else _LOCAL_BYTES, dict[NearArray, int]()
        for storage in sorted((x for x, home in self.homes.items() if home is Home.NEAR), key=lifetimes.__getitem__):
            (first, last), dtype = lifetimes[storage], computed_as(storage.layout.dtype)
            size, new = self.lanes.size_in_lane(storage), NearArray(dtype, len(free_after))
            free = [x for x, time in free_after.items() if x.dtype == dtype and time < first]
            array = min(free, key=lambda x: abs(self.near_sizes[x] - size), default=new)
            growth = max(size - self.near_sizes.get(array, 0), 0)
            if growth * dtype.itemsize > room:
                self.homes[storage] = Home.GLOBAL
                continue
            room -= growth * dtype.itemsize
            self.near[storage], free_after[array] = array, last
            self.near_sizes[array] = self.near_sizes.get(array, 0) + growth


def _lifetimes(nodes: Sequence[Node], outside: Collection[Storage]) -> dict[Storage, tuple[int, int]]:
    """The first and the last moment of each storage. What a loop takes from outside it lives through all of it."""
    first, last, now = dict.fromkeys(outside, 0), dict[Storage, int](), 0

    def visit(node: Node) -> set[Storage]:
        nonlocal now
        now = start = now + 1
        if isinstance(node, Compound):
            for x in node.writes:
                first.setdefault(x, start)
            inner = [node.flag] if isinstance(node, Conditional) else []
            used = set(node.writes).union(*map(visit, [*inner, *(x for block in node.blocks for x in block)]))
        else:
            used = {x.storage for x in node.views}
        last.update((x, now) for x in used if first.setdefault(x, start) <= start)
        return used

    for node in nodes:
        visit(node)
    return {x: (start, now + 1 if x in outside else last[x]) for x, start in first.items()}
