"""Chooses a placement, and cuts the kernel's work into launches that hold no device for long."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from clarrays._codegen import ir
from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Functions
from clarrays._codegen.printer import c_block
from clarrays._codegen.walk import ceil_div, round_up
from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import plan_for
from clarrays._core.dtypes import INT64
from clarrays._core.layout import Layout, contiguous
from clarrays._core.plan import Plan, kept_property
from clarrays._core.storage import Storage
from clarrays._core.views import layout_of, storage_of
from clarrays._loop_kernels.choice import best_placement
from clarrays._loop_kernels.costs import work
from clarrays._loop_kernels.nest import Conditional, Repeat, Task, Unfit
from clarrays._loop_kernels.source import BOUNDS, STATUS, Source, Spare
from clarrays._primitives.map.filling import ASSIGN, clearing
from clarrays._primitives.reduce.op import SUM, reduce_op
from clarrays._runtime.fallback import deferring_builds, first_working
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import ArrayArgument, Launch, ScalarOf, Scratch
from clarrays._runtime.programs import program

# The additions in one launch: about 0.2 s on a card of 0.3 TFLOP/s, or on a CPU's core.
MOST_WORK_OF_AN_ITEM, _MOST_WORK_ON_A_GPU, _MOST_WORK_ON_A_CORE = 1e7, 3e10, 5e8
_FLOAT64_SLOWDOWN = 16  # on cards for desktops
_ROOM_FOR_WHILES = 8  # times their guessed work
_LANES_IN_A_GROUP = 64  # few, so that few lanes still spread over the device
_MOST_LISTED = 32  # launches. In a replay each needs a kernel object of its own
_STATUS = contiguous(INT64, (2,))
_pack_bound = CType(INT64).pack


class LoopKernel:
    """It raises `Unfit` if the task cannot be one kernel, or would be slower as one."""

    def __init__(self, task: Task, name: str) -> None:
        self._device, self._operands, self._results = task.device, [*task.inputs, *task.results], task.results
        self._updated = [len(task.inputs) + place for place, x in enumerate(task.results) if x in task.updated]
        self.placement, spares = best_placement(task)
        self._source, team = Source(task, self.placement, spares), self.placement.style.team
        self._group = team if team > 1 or task.device._capabilities.is_serial else _LANES_IN_A_GROUP
        self._kernel = deferring_builds(partial(first_working, [partial(self._built, name)], _refused), defer=False)
        self._cut_into_launches()

    def _built(self, name: str) -> Kernel:
        source, written = self._source, self.placement.lanes.of_storages
        arrays = [(x, storage in written) for storage, x in source.operands.items()]
        arrays += [(x, True) for x in (*source.spares.values(), STATUS)]
        scalars = [*(x for x, _ in source.scalars.values()), *BOUNDS]
        if (
            16 * len(arrays) + sum(max(x.type.dtype.itemsize, 8) for x in scalars)
            > self._device._capabilities.most_argument_bytes - 64
        ):
            raise Unfit(f"it uses {len(source.operands)} arrays, which are too many for one kernel")
        functions = Functions.of(ir.functions_in(source.statements))
        symbols = (x for statement in ir.statements_in(source.statements) for x in ir.symbols_of(statement))
        types = functions.types | {
            x.type for x in (*symbols, *scalars, *dict(arrays)) if isinstance(x, ir.Variable | ir.Array)
        }
        self._has_float64 = any(x.is_double for x in types)
        kernel = program(
            self._device,
            "loops/whole",
            name=name,
            arrays=tuple(arrays),
            scalars=tuple(scalars),
            functions=functions,
            types=frozenset(types),
            body=c_block(source.statements),
            wide=source.is_wide,
            group_size=self._group,
        ).kernel(name)
        kernel.require_to_run(self._group, [])
        return kernel

    def _cut_into_launches(self) -> None:
        device, placement = self._device, self.placement
        top, shape, style = placement.top, placement.lanes.shape, placement.style
        self._length = top.length if isinstance(top, Repeat) else 1
        self._pieces = math.prod(shape[:-1]) * ceil_div(shape[-1], style.width) if shape else 1
        turn = max(work(placement, [x for block in top.blocks for x in block] if top else placement.nodes), 1)
        turn *= _ROOM_FOR_WHILES if placement.has_nested_while else 1
        if turn > MOST_WORK_OF_AN_ITEM:
            raise Unfit("a single step would hold the device for too long")
        on_gpu = _MOST_WORK_ON_A_GPU / (_FLOAT64_SLOWDOWN if self._has_float64 else 1)
        most = device._capabilities.choose(cpu=_MOST_WORK_ON_A_CORE * device.compute_units, gpu=on_gpu)
        most /= style.team * style.width
        self._pieces_at_once = round_up(max(int(min(most / turn, self._pieces)), 1), _LANES_IN_A_GROUP)
        self._allowance = max(min(most / min(self._pieces_at_once, self._pieces), MOST_WORK_OF_AN_ITEM), turn)
        self._turns_at_once = int(self._allowance / turn)

    def _launches(self, begin: Any, end: Any, status: ArrayArgument, *arguments: Any) -> Iterator[Launch]:
        """`arguments` are the spares and then the operands."""
        source, team = self._source, self.placement.style.team
        operands = dict(zip(map(id, self._operands), arguments[len(source.spares) :], strict=True))
        arrays = [*(operands[id(x)] for x in source.operands), *arguments[: len(source.spares)], status]
        values = [
            x if isinstance(x, bytes) else ScalarOf(operands[id(x)].operand, own.type.pack)
            for own, x in source.scalars.values()
        ]
        for first in range(0, self._pieces, self._pieces_at_once):
            items = round_up(min(self._pieces_at_once, self._pieces - first) * team, self._group)
            bounds = begin, end, *map(_pack_bound, (self._length, first, self._allowance))
            yield Launch(self._kernel, items, self._group, (*(x for pair in arrays for x in pair), *values, *bounds))

    def _finishing(self, *arguments: Any) -> Iterator[Launch]:
        """The launches that make one array of the lanes' copies of an operand, or of their terms."""
        spares, device = self._source.spares, self._device
        operands = dict(zip(map(id, self._operands), arguments[len(spares) :], strict=True))
        for spare, source in zip(spares, arguments, strict=False):
            if id(spare.storage) not in operands:
                continue
            layout, whole = spare.layout.permuted([1]), _flat(spare)
            if spare.storage in self.placement.lanes.sums:
                total = ArrayArgument(Scratch(whole.nbytes))
                yield from (
                    reduce_op(SUM, (0,), whole.dtype).plan(device, [spare.layout], [None]).launches_on(source, total)
                )
                source, layout = total, whole
            yield from ASSIGN.plan(device, [layout], [whole]).launches_on(source, operands[id(spare.storage)])

    def _stretches(self) -> Iterator[tuple[int, int]]:
        top, count = self.placement.top, self._turns_at_once
        if isinstance(top, Conditional):
            return ((begin, begin + count) for begin in itertools.count(0, count))
        return ((begin, min(begin + count, self._length)) for begin in range(0, self._length, count))

    def _plan(self, extra: Sequence[Any], launches_on: Callable[..., Iterator[Launch]]) -> Plan:
        signatures = [*extra, *(x.layout if isinstance(x, Storage) else x.__class__ for x in self._operands)]
        count = len(signatures) - len(self._results)
        return Plan(self._device, signatures[:count], signatures[count:], launches_on)

    @kept_property
    def listed(self) -> Plan | None:
        """An ordinary plan, if the launches are few and the host need not read anything."""
        stretches = list(itertools.islice(self._stretches(), _MOST_LISTED + 1))
        if self.placement.may_give_up or len(stretches) * ceil_div(self._pieces, self._pieces_at_once) > _MOST_LISTED:
            return None

        def launches_on(*operands: Any) -> Iterator[Launch]:
            spares = [ArrayArgument(Scratch(x.layout.nbytes)) for x in self._source.spares]
            for begin, end in stretches:
                yield from self._launches(_pack_bound(begin), _pack_bound(end), ArrayArgument(None), *spares, *operands)
            yield from self._finishing(*spares, *operands)

        return self._plan([], launches_on)

    @kept_property
    def _parts(self) -> tuple[Plan, Plan, Plan]:
        spares = [x.layout for x in self._source.spares]

        def launches_on(*arguments: Any) -> Iterator[Launch]:
            return self._launches(ScalarOf(0, _pack_bound), ScalarOf(1, _pack_bound), *arguments[2:])

        clear = Plan(self._device, [], [_STATUS], partial(clearing, self._device, _STATUS))
        return clear, self._plan([int, int, _STATUS, *spares], launches_on), self._plan(spares, self._finishing)

    def run(self, operands: Sequence[Any]) -> bool:
        """False if it has given up. The operands that it updates are then as they were."""
        if self.listed:
            self.listed.run(operands)
            return True
        device, placement, (clear, stretch, finish) = self._device, self.placement, self._parts
        status, *spares = (allocate(device, x) for x in [_STATUS, *(x.layout for x in self._source.spares)])
        updated = [operands[place] for place in self._updated] if placement.may_give_up else []
        backups = [_copied(x, allocate(device, layout_of(x))) for x in updated]
        clear.run([status])
        for begin, end in self._stretches():
            stretch.run([begin, end, status, *spares, *operands])
            with device._queue.lock:
                read = device._queue.start_reading(storage_of(status).buffer, 2)
            has_given_up, outlasted = read()
            if has_given_up:
                for backup, x in zip(backups, updated, strict=True):
                    _copied(backup, x)
                return False
            if isinstance(placement.top, Conditional) and outlasted != end:
                break
        finish.run([*spares, *operands])
        return True


def _flat(spare: Spare) -> Layout:
    return contiguous(spare.layout.dtype, spare.layout.shape[1:])


def _copied(source: CLArray, target: CLArray) -> CLArray:
    plan_for(ASSIGN, [source], [target]).run([source, target])  # no transform may see this copy
    return target


def _refused() -> Kernel:
    raise Unfit("the driver refuses its kernel")
