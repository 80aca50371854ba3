"""The launches of a radix selection in long rows, and of the split around what it finds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from clarrays._codegen.walk import any_is_wide, ceil_div, division, index_dtype, pack, round_up
from clarrays._core.layout import Layout
from clarrays._primitives.sort.radix import Keys
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.pacing import WORK_OF_A_BYTE
from clarrays._runtime.programs import program

MOST_RANKS = 16  # whose counts take 16 KB of local memory
ELEMENTS_WORTH_A_RANK = 64  # with fewer, clearing and reading its counts costs more than a sort
_DIGITS = 256
_CPU_LANES, _GPU_LANES = 32, 8  # a CPU has a bit of a word for each
_CHUNKS_PER_COMPUTE_UNIT = 4
# A row up to this long is one chunk, as sharing it out costs a launch for each digit.
_LONE_ROW = 1 << 15
_SHORTEST_CHUNK, _LONGEST_CHUNK = 1 << 13, 1 << 20
_SHARE_SET_ASIDE = 8  # a chunk has room for one in this many of its elements


class RadixSelect:
    """Finds a few ranks in each row of an array in C order. `ranks` is their layout: for each row, or for all.

    Without it, the one rank is the last of the `width` places that a split keeps.
    """

    def __init__(
        self, device: Device, layout: Layout, ranks: Layout | None, *, width: int = 0, reverses: bool = False
    ) -> None:
        length, wide, capabilities = layout.shape[-1], any_is_wide(layout), device._capabilities
        self._rows, self._count = layout.size // length, ranks.shape[-1] if ranks else 1
        self._group, lanes = capabilities.largest_team, capabilities.choose(cpu=_CPU_LANES, gpu=_GPU_LANES)
        shares = 1 if length <= _LONE_ROW else ceil_div(_CHUNKS_PER_COMPUTE_UNIT * device.compute_units, self._rows)
        chunk_length = round_up(max(ceil_div(length, shares), _SHORTEST_CHUNK), self._group * lanes)
        chunk_length = min(chunk_length, _LONGEST_CHUNK, length)
        self._chunks = ceil_div(length, chunk_length)
        self._groups, self._layout, self._wide = self._rows * self._chunks, layout, wide
        self._places = layout.dtype.itemsize  # a digit is a byte
        self._room = chunk_length // _SHARE_SET_ASIDE if self._places > 2 else 0
        stride = self._count if ranks and ranks.size > self._count else 0
        self._fields = [length, chunk_length, self._chunks, *division(self._chunks, wide), self._count, stride]
        self._fields += [reverses, width or length, self._room]
        self._program = program(
            device,
            "sort/select",
            keys=Keys.of(layout.dtype),
            wide=wide,
            lanes=lanes,
            most_ranks=MOST_RANKS,
            group_size=self._group,
        )

    def values(self, x: ArrayArgument, ranks: ArrayArgument, found: Any) -> Iterator[Launch]:
        """Writes the value at each rank to the buffer `found`."""
        return self._search(x, ranks, found, None)

    def split(self, x: ArrayArgument, ranks: ArrayArgument, moved: Any, positions: Any) -> Iterator[Launch]:
        """Writes the rows, split around those values, and where each element was. Either buffer may be None."""
        pivots = Scratch(self._rows * self._count * self._layout.dtype.itemsize)
        ends = Scratch(self._groups * (2 * self._count + 1) * 4)
        yield from self._search(x, ranks, pivots, ends)
        yield self._launch("select_split", *x, pivots, ends, moved, positions)

    def _search(self, x: ArrayArgument, ranks: ArrayArgument, found: Any, ends: Any) -> Iterator[Launch]:
        aside = Scratch(self._groups * self._room * self._layout.dtype.itemsize) if self._room else None
        if self._chunks == 1:
            yield self._launch("select_digits", *x, *ranks, aside, None, None, found, ends, steps=(0, self._places))
            return
        tables = self._rows * self._places * self._count
        totals = Scratch(tables * _DIGITS * index_dtype(self._wide).itemsize)
        states = Scratch(self._groups * (3 * self._count + 1) * 8)
        yield self._launch("select_clear", totals)._replace(items=tables * self._group, work=0)
        for step in range(self._places + 1):
            yield self._launch("select_digits", *x, *ranks, aside, totals, states, found, ends, steps=(step, step))

    def _launch(self, name: str, *arguments: Any, steps: tuple[int, int] = (0, 0)) -> Launch:
        work = (steps[1] - steps[0] + 1) * (self._layout.nbytes + self._layout.size * self._count) * WORK_OF_A_BYTE
        struct = pack([*self._fields, *steps], self._wide)
        return Launch(self._program.kernel(name), self._groups * self._group, self._group, (*arguments, struct), work)
