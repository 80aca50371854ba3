"""One launch of a transform, which reads each element once and writes it once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from clarrays._codegen import walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.fused import Fused
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div, next_power_of_two, pack
from clarrays._core.dtypes import DType, real_part
from clarrays._core.layout import Layout
from clarrays._core.views import storage_of
from clarrays._primitives.fft import tables as makers
from clarrays._primitives.fft.lengths import Stage, radices_of, stages_of
from clarrays._primitives.fft.tables import Tables
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch
from clarrays._runtime.programs import program

_LOCAL_BYTES = 32 * 1024
_LONGEST_ON_A_CPU = 2048  # two copies of its lines then fit in the second cache
_REGISTER_BYTES = 256  # of elements, for each work-item
_SMALL_GROUP = 128
_CDNA_BYTES_PER_ITEM = 128  # of local memory, beyond which it holds less than a quarter of its waves
_LINE_BYTES, _SECTOR_BYTES = 128, 32  # that lines side by side should fill, and the least that they must


class Ends(NamedTuple):
    """How a pass reads and writes. A real transform of even length is a complex one of half that length.

    It `reads` "complex" or "real" numbers; real "pairs"; the first "half" of such a transform's spectrum; that of a
    "hermitian" one of odd length; or "tangled" results of the complex transform, which it turns into the real one's.
    It `writes` "complex" numbers, their "real" parts, real "pairs", or the real transform's "untangled" results.
    """

    reads: str = "complex"
    writes: str = "complex"
    chirps_first: bool = False
    multiplies: str = ""  # its results by Bluestein's "spectrum" or "chirp"


class Teams(NamedTuple):
    team: int  # the work-items of a line
    lines: int  # of a group, or of a CPU's work-item
    pitch: int  # of the lines in local memory
    planes: int  # 2 if that holds the real and the imaginary parts at once
    reads_along: bool  # whether the elements of a line are closer in memory than the lines are
    writes_along: bool


class Side(NamedTuple):
    """The source or the target of a pass, with the transformed axis last."""

    argument: ArrayArgument
    layout: Layout
    length: int  # beyond which the source is zero, or the target has no elements
    sign: int = 1  # -1 conjugates
    scale: float = 1


class Pass(NamedTuple):
    """Transforms of `length`, whose elements lie `read_step` and `written_step` apart along the whole axis."""

    length: int
    ends: Ends
    read_step: int = 1
    written_step: int = 1
    # The further axes that number its lines. Each is a size, and the steps of the first element read, of the first
    # written, and of the exponent of the root of unity that the second result is multiplied by.
    parts: tuple[tuple[int, int, int, int], ...] = ()
    order: int = 0  # of those roots, if there are any
    convolves: bool = False  # it does all of Bluestein's method


class Whole(NamedTuple):
    """What all the passes of one transform share."""

    device: Device
    dtype: DType  # complex
    length: int  # of the complex transform
    padded: int
    tables: Tables


def longest_line(device: Device, dtype: DType, *, is_along: bool) -> int:
    if device._capabilities.is_serial:
        return _LONGEST_ON_A_CPU
    most = _most_elements(dtype)
    return most if is_along else min(most * dtype.itemsize // _SECTOR_BYTES, 1024)


def _most_elements(dtype: DType) -> int:
    """That a group can hold in registers, and exchange one part at a time with room for its gaps."""
    return min(GROUP_SIZE * _REGISTER_BYTES // dtype.itemsize, _LOCAL_BYTES // (dtype.itemsize // 2) * 7 // 8)


def _teams(whole: Whole, stages: Sequence[Stage], reads_along: bool, writes_along: bool) -> Teams:
    itemsize, length = whole.dtype.itemsize, stages[0].radix * stages[0].butterflies
    if whole.device._capabilities.is_serial:
        return Teams(1, 64 // itemsize, 0, 0, reads_along, writes_along)
    pitch = max(stage.padded_step(length) for stage in stages) | 1
    team = min(stage.butterflies for stage in stages)
    lines = max(_SMALL_GROUP // team, 1 if reads_along and writes_along else _LINE_BYTES // itemsize)
    if not (reads_along and writes_along):
        lines = next_power_of_two(lines + 1) // 2
    while lines > 1 and (lines * length * itemsize > _LOCAL_BYTES or lines * pitch * itemsize // 2 > _LOCAL_BYTES):
        lines //= 2
    team = ceil_div(team, ceil_div(team, GROUP_SIZE // lines))
    room = _CDNA_BYTES_PER_ITEM * team * lines if whole.device._capabilities.family == "cdna" else _LOCAL_BYTES
    return Teams(team, lines, pitch, 2 if lines * pitch * itemsize <= room else 1, reads_along, writes_along)


def _lines(step: Pass, source: Side, target: Side) -> tuple[Axes, bool, bool]:
    """The lines in the order that suits memory, and whether the source and the target each run along them."""
    (*reads, read), (*writes, write) = source.layout.strides, target.layout.strides
    columns = [(size, x, y, 0, 0, 0, x, y) for size, x, y in zip(target.layout.shape, reads, writes, strict=False)]
    columns += [(size, 0, 0, x, y, turn, x * read, y * write) for size, x, y, turn in step.parts]
    columns = [column for column in columns if column[0] > 1]
    reads_along = all(abs(column[-2]) >= abs(step.read_step * read) or not column[-2] for column in columns)
    writes_along = all(column[-1] >= step.written_step * write for column in columns)
    columns.sort(key=lambda column: -abs(column[-2 if writes_along else -1]))
    shape, *strides = (tuple(column[place] for column in columns) for place in range(6))
    return Axes(shape, tuple(strides)).merged(), reads_along and step.length > 1, writes_along and step.length > 1


def pass_launch(
    whole: Whole, step: Pass, source: Side, target: Side, fused: Fused | None, fused_arguments: Sequence[Any]
) -> Launch:
    device, ends, real = whole.device, step.ends, real_part(whole.dtype)
    is_serial, (lines, reads_along, writes_along) = device._capabilities.is_serial, _lines(step, source, target)
    # For complex128, Arc B has too few registers, and CDNA too little local memory for each work-item.
    family = device._capabilities.family
    is_cramped = whole.dtype.itemsize == 16 and (
        family == "cdna" or (family == "arc-b" and (writes_along or step.order > 0))
    )
    radices = radices_of(step.length, is_along=reads_along and not is_serial, is_cramped=is_cramped)
    stages = stages_of(radices, *[radices[::-1]] * step.convolves)
    shape = _teams(whole, stages, reads_along, writes_along)
    wanted: dict[str, tuple[Any, ...]] = {"twiddles": (makers.twiddles, stages)}
    if step.order:
        wanted["turns"] = makers.in_two_levels, step.order
    if ends.reads in ("half", "tangled") or ends.writes == "untangled":
        wanted["halves"] = makers.in_two_levels, 2 * whole.length
    if ends.chirps_first or ends.multiplies == "chirp":
        wanted["chirp"] = makers.chirp, whole.length
    if step.convolves or ends.multiplies == "spectrum":
        wanted["spectrum"] = makers.chirp_spectrum, whole.length, whole.padded
    buffers = [storage_of(whole.tables.array(device, whole.dtype, *each)).buffer for each in wanted.values()]
    wide = (
        any_is_wide(source.layout, target.layout)
        or 2 * whole.padded * max(map(abs, source.layout.strides)) >= walk.NARROW_LIMIT
    )
    name = "fused_fft" if fused else "fft"
    built = program(
        device,
        "fft/cpu" if is_serial else "fft/teams",
        name=name,
        real=CType(real),
        source_type=CType(source.layout.dtype),
        target_type=CType(target.layout.dtype),
        ends=ends,
        tables=tuple(wanted),
        fused=fused,
        stages=stages,
        shape=shape,
        rank=lines.rank,
        wide=wide,
    )
    sizes = [source.layout.strides[-1], target.layout.strides[-1], step.read_step, step.written_step]
    sizes += [source.length, target.length, whole.length, *map(makers.low_bits, (step.order, 2 * whole.length))]
    signs = np.array([source.sign, target.sign, target.scale], real).tobytes()
    group = 1 if is_serial else shape.team * shape.lines
    arguments = *source.argument, *target.argument, *fused_arguments, *buffers, lines.walk(wide).struct
    return Launch(
        built.kernel(name), ceil_div(lines.size, shape.lines) * group, group, (*arguments, pack(sizes, wide), signs)
    )
