"""A stable radix sort of long rows, with an optional payload of indices."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clarrays._codegen.c_types import CType, raw_type
from clarrays._codegen.walk import ceil_div, division, index_dtype, pack, round_up
from clarrays._core.dtypes import DType, is_real_float, kind_of
from clarrays._core.layout import contiguous
from clarrays._primitives.reduce.op import SUM
from clarrays._primitives.scan.op import Scan
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.families import INTELS_FAMILIES
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.programs import program
from clarrays._runtime.racing import trusts

_DIGIT_BITS = 8
_VOTES = 70  # the lowest compute capability that `kernels/nvidia/teams.mako` works on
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
        return Keys(bits, kind_of(dtype), int(dtype.type(np.inf).view(bits.dtype)) if is_real_float(dtype) else 0)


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
        widest, group = max(dtype.itemsize, 8 if wide and has_payload else 4), device._capabilities.largest_team
        lacks_registers = wide or device._capabilities.family in INTELS_FAMILIES
        tile = (_WIDE_STAGED_BYTES if lacks_registers else _STAGED_BYTES) // widest
        shares = ceil_div(_CHUNKS_PER_COMPUTE_UNIT * device.compute_units, rows)
        chunk_length = device._capabilities.choose(cpu=_CPU_CHUNK, gpu=round_up(ceil_div(length, shares), tile))
        chunks = ceil_div(length, chunk_length)
        self._device, self._sizes = device, (rows * chunks * group, group)
        counts_alone = device._capabilities.is_serial and chunks == 1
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

        has_votes = device._capabilities.ptx_level >= _VOTES and trusts(device, "votes in sorts")
        faster = [partial(kernels, votes=True)] if has_votes else []
        self._count, self._move = first_working(faster, partial(kernels, votes=False))

    @property
    def passes(self) -> int:
        return len(self._passes)

    def scratch(self) -> list[Any]:
        """New buffers for the values and any payloads."""
        return [Scratch(nbytes) for nbytes in self._nbytes]

    def launches(
        self, values: ArrayArgument, payloads: Sequence[Any], targets: Sequence[Any], spares: Sequence[Any]
    ) -> Iterator[Launch]:
        """The passes write to the `spares` and the `targets` in turn, and end in the `targets`.

        Both are buffers for the values and any payloads. A payload of None is each value's place in its row.
        """
        layout = self._counts
        counts = running = layout and Scratch(layout.nbytes)
        if layout and layout.shape[1] > 1:
            running = Scratch(layout.nbytes)
            scan = Scan(SUM, None, 1, layout.dtype).plan(self._device, [layout], [None])
            adding_up = list(scan.launches_on(ArrayArgument(counts), ArrayArgument(running)))
        else:
            adding_up = []
        for done, struct in enumerate(self._passes):
            moved, *moved_payloads = targets if (self.passes - done) % 2 else spares
            if counts:
                yield Launch(self._count, *self._sizes, (*values, counts, struct))
                yield from adding_up
            yield Launch(self._move, *self._sizes, (*values, moved, *payloads, *moved_payloads, running, struct))
            values, payloads = ArrayArgument(moved), moved_payloads


def index_sort(device: Device, count: int, bits: int, wide: bool) -> RadixSort:
    """A sort for a vector of `index_t` keys in [0, 2**bits), with a payload."""
    return RadixSort(device, raw_type(index_dtype(wide)).dtype, (1, count), bits, wide=wide, has_payload=True)
