"""Makes one step of a repeat, by working out from all its turns what each operand of a turn is.

| An operand | Becomes |
|---|---|
| An array that an earlier turn made | a carry |
| A view that advances evenly through an array which the loop only reads | a row |
| Any other view that moves | a gather or a scatter, at an offset from a table |
| A scalar that changes | an element of a table |

What the turns make for later steps is stacked, and each array is copied from its stack just before its first use. Those
copies repeat too, if their users do. That is how a gradient's backward pass comes to read rows.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, view_of
from clarrays._core.dtypes import INT64, DType
from clarrays._core.layout import Layout, contiguous, strided
from clarrays._core.plan_cache import plan_for
from clarrays._core.storage import Storage, TracedStorage
from clarrays._core.trace import Call, Check, storages_of
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import layout_of, storage_of
from clarrays._primitives.indexing.op import GATHER, Scatter
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.map.op import Map
from clarrays._primitives.matmul.op import Matmul
from clarrays._primitives.reduce.op import Reduce
from clarrays._transforms.control_flow.body import Body, Ref, Step
from clarrays._transforms.control_flow.stored_views import compact
from clarrays._transforms.jit.long_traces.repeats import MOST_LAG, Operands, Repeat, operands_of, repeats_in
from clarrays._transforms.jit.long_traces.rolled_loop import Given, Roles, RolledLoop
from clarrays._transforms.jit.long_traces.tables import Tables, converted

_FEWEST_TURNS, _FEWEST_OUTER_TURNS = 16, 4
_MOST_PASSES = 6  # one for each level of nesting, and one for each loop that reads another's stack
_LARGEST_MOVED = 1 << 14  # elements. For more, a gather or a scatter would cost more than the launches that it saves
_SMALL_STORAGE = 64  # elements, which a loop's kernel can keep in registers
_SCATTER = Scatter()


class _Unrollable(Exception):
    """The repeat has to stay as it is."""


def size_of(step: Call | Check) -> int:
    """How many steps of the first trace it stands for."""
    return step.op.size if isinstance(step, Call) and isinstance(step.op, RolledLoop) else 1


def rolled(
    steps: Sequence[Call | Check], inputs: Sequence[Storage], results: Collection[Storage], fewest_steps: int
) -> tuple[Sequence[Call | Check], Tables]:
    """With a `RolledLoop` for each repeat of at least `fewest_steps`. Inner loops are rolled first."""
    tables, known = Tables(), dict[Hashable, RolledLoop]()
    for _ in range(_MOST_PASSES):
        operands = Operands(steps, [*inputs, *(x.storage for x in tables.pools.values())], results)
        sizes, is_free = np.cumsum([0, *map(size_of, steps)]), np.ones(len(steps), bool)
        loops: dict[int, _Rolling] = {}
        for repeat in repeats_in(operands, is_free, _FEWEST_OUTER_TURNS if known else _FEWEST_TURNS):
            size = int(sizes[repeat.end] - sizes[repeat.first])
            has_loops = size > repeat.end - repeat.first
            if size < fewest_steps or (repeat.turns < _FEWEST_TURNS and not has_loops):
                continue
            try:
                found = _Rolling(operands, _without_shared_start(operands, repeat), tables)
            except _Unrollable:
                continue
            found.finish(known, size)
            loops[found.repeat.first], is_free[found.repeat.first : found.repeat.end] = found, False
        if not loops:
            break
        steps = _with_loops(steps, loops, results)
    return steps, tables


def _with_loops(
    steps: Sequence[Call | Check], loops: dict[int, _Rolling], results: Collection[Storage]
) -> list[Call | Check]:
    new: list[Call | Check] = []
    stacked: dict[Storage, CLArray] = {}
    plans: dict[Any, Any] = {}

    def unstack(storage: Storage) -> None:
        row, whole = stacked.pop(storage), _whole(storage)
        if (key := (storage.layout, storage.device)) not in plans:
            plans[key] = plan_for(ASSIGN, [row], [whole])
        new.append(Call(ASSIGN, plans[key], [row], [whole], [True]))

    time = 0
    while time < len(steps):
        found = loops.get(time)
        step, time = (found.call, found.repeat.end) if found else (steps[time], time + 1)
        for storage in storages_of(step) if stacked else ():
            if storage in stacked:
                unstack(storage)
        new.append(step)
        if found:
            stacked |= found.stacked
    for storage in results:
        if storage in stacked:
            unstack(storage)
    return new


def _without_shared_start(operands: Operands, repeat: Repeat) -> Repeat:
    """Less the first turns, if an array that they make or carry is also one that every turn uses."""
    low, high = operands.starts[[repeat.first, repeat.first + repeat.period]].tolist()
    turns = min(repeat.turns, 2 * MOST_LAG + 1)
    storages = operands.storage[low : low + turns * (high - low)].reshape(turns, -1)
    is_kept = storages[0] == storages[1]
    kept = set(storages[0, is_kept].tolist())
    clashes = [turn for turn, own in enumerate(storages[:, ~is_kept].tolist()) if not kept.isdisjoint(own)]
    lost = clashes[-1] + 1 if clashes else 0
    if repeat.turns - lost < _FEWEST_OUTER_TURNS:
        raise _Unrollable
    return Repeat(repeat.first + lost * repeat.period, repeat.period, repeat.turns - lost)


class _Rolling:
    """A *column* is a position among a turn's operands. An array that each turn makes is known by its first column."""

    call: Call

    def __init__(self, operands: Operands, repeat: Repeat, tables: Tables) -> None:
        self.repeat, self._operands, self._tables = repeat, operands, tables
        self._low, self._high = operands.starts[[repeat.first, repeat.end]].tolist()
        self._width = (self._high - self._low) // repeat.turns
        turn = operands.steps[repeat.first : repeat.first + repeat.period]
        devices = {x.device for step in turn for x in storages_of(step)}
        if len(devices) > 1:
            raise _Unrollable
        (self._device,) = devices
        self._changed = {storage_of(x) for step in turn if isinstance(step, Call) for x in step.results}

        self._layouts: list[Layout] = []  # of the slots
        self._steps: list[Step] = []
        self._inputs: list[Any] = []
        self._scalar_dtypes: dict[int, DType | None] = {}
        self._rows: dict[Hashable, tuple[int, int]] = {}
        self._slots: dict[Storage, int] = {}  # of the storages that every turn uses
        self._made: defaultdict[int, list[int]] = defaultdict(list)  # by column: the slots of this turn's, and earlier
        self._changed_later: set[int] = set()  # the columns whose arrays a later turn writes to
        self._columns: dict[DType, tuple[int, dict[Hashable, tuple[int, Any]]]] = {}  # each table's slot and contents
        self._takes_any_strides = all(map(_takes_any_strides, turn))
        column = 0
        for time, step in enumerate(turn, repeat.first):
            self._add(_for_any_turn(step, operands.steps[time : repeat.end : repeat.period]), column)
            column += len(operands_of(step))

        self.stacked: dict[Storage, CLArray] = {}  # where each array lies that later steps use
        self._returned: dict[int, Storage] = {}  # by slot
        self._stacks: dict[Ref, Storage] = {}
        self._carried: list[tuple[int, int | None]] = []
        for column in list(self._made):
            self._pass_on(column)

    def _slot(self, layout: Layout) -> int:
        self._layouts.append(layout)
        return len(self._layouts) - 1

    def _input(self, x: Any) -> int:
        self._inputs.append(x)
        return len(self._inputs) - 1

    def _by_turn(self, column: int) -> slice:
        return slice(self._low + column, self._high, self._width)

    def _add(self, step: Call | Check, first_column: int) -> None:
        count = 1 if isinstance(step, Check) else len(step.inputs)
        refs, afterwards = [], list[Step]()
        for position, x in enumerate(operands_of(step)):
            if type(x) is CLArray:
                refs.append(self._array(step, first_column + position, afterwards if position >= count else None))
            else:
                refs.append(self._scalar(first_column + position, _scalar_dtype(step, position)))
        if isinstance(step, Check):
            self._steps.append(Step(step._replace(array=None), tuple(refs)))  # type: ignore[arg-type]
        else:
            self._steps += [
                Step(step.op, tuple(refs[:count]), tuple(refs[count:]), tuple(step.were_given)),
                *afterwards,
            ]

    def _scalar(self, column: int, dtype: DType | None) -> Given | Ref:
        values = self._operands.values[self._by_turn(column)]
        if len(set(map(id, values))) > 1:
            if dtype is None:
                raise _Unrollable
            if any(map(is_per_call, values)):
                return self._from_table(dtype, values, tuple(map(id, values)))
            table = converted(values, dtype)
            if (content := table.tobytes()) != table[:1].tobytes() * len(table):
                return self._from_table(dtype, table, content)
        self._scalar_dtypes[len(self._inputs)] = dtype
        return Given(self._input(values[0]))

    def _from_table(self, dtype: DType, values: Any, key: Hashable) -> Ref:
        if dtype not in self._columns:
            self._columns[dtype] = self._slot(contiguous(dtype, ())), {}
        slot, columns = self._columns[dtype]
        return Ref(slot, contiguous(dtype, ()), columns.setdefault(key, (len(columns), values))[0])

    def _index(self, values: np.ndarray) -> Ref:
        return self._from_table(INT64, values, values.tobytes())

    def _array(self, step: Call | Check, column: int, afterwards: list[Step] | None) -> Any:
        """For a result, `afterwards` takes the steps that must follow its own."""
        operands, place = self._operands, self._low + column
        x, offsets = operands.values[place], operands.offset[self._by_turn(column)]
        storage, layout, strides = storage_of(x), layout_of(x), offsets[1:] - offsets[:-1]
        if not layout.size:
            raise _Unrollable
        moves = bool(strides.any())
        if moves and not (_takes_any_strides(step) or _packed(layout).is_dense):
            raise _Unrollable
        if storage is not storage_of(operands.values[place + self._width]):
            turn, birth = divmod(int(operands.birth[place]) - self._low, self._width)
            slots = self._made[birth]
            slots += [self._slot(storage.layout) for _ in range(len(slots), 1 - turn)]
            slot = slots[-turn]
            if turn and afterwards is not None:
                self._changed_later.add(birth)
        elif storage in self._changed or (strides != strides[0]).any():
            if storage in self._tables:  # whose size is not settled yet
                raise _Unrollable
            slot = self._slot_of(storage)
            # With its place in a table, the loop is the same for every element that an outer loop may pick.
            moves |= layout.size == 1 and storage.layout.size > _SMALL_STORAGE and _takes_any_strides(step)
        else:
            return self._row(x, int(offsets[0]), int(strides[0])) if moves else Given(self._input(x))
        if not moves:
            return Ref(slot, layout, int(offsets[0]))
        return self._moving(slot, layout, offsets, afterwards, isinstance(step, Call) and isinstance(step.op, Map))

    def _slot_of(self, storage: Storage) -> int:
        if storage not in self._slots:
            self._slots[storage] = self._slot(storage.layout)
        return self._slots[storage]

    def _row(self, x: CLArray, offset: int, stride: int) -> Ref:
        packed = _packed(layout_of(x))
        if (key := (storage_of(x), packed, offset, stride)) not in self._rows:
            rows = packed.viewed((self.repeat.turns, *packed.shape), (stride, *packed.strides))
            slot = self._slot(contiguous(packed.dtype, packed.shape))
            self._rows[key] = slot, self._input(view_of(storage_of(x), rows, offset))
        return Ref(self._rows[key][0], _unpacked(layout_of(x)))

    def _moving(
        self, slot: int, layout: Layout, offsets: np.ndarray, afterwards: list[Step] | None, overwrites: bool
    ) -> Ref:
        """A copy of the view. Its table has one more axis, along which lie all the places that it could have."""
        packed, lowest = _packed(layout), offsets + layout.lowest
        if packed.size > _LARGEST_MOVED:
            raise _Unrollable
        pace = int(np.gcd.reduce(offsets - offsets[0])) if packed.size > 1 else 1
        start = int(lowest[0]) % pace
        room = self._layouts[slot].nbytes // layout.dtype.itemsize - (layout.highest - layout.lowest) - start
        places = strided(layout.dtype, (*packed.shape, math.ceil(room / pace)), (*packed.strides, pace), True)
        table, index = Ref(slot, places, start - layout.lowest), self._index(lowest // pace)
        own = contiguous(packed.dtype, packed.shape)
        copy = Ref(self._slot(own), own)
        if afterwards is None or not overwrites:
            self._steps.append(Step(GATHER, (table, index), (copy,), (False,)))
        if afterwards is not None:
            afterwards.append(Step(_SCATTER, (copy, index), (table,), (True,)))
        return Ref(copy.slot, _unpacked(layout))

    def _pass_on(self, column: int) -> None:
        """Hand the array that each turn makes in this column to the later turns, and to the steps after the loop."""
        operands, slots, turns = self._operands, self._made[column], self.repeat.turns
        layout, lag = self._layouts[slots[0]], len(slots) - 1
        place = self._low + column
        earlier = [place - age * self._width for age in range(1, lag + 1)]
        wanted = np.flatnonzero(operands.last_use[self._by_turn(column)] >= self._high).tolist()
        storages = [storage_of(operands.values[place + turn * self._width]) for turn in wanted]
        is_stacked = bool(wanted) and wanted[0] < turns - max(lag, 1)
        if column in self._changed_later and (is_stacked or (operands.last_use[earlier] >= self._high).any()):
            raise _Unrollable
        self._carried += [
            (slot, self._input(_whole(storage_of(operands.values[x]))))
            for slot, x in zip(slots[1:], earlier, strict=True)
        ]
        if is_stacked:
            self._stack(slots[0], wanted, storages)
        elif wanted:
            if not lag:
                slots.append(self._slot(layout))
                self._carried.append((slots[1], None))
            self._returned |= {slots[turns - turn]: x for turn, x in zip(wanted, storages, strict=True)}
        for older, newer in zip(slots[:0:-1], slots[-2::-1], strict=True):
            self._steps.append(Step(ASSIGN, (Ref(newer, layout),), (Ref(older, layout),), (True,)))

    def _stack(self, slot: int, wanted: list[int], storages: Sequence[Storage]) -> None:
        layout, turns = self._layouts[slot], self.repeat.turns
        row, is_sparse = Ref(slot, layout.permuted(layout.order)), 2 * len(wanted) < turns
        whole = contiguous(layout.dtype, (len(wanted) if is_sparse else turns, *row.layout.shape))
        if whole.nbytes > self._device.max_buffer_bytes:
            raise _Unrollable
        stack = TracedStorage(None, self._device, whole)
        if is_sparse:
            rows = np.full(turns, len(wanted))  # which is out of range, so a scatter skips it
            rows[wanted] = np.arange(len(wanted))
            table = Ref(self._slot_of(stack), whole.permuted([*range(1, len(whole.shape)), 0]))
            self._changed.add(stack)
            self._steps.append(Step(_SCATTER, (row, self._index(rows)), (table,), (True,)))
        else:
            self._stacks[row] = stack
        for rank, (turn, x) in enumerate(zip(wanted, storages, strict=True)):
            self.stacked[x] = view_of(stack, layout, (rank if is_sparse else turn) * layout.size)

    def finish(self, known: dict[Hashable, RolledLoop], size: int) -> None:
        """Make `call`. Its operation is one of the `known` if it can be, so that an outer repeat is seen as one."""
        rows = list(self._rows.values())
        for dtype, (slot, columns) in self._columns.items():
            self._layouts[slot] = contiguous(dtype, (len(columns),))
            rows.append((slot, self._input(self._tables.add(self._device, dtype, [x for _, x in columns.values()]))))
        written = {x: slot for x, slot in self._slots.items() if x in self._changed}
        wholes = tuple((slot, self._input(_whole(x))) for x, slot in self._slots.items() if x not in written)
        roles = Roles(tuple(rows), wholes, tuple(self._carried), tuple(written.values()), tuple(self._returned))
        body = Body(self._device, tuple(self._layouts), 0, tuple(self._steps), tuple(self._stacks))
        steps = tuple((x.op.identity, x.inputs) if x.is_check else x for x in body.steps)
        key = self._device, body.layouts, steps, body.results, roles, self.repeat.turns, *self._scalar_dtypes.items()
        op = RolledLoop(body, roles, self.repeat.turns, size, self._scalar_dtypes, self._takes_any_strides)
        op = known.setdefault(key, op)
        results = [*written, *self._returned.values(), *self._stacks.values()]
        self.call = Call(op, op, self._inputs, list(map(_whole, results)), [x in written for x in results])


def _for_any_turn(step: Call | Check, alike: Sequence[Any]) -> Call | Check:
    """A product may count only on the alignments that all the turns have."""
    if not (isinstance(step, Call) and isinstance(step.op, Matmul)):
        return step
    first, second = map(min, zip(*{x.op.alignments for x in alike}, strict=True))
    return step._replace(op=replace(step.op, alignments=(first, second)))


def _whole(storage: Storage) -> CLArray:
    return view_of(storage, storage.layout, 0)


def _packed(layout: Layout) -> Layout:
    return compact(Ref(0, layout)).layout


def _unpacked(layout: Layout) -> Layout:
    """That of the same values in a dense copy of the `_packed` view."""
    shape = tuple(1 if axis in layout.broadcast_axes else size for axis, size in enumerate(layout.shape))
    dense = contiguous(layout.dtype, shape, layout.order)
    strides = tuple(
        stride if own == size else 0 for stride, own, size in zip(dense.strides, shape, layout.shape, strict=True)
    )
    return strided(layout.dtype, layout.shape, strides, layout.writeable).in_role(layout.role)


def _takes_any_strides(step: Call | Check) -> bool:
    """Other operations may have been chosen for their operands' layouts."""
    if isinstance(step, Check) or step.op is GATHER or isinstance(step.op, Map | Reduce | Matmul | Scatter):
        return True
    return isinstance(step.op, RolledLoop) and step.op.takes_any_strides


def _scalar_dtype(step: Any, position: int) -> DType | None:
    """That of an array which could take the place of a scalar input, if one could."""
    if isinstance(step.op, RolledLoop):
        return step.op.scalar_dtypes[position]
    if isinstance(step.op, Map):
        dtype: DType = step.plan.expression.inputs[step.op.counts + position].type.dtype
        return dtype
    return step.results[0].dtype if isinstance(step.op, Scatter) else None
