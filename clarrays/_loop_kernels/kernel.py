"""A task's kernel, and its launches: listed in a plan, or made one after another by the host."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from clarrays._codegen.c_types import CType
from clarrays._codegen.printer import c_block
from clarrays._core.array import allocate
from clarrays._core.dtypes import INT32, INT64
from clarrays._core.kept import kept_property
from clarrays._core.layout import contiguous
from clarrays._core.plan import Plan
from clarrays._core.storage import Storage
from clarrays._core.views import layout_of, storage_of
from clarrays._loop_kernels.choice import best_placement
from clarrays._loop_kernels.nest import Task, Unfit
from clarrays._loop_kernels.portions import Portions
from clarrays._loop_kernels.source import BOUNDS, Source
from clarrays._loop_kernels.writer import STATUS
from clarrays._primitives.map.filling import clearing, copied_unseen
from clarrays._runtime.argument_limit import TooManyArguments, has_room
from clarrays._runtime.fallback import deferring_builds, first_working
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import ArrayArgument, Launch, ScalarOf, Scratch, flattened
from clarrays._runtime.programs import program

_MOST_LISTED = 32  # launches. In a replay each needs a kernel object of its own
_STATUS = contiguous(INT32, (4,))
_pack_bound = CType(INT64).pack


class LoopKernel:
    """It raises `Unfit` if the task cannot be one kernel, or would be slower as one."""

    def __init__(self, task: Task, name: str) -> None:
        self._device, self._operands, self._results = task.device, [*task.inputs, *task.results], task.results
        self._updated = [len(task.inputs) + place for place, x in enumerate(task.results) if x in task.updated]
        self._placement, spares = best_placement(task)
        self._portions, self._source = Portions(task.device, self._placement), Source(task, self._placement, spares)
        self._kernel = deferring_builds(partial(first_working, [partial(self._built, name)], _refused), defer=False)

    def _built(self, name: str) -> Kernel:
        source, written, group = self._source, self._placement.lanes.of_storages, self._portions.group
        arrays = [(x, storage in written) for storage, x in source.operands.items()]
        arrays += [(x, True) for x in (*source.spares.values(), STATUS)]
        scalars = *source.scalars.arguments, *BOUNDS
        rendering = partial(
            program,
            self._device,
            "loops/whole",
            name=name,
            arrays=tuple(arrays),
            scalars=scalars,
            functions=source.functions,
            outlined=source.outlined,
            types=source.types,
            body=c_block(source.statements),
            wide=source.is_wide,
            group_size=group,
        )
        try:
            kernel = deferring_builds(rendering).kernel(name)
        except TooManyArguments:
            kernel = None
        if not (kernel and has_room(self._device, kernel.parameters)):
            raise Unfit(f"it uses {len(source.operands)} arrays, which are too many for one kernel")
        kernel.require_to_run(group, [])
        return kernel

    def _by_identity(self, arguments: Sequence[Any]) -> dict[int, Any]:
        """`arguments` are the spares and then the operands. A traced number cannot be a key itself."""
        return dict(zip(map(id, self._operands), arguments[len(self._source.spares) :], strict=True))

    def _launches(self, begin: Any, end: Any, status: ArrayArgument, *arguments: Any) -> Iterator[Launch]:
        source, portions, operands = self._source, self._portions, self._by_identity(arguments)
        arrays = flattened([*(operands[id(x)] for x in source.operands), *arguments[: len(source.spares)], status])
        values = [
            x if isinstance(x, bytes) else ScalarOf(operands[id(x)].operand, own.type.pack)
            for own, x in source.scalars.arguments.items()
        ]
        for first, items in portions.of_lanes():
            bounds = begin, end, *map(_pack_bound, (portions.all_turns, first, portions.allowance))
            yield Launch(self._kernel, items, portions.group, (*arrays, *values, *bounds))

    def _finishing(self, *arguments: Any) -> Iterator[Launch]:
        operands = self._by_identity(arguments)
        for spare, copies in zip(self._source.spares, arguments, strict=False):
            if id(spare.storage) in operands:
                yield from spare.gathered(copies, operands[id(spare.storage)])

    def _plan(self, extra: Sequence[Any], launches_on: Callable[..., Iterator[Launch]]) -> Plan:
        signatures = [*extra, *(x.layout if isinstance(x, Storage) else x.__class__ for x in self._operands)]
        count = len(signatures) - len(self._results)
        return Plan(self._device, signatures[:count], signatures[count:], launches_on)

    @kept_property
    def listed(self) -> Plan | None:
        """An ordinary plan, if the launches are few and the host need not read anything."""
        if self._placement.may_give_up or self._portions.launches > _MOST_LISTED:
            return None

        def launches_on(*operands: Any) -> Iterator[Launch]:
            spares = [ArrayArgument(Scratch(x.layout.nbytes)) for x in self._source.spares]
            for begin, end in self._portions.of_turns():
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
        device, (clear, portion, finish) = self._device, self._parts
        status, *spares = (allocate(device, x) for x in [_STATUS, *(x.layout for x in self._source.spares)])
        updated = [operands[place] for place in self._updated] if self._placement.may_give_up else []
        backups = [copied_unseen(x, allocate(device, layout_of(x))) for x in updated]
        clear.run([status])
        for begin, end in self._portions.of_turns():
            portion.run([begin, end, status, *spares, *operands])
            with device._queue.lock:
                read = device._queue.start_reading(storage_of(status).buffer, 2)
            has_given_up, has_positive, has_negative, outlasted = np.array(read(), np.int64).view(np.uint32).tolist()
            if has_given_up or (has_positive and has_negative):
                for backup, x in zip(backups, updated, strict=True):
                    copied_unseen(backup, x)
                return False
            if self._portions.is_open_ended and outlasted != end % 2**32:
                break
        finish.run([*spares, *operands])
        return True


def _refused() -> Kernel:
    raise Unfit("the driver refuses its kernel")
