"""Which of a vector's indices is the last to name its target: the winners of an assignment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import group_size, launch_shape, next_power_of_two, pack
from clarrays._core.array import CLArray, allocate, array_arguments
from clarrays._core.dtypes import BOOL, INT32
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Op
from clarrays._runtime.device import Device
from clarrays._runtime.programs import program

_MOST_KEYS = 2**31 - 2**10  # the table holds positions as int32, for which every device has atomics


@dataclass(frozen=True)
class LastOccurrence(Op):
    limit: int  # the keys lie in [-limit, limit), and negative ones count from the end

    def __str__(self) -> str:
        return "indexed assignment"

    def plan(self, device: Device, inputs: Sequence[Any], out: Layout | None) -> _Plan:
        (keys,) = inputs
        if keys.size > _MOST_KEYS:
            raise ValueError(f"{self}: at most {_MOST_KEYS:,} indices at once, not {keys.size:,}; assign in parts")
        return _Plan(device, keys, self.limit)


class _Plan:
    def __init__(self, device: Device, keys: Layout, limit: int) -> None:
        self._device, self.result = device, contiguous(BOOL, keys.shape)
        self._slots = min(limit, next_power_of_two(2 * keys.size))
        self._table = pack([keys.size, keys.strides[0], limit, self._slots], wide=True)
        built = program(device, "indexing/last_occurrence", key_type=CType(keys.dtype), group_size=group_size(device))
        self._clear, self._claim, self._mark = (
            built.kernel(f"last_occurrence_{s}") for s in ("clear", "claim", "mark")
        )

    def run(self, inputs: Sequence[Any], out: CLArray | None) -> CLArray:
        device, keys = self._device, array_arguments(inputs[0])
        holders, result = (
            device._queue.memory.allocate(self._slots * INT32.itemsize),
            allocate(device, self.result),
        )
        sizes = launch_shape(device, result.size)
        self._clear.launch(*launch_shape(device, self._slots), [holders, self._table])
        self._claim.launch(*sizes, [*keys, holders, self._table])
        self._mark.launch(*sizes, [*keys, holders, result._storage.buffer, self._table])
        return result
