"""Which kernel of `kernels/sparse/spmm.mako` suits a pattern and a dense operand."""

from __future__ import annotations

from typing import NamedTuple

from clarrays._codegen.walk import ceil_div, group_size, log2, next_power_of_two
from clarrays._core.dtypes import DType, is_real_float
from clarrays._core.layout import Layout
from clarrays._primitives.sparse.pattern import Pattern
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device

_STAGED_BYTES = 8192
_CPU_GROUP_SIZE = 16
_ENTRIES_PER_ITEM = 2
_ITEMS_PER_COMPUTE_UNIT = 2048
_SHORT_OPERAND = 2048  # with at most this many rows in x, a wider tile of it fits in the cache
# Staging pays for blocks of this many values, and for rows this long and this full. Fewer staged rows run at once,
# so sparser ones would share too little of the dense operand in the cache.
_STAGED_BLOCK, _STAGED_ROW, _STAGED_DENSITY = 64, 128, 0.15


class Outline(NamedTuple):
    """All that the launches of a product depend on in a pattern, other than its arrays."""

    shape: tuple[int, int]
    block: tuple[int, int]
    blocks: int
    is_wide: bool
    mean_length: float
    tasks: int
    # The rest are 0 unless some rows are cut into segments.
    segments: int = 0
    long_rows: int = 0
    long_tasks: int = 0
    segment_length: int = 0

    @staticmethod
    def of(pattern: Pattern) -> Outline:
        sizes = pattern.shape, pattern.block, pattern.blocks, pattern.is_wide, pattern.mean_length
        if not (tasks := pattern.tasks):
            return Outline(*sizes, pattern.rows)
        counts = tasks.starts.size, tasks.segments, tasks.long_rows.size, tasks.long_tasks
        return Outline(*sizes, *counts, pattern.segment_length)


class Form(NamedTuple):
    name: str  # "vector", "rows", "blocks" or "padded"
    group_size: int
    item_rows: int = 1
    vectors: int = 1
    staged: int = 0  # blocks in local memory at a time


class Choice(NamedTuple):
    form: Form
    width: int
    team: int


def _vector_width(device: Device, x: Layout, is_aligned: bool) -> int:
    if not is_real_float(x.dtype) or x.strides[1] != 1:
        return 1
    if device._capabilities.is_serial:  # any alignment will do, and the last vector may overlap the one before
        return min(64 // x.dtype.itemsize, 1 << log2(x.shape[1]))
    width = 16 // x.dtype.itemsize
    return width if is_aligned and x.shape[1] % width == x.strides[0] % width == 0 else 1


def _largest_divisor(number: int, most: int) -> int:
    return max(divisor for divisor in range(1, most + 1) if number % divisor == 0)


def _staged_blocks(pattern: Outline, dtype: DType) -> int:
    return min(_STAGED_BYTES // (pattern.block[0] * pattern.block[1] * dtype.itemsize), 128)


def choose(device: Device, pattern: Outline, x: Layout, is_aligned: bool, padded: bool, may_stage: bool) -> Choice:
    """The kernel form for a product. `padded` forces staging in local memory, if `may_stage` and a block fits there."""
    (rows, columns), dtype = pattern.block, x.dtype
    staged = _staged_blocks(pattern, dtype) if may_stage else 0
    if device._capabilities.family:  # a group may be one wave, and many must share a core's local memory
        staged = ceil_div(staged, 4)
    if x.shape[1] == 1 and not (padded and staged):
        entries = min(pattern.mean_length, pattern.segment_length or pattern.mean_length) * columns
        length = ceil_div(int(entries), _ENTRIES_PER_ITEM)
        enough = next_power_of_two(_ITEMS_PER_COMPUTE_UNIT * device.compute_units // (2 * pattern.shape[0]))
        team = min(next_power_of_two(length), max(enough, 32), device._capabilities.largest_team)
        return Choice(Form("vector", group_size(device)), 1, team)

    width, is_csr = _vector_width(device, x, is_aligned), pattern.block == (1, 1)
    row_vectors, name = ceil_div(x.shape[1], width), "rows" if is_csr else "blocks"
    if device._capabilities.is_serial:
        item_rows = _largest_divisor(rows, 4)
        vectors = min(next_power_of_two(row_vectors), 4)
        if padded and staged and rows // item_rows <= _CPU_GROUP_SIZE:
            return Choice(Form("padded", rows // item_rows, item_rows, vectors, staged), width, 1)
        return Choice(Form(name, _CPU_GROUP_SIZE, item_rows, vectors), width, 1)

    item_rows = _largest_divisor(rows, 8)
    team, parts = min(next_power_of_two(row_vectors), 32 if is_csr else 64), rows // item_rows
    is_full = pattern.mean_length >= max(_STAGED_ROW, _STAGED_DENSITY * pattern.shape[1])
    pays = team >= 32 and (is_full if is_csr else rows * columns >= _STAGED_BLOCK)
    if (padded or pays) and staged and parts * 32 <= GROUP_SIZE:
        team = max(team, 32) if parts * team <= GROUP_SIZE else 32
        return Choice(Form("padded", team * parts, item_rows, 1, staged), width, team)
    has_room = device._capabilities.family != "arc-b"  # in its registers, for two vectors
    if is_csr and width > 1 and row_vectors >= 16 and has_room:  # a narrow tile of x stays in the cache for longer
        team = 16 if x.shape[0] <= _SHORT_OPERAND and row_vectors >= 32 else 8
        return Choice(Form(name, GROUP_SIZE, vectors=2), width, team)
    return Choice(Form(name, GROUP_SIZE, item_rows), width, min(team, 32))
