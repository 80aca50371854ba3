"""The offsets and scalars that differ from turn to turn of a rolled loop, as arrays on the device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from clarrays._core.array import CLArray, upload, view_of
from clarrays._core.dtypes import DType
from clarrays._core.layout import contiguous
from clarrays._core.stack import run_in
from clarrays._core.storage import Storage, TracedStorage
from clarrays._core.traced_number import is_per_call
from clarrays._core.views import storage_of
from clarrays._runtime.device import Device


class Pool:
    """Tables of one dtype, end to end. So those of an inner loop advance evenly with the turns of an outer one."""

    def __init__(self, device: Device, dtype: DType) -> None:
        self.storage = TracedStorage(None, device, contiguous(dtype, (0,)))
        self._parts: list[np.ndarray] = []
        # For each number that a call supplies: its position here, and its place among the call's numbers.
        self._positions: list[int] = []
        self._places: list[int] = []

    def add(self, columns: Sequence[np.ndarray | list[Any]]) -> CLArray:
        """A table with a row for each turn. A column is a list if it has numbers that each call supplies."""
        dtype, start = self.storage.layout.dtype, self.storage.layout.size
        table = np.zeros((len(columns[0]), len(columns)), dtype)
        for which, column in enumerate(columns):
            if isinstance(column, np.ndarray):
                table[:, which] = column
                continue
            for turn, x in enumerate(column):
                if is_per_call(x):
                    self._positions.append(start + turn * len(columns) + which)
                    self._places.append(x._place)
                else:
                    table[turn, which] = dtype.type(x)
        self._parts.append(table.ravel())
        self.storage.layout = contiguous(dtype, (start + table.size,))
        return view_of(self.storage, contiguous(dtype, table.shape), start)

    @property
    def is_constant(self) -> bool:
        return not self._places

    def uploaded(self, numbers: Sequence[Any]) -> Storage:
        host = np.concatenate(self._parts)
        host[self._positions] = converted([numbers[place] for place in self._places], host.dtype)
        return storage_of(run_in(None, upload, self.storage.device, host, host.dtype))


class Tables:
    def __init__(self) -> None:
        self.pools: dict[tuple[Device, DType, bool], Pool] = {}

    def add(self, device: Device, dtype: DType, columns: Sequence[np.ndarray | list[Any]]) -> CLArray:
        key = device, dtype, any(isinstance(x, list) for x in columns)
        if key not in self.pools:
            self.pools[key] = Pool(device, dtype)
        return self.pools[key].add(columns)

    def __contains__(self, storage: Storage) -> bool:
        return any(pool.storage is storage for pool in self.pools.values())


def converted(scalars: Sequence[Any], dtype: DType) -> np.ndarray:
    """Each as it would be for a kernel's argument."""
    return np.array(list(map(dtype.type, scalars)), dtype)
