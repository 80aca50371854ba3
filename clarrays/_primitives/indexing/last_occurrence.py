"""Finds the last of any duplicate indices, which is the one whose value an assignment keeps."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import group_size, launch_shape, next_power_of_two, pack
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import BOOL, INT32, INT64
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Batched, Op
from clarrays._core.plan import Plan
from clarrays._primitives.map.filling import counting
from clarrays._primitives.map.op import where
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.programs import program

_MOST_KEYS = 2**31 - 2**10  # the table holds positions as int32, for which every device has atomics


@dataclass(frozen=True)
class LastOccurrence(Op):
    limit: int  # the keys lie in [-limit, limit), and negative ones count from the end

    def __str__(self) -> str:
        return "indexed assignment"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (keys,) = inputs
        if keys.size > _MOST_KEYS:
            raise ValueError(f"{self}: at most {_MOST_KEYS:,} indices at once, not {keys.size:,}; assign in parts")
        return Plan(device, inputs, [contiguous(BOOL, keys.shape)], partial(_launches, device, keys, self.limit))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        (keys,), limit = call.inputs, max(self.limit, 1)
        apart = _flat_index([(counting(keys.device, call.size)[:, None], max(call.size, 1)), (keys, limit)])
        return [bind(LastOccurrence(limit * call.size), (apart.reshape(-1),)).reshape(keys.shape)]


def _launches(device: Device, layout: Layout, limit: int, keys: ArrayArgument, out: ArrayArgument) -> Iterator[Launch]:
    slots = min(limit, next_power_of_two(2 * layout.size))
    table, holders = pack([layout.size, layout.strides[0], limit, slots], wide=True), Scratch(slots * INT32.itemsize)
    built = program(device, "indexing/last_occurrence", key_type=CType(layout.dtype), group_size=group_size(device))
    sizes = launch_shape(device, layout.size)
    yield Launch(built.kernel("last_occurrence_clear"), *launch_shape(device, slots), (holders, table))
    yield Launch(built.kernel("last_occurrence_claim"), *sizes, (*keys, holders, table))
    yield Launch(built.kernel("last_occurrence_mark"), *sizes, (*keys, holders, out.buffer, table))


class Coupled(NamedTuple):
    """Index arrays that vary along common axes of the selection, and those axes."""

    members: tuple[int, ...]
    axes: frozenset[int]


def coupled(indices: Sequence[CLArray]) -> list[Coupled]:
    groups: list[Coupled] = []
    for member, index in enumerate(indices):
        new = Coupled((member,), frozenset(axis for axis, size in enumerate(index.shape) if size > 1))
        for group in [group for group in groups if group.axes & new.axes]:
            groups.remove(group)
            new = Coupled(group.members + new.members, group.axes | new.axes)
        if new.axes:
            groups.append(new)
    return groups


def without_losers(table: CLArray, indices: Sequence[CLArray], groups: Iterable[Coupled]) -> list[CLArray]:
    """The indices, with every update but the last of each target moved out of range.

    Each group is handled separately, so outer indexing needs no array as large as the selection.
    """
    result, sizes, rank = list(indices), table.shape[-len(indices) :], table.ndim - len(indices)
    for members, axes in groups:
        parts = [(indices[member], sizes[member]) for member in members]
        for axis in sorted(axes):
            if (size := table.shape[axis]) > 1:  # it moves through the table too, as in `put_along_axis`
                parts.append((counting(table.device, size).reshape(size, *[1] * (rank - 1 - axis)), size))
        keys = parts[0][0] if len(parts) == 1 else _flat_index(parts)
        is_last = bind(LastOccurrence(math.prod(size for _, size in parts)), (keys.reshape(-1),))
        first = members[0]
        result[first] = where(is_last.reshape(keys.shape), indices[first].astype(INT64, copy=False), sizes[first])
    return result


def _flat_index(parts: Sequence[tuple[CLArray, int]]) -> CLArray:
    flat: Any = 0
    for index, size in parts:
        flat = index.astype(INT64, copy=False) % size + flat * size
    result: CLArray = flat
    return result
