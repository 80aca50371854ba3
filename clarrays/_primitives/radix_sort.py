"""A stable radix sort of long rows, with an optional payload of indices."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from clarrays._core.array import CLArray, allocate
from clarrays._core.dtypes import DType
from clarrays._core.layout import contiguous
from clarrays._core.trace import active_trace, refuse_host_read
from clarrays._core.upward import ca
from clarrays._primitives import walk
from clarrays._primitives.c_types import CType, raw_type
from clarrays._primitives.walk import ceil_div, division, index_dtype, pack
from clarrays._runtime.device import GROUP_SIZE, Device
from clarrays._runtime.memory import Buffer
from clarrays._runtime.programs import program

_DIGIT_BITS = 8
_CPU_TILE = 1 << 16
_STAGED_BYTES = 16384  # of a GPU's tile, which shares 32 KB with its counts
_VARIANT = "ballot"


class Keys(NamedTuple):
    """What `kernels/sort_key.mako` must know of a real dtype."""

    bits: CType
    kind: str
    infinity: int

    @staticmethod
    def of(dtype: DType) -> Keys:
        bits = raw_type(dtype)
        return Keys(
            bits, dtype.kind.replace("b", "u"), int(dtype.type(np.inf).view(bits.dtype)) if dtype.kind == "f" else 0
        )


class RadixSort:
    """Sorts each of `rows` contiguous rows by the lowest `bits` bits of its keys."""

    def __init__(
        self,
        device: Device,
        dtype: DType,
        shape: tuple[int, int],
        bits: int,
        *,
        wide: bool,
        has_payload: bool,
        descending: bool = False,
    ) -> None:
        rows, length = shape
        widest = max(dtype.itemsize, 8 if wide and has_payload else 4)
        group, lanes = (1, _CPU_TILE) if device._serial else (GROUP_SIZE, _STAGED_BYTES // (GROUP_SIZE * widest))
        built = program(
            device,
            "radix_sort",
            keys=Keys.of(dtype),
            wide=wide,
            has_payload=has_payload,
            lanes=lanes,
            staged=CType(np.dtype(f"u{widest}")),
            variant=_VARIANT if device._nvidia else "portable",
            group_size=group,
        )
        tiles = ceil_div(length, group * lanes)
        self._device, self._count, self._move = device, built.kernel("radix_count"), built.kernel("radix_move")
        self._sizes = (rows * tiles * group,), (group,)
        self._counts = contiguous(index_dtype(wide), (rows * tiles << _DIGIT_BITS,))
        self._passes = [
            pack([length, tiles, *division(tiles, wide), descending, shift], wide)
            for shift in range(0, max(bits, 1), _DIGIT_BITS)
        ]
        self._nbytes = [rows * length * each.itemsize for each in [dtype, index_dtype(wide)][: 1 + has_payload]]

    def run(self, values: Buffer, offset: int, *payloads: Buffer) -> list[Buffer]:
        """The sorted values and any payloads, in new buffers."""
        counts, current = allocate(self._device, self._counts), [values, *payloads]
        for struct in self._passes:
            self._count.launch(*self._sizes, [current[0], offset, counts._storage.buffer, struct])
            running = ca.cumsum(counts, dtype=counts.dtype)._storage.buffer
            moved = [self._device._queue.memory.allocate(nbytes) for nbytes in self._nbytes]
            self._move.launch(*self._sizes, [current[0], offset, moved[0], *current[1:], *moved[1:], running, struct])
            current, offset = moved, 0
        return current


def sort_pairs(device: Device, keys: Buffer, payloads: Buffer, count: int, bits: int, wide: bool) -> list[Buffer]:
    """Sort indices and their payloads, by keys in [0, 2**bits)."""
    return RadixSort(device, raw_type(index_dtype(wide)).dtype, (1, count), bits, wide=wide, has_payload=True).run(
        keys, 0, payloads
    )


def stable_order(keys: CLArray, limit: int) -> CLArray:
    """The permutation that sorts a vector of integers in [0, limit), keeping equal ones in order."""
    if active_trace():
        raise refuse_host_read()  # it serves the analysis of sparse patterns
    wide = max(limit, keys.size) >= walk.NARROW_LIMIT
    order = ca.arange(keys.size, dtype=index_dtype(wide), device=keys.device)
    if keys.size:
        packed, bits = keys.astype(order.dtype)._storage.buffer, (limit - 1).bit_length()
        _, order._storage.buffer = sort_pairs(keys.device, packed, order._storage.buffer, keys.size, bits, wide)
    return order
