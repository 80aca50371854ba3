"""A stable radix sort of long rows, with an optional payload of indices."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from clarrays._codegen import walk
from clarrays._codegen.c_types import CType, raw_type
from clarrays._codegen.walk import ceil_div, division, index_dtype, pack, round_up
from clarrays._core.array import CLArray, allocate, view_of
from clarrays._core.dtypes import DType
from clarrays._core.layout import contiguous
from clarrays._core.storage import Storage
from clarrays._core.trace import active_trace, refuse_host_read
from clarrays._runtime.device import GROUP_SIZE, Device
from clarrays._runtime.memory import Buffer
from clarrays._runtime.programs import Kernel, first_working, program

_DIGIT_BITS = 8
_VOTES = 70  # the compute capability for `nvidia/teams.mako`
_CPU_CHUNK = 1 << 16
_STAGED_BYTES, _WIDE_STAGED_BYTES = 24576, 16384  # of a GPU's tile, which shares 32 KB with its counts
_CHUNKS_PER_COMPUTE_UNIT = 12


class Keys(NamedTuple):
    """What `kernels/sort/key.mako` must know of a real dtype."""

    bits: CType
    kind: str
    infinity: int

    @staticmethod
    def of(dtype: DType) -> Keys:
        bits = raw_type(dtype)
        return Keys(bits, dtype.kind, int(dtype.type(np.inf).view(bits.dtype)) if dtype.kind == "f" else 0)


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
        widest, group = max(dtype.itemsize, 8 if wide and has_payload else 4), 1 if device._serial else GROUP_SIZE
        tile = (_WIDE_STAGED_BYTES if wide else _STAGED_BYTES) // widest
        shares = ceil_div(_CHUNKS_PER_COMPUTE_UNIT * device.compute_units, rows)
        chunk_length = _CPU_CHUNK if device._serial else round_up(ceil_div(length, shares), tile)
        chunks = ceil_div(length, chunk_length)
        self._device = device
        self._sizes = (rows * chunks * group,), (group,)
        counts_alone = device._serial and chunks == 1
        self._counts = None if counts_alone else contiguous(index_dtype(wide), (rows << _DIGIT_BITS, chunks))
        self._passes = [
            pack([length, chunk_length, chunks, *division(chunks, wide), descending, shift], wide)
            for shift in range(0, max(bits, 1), _DIGIT_BITS)
        ]
        self._nbytes = [rows * length * each.itemsize for each in [dtype, index_dtype(wide)][: 1 + has_payload]]

        def kernels(votes: bool) -> tuple[Kernel, Kernel]:
            built = program(
                device,
                "sort/radix",
                keys=Keys.of(dtype),
                wide=wide,
                has_payload=has_payload,
                lanes=tile // GROUP_SIZE,
                staged=CType(np.dtype(f"u{widest}")),
                votes=votes,
                group_size=group,
            )
            built.kernel("radix_move").try_out(group, self._passes[:1])
            return built.kernel("radix_count"), built.kernel("radix_move")

        faster = [partial(kernels, votes=True)] if device._nvidia >= _VOTES else []
        self._count, self._move = first_working(faster, partial(kernels, votes=False))

    def _running_counts(self, values: Buffer, offset: int, struct: bytes) -> Buffer:
        if self._counts is None:
            return None
        counts = allocate(self._device, self._counts)
        self._count.launch(*self._sizes, [values, offset, counts._storage.buffer, struct])
        return (counts.cumsum(1, counts.dtype) if counts.shape[1] > 1 else counts)._storage.buffer

    def run(self, values: Buffer, offset: int, *payloads: Buffer) -> list[Buffer]:
        """The sorted values and any payloads, in new buffers. A payload of None is each value's place in its row."""
        current = [values, *payloads]
        for struct in self._passes:
            running = self._running_counts(current[0], offset, struct)
            moved = [self._device._queue.memory.allocate(nbytes) for nbytes in self._nbytes]
            self._move.launch(*self._sizes, [current[0], offset, moved[0], *current[1:], *moved[1:], running, struct])
            current, offset = moved, 0
        return current


def sort_pairs(device: Device, keys: Buffer, payloads: Buffer, count: int, bits: int, wide: bool) -> list[Buffer]:
    """Sort indices and their payloads, by keys in [0, 2**bits)."""
    return _pair_sort(device, count, bits, wide).run(keys, 0, payloads)


@lru_cache(maxsize=256)
def _pair_sort(device: Device, count: int, bits: int, wide: bool) -> RadixSort:
    return RadixSort(device, raw_type(index_dtype(wide)).dtype, (1, count), bits, wide=wide, has_payload=True)


def stable_order(keys: CLArray, limit: int) -> CLArray:
    """The permutation that sorts a vector of integers in [0, limit), keeping equal ones in order."""
    if active_trace():
        raise refuse_host_read()  # it serves the analysis of sparse patterns
    wide = max(limit, keys.size) >= walk.NARROW_LIMIT
    layout = contiguous(index_dtype(wide), keys.shape)
    if not keys.size:
        return allocate(keys.device, layout)
    packed, bits = keys.astype(layout.dtype)._storage.buffer, (limit - 1).bit_length()
    _, order = sort_pairs(keys.device, packed, None, keys.size, bits, wide)
    return view_of(Storage(keys.device, order, layout), layout, 0)
