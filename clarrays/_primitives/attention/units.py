"""Attention on matrix units: its tiles, and its gradients' launches. See `kernels/attention/on_units.mako`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from clarrays._codegen.c_types import CType
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div, pack, round_up
from clarrays._primitives.attention.source import Problem, Source
from clarrays._primitives.matmul.matrix_units import Units, matrix_units
from clarrays._primitives.matmul.operand import Operand
from clarrays._primitives.matmul.source import Factor, Product
from clarrays._runtime.capabilities import GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.launches import Launch
from clarrays._runtime.pacing import MOST_WORK_OF_A_GROUP
from clarrays._runtime.programs import program

_NARROW, _WIDEST, _LOCAL_BYTES, _CHUNK = 64, 128, 32 * 1024, 8
_BYTES_OF_A_ROW = 24  # of local memory, for its statistics
# For what `UnitTiles.registers` counts. With more, the compilers need more than the 256 that there are.
_USUAL_REGISTERS, _MOST_REGISTERS = 176, {"rdna3": 164}
_FEW_QUERIES, _SHORT, _COMPUTE_UNITS_PER_GROUP = 4, 1024, 8
_LEAST_SPEED = 8  # of any matrix units, relative to the slow card that `pacing.py` counts by


class Roles(NamedTuple):
    """The inputs of a kernel. Each that is `held` is multiplied with one that is `compared`."""

    held: str
    compared: str
    summed: str


# By the result: attention's own, or the gradient for an input.
_ROLES = {
    "out": Roles("q", "k", "v"),
    "q": Roles("qg", "kv", "k"),
    "k": Roles("kv", "qg", "q"),
    "v": Roles("k", "q", "g"),
}


class UnitTiles(NamedTuple):
    units: Units
    type: CType
    result: str
    aligned: str  # the inputs that can be read in vectors
    held: int
    step: int
    columns: int  # of the result, at a time

    @property
    def queries(self) -> int:
        """Of a group, in the forward pass."""
        return self.held

    @property
    def group_size(self) -> int:
        return self.held // self.units.rows * self.units.lanes

    @property
    def roles(self) -> Roles:
        return _ROLES[self.result]

    def factor(self, name: str) -> Factor:
        return Factor(self.type, (), runs_along_k=True, width=_CHUNK if name in self.aligned else 1)

    def work_of_a_score(self, source: Source) -> int:
        _, compared, summed = self.roles
        return 2 * ceil_div(_width(source, summed), self.columns) * (_width(source, compared) + self.columns)

    def local_bytes(self, source: Source) -> int:
        slabs = [(self.step, _width(source, self.roles.compared)), (self.columns, self.step), (self.held, self.step)]
        return sum(2 * (rows // 8 * 9 + 2) * depth for rows, depth in slabs) + self.held * _BYTES_OF_A_ROW

    def registers(self, source: Source) -> int:
        """Of a work-item, for its fragments, its totals and scores, and what it fetches."""
        (held, compared, summed), units = self.roles, self.units
        floats = (self.columns + (len(held) + bool(source.mask)) * self.step) * units.rows // units.lanes
        fetched = sum(
            ceil_div(width * self.step, _CHUNK * self.group_size) * (4 if name in self.aligned else 16)
            for name, width in [*((name, _width(source, name)) for name in compared), (summed, self.columns)]
        )
        return _width(source, held) // 16 * units.words + floats + fetched


def _width(source: Source, names: str) -> int:
    return sum(source.qk_padded if name in "qk" else source.v_padded for name in names)


def fitting_tiles(units: Units, source: Source, result: str, aligned: str) -> UnitTiles | None:
    """Those with the most columns, and then the longest step, that fit local memory and the registers."""
    assert source.q
    if source.larger_width > _WIDEST:
        return None
    width, registers = _width(source, _ROLES[result].summed), _MOST_REGISTERS.get(units.name, _USUAL_REGISTERS)
    # Wide heads take a whole group, each of whose work-items then has less to fetch.
    held = min(GROUP_SIZE // units.lanes * units.rows, GROUP_SIZE if source.larger_width > _NARROW else GROUP_SIZE // 2)
    for columns, step in itertools.product((width, round_up(width // 2, 16)), (64, 32, 16)):
        tiles = UnitTiles(units, source.q.stored, result, aligned, held, step, columns)
        if tiles.local_bytes(source) <= _LOCAL_BYTES and tiles.registers(source) <= registers:
            return tiles
    return None


def unit_tiles(device: Device, problem: Problem, result: str = "out") -> list[UnitTiles]:
    """The one choice for the matrix units, or none where they cannot serve."""
    arrays = {name: x for name, x in problem.arrays.items() if name != "mask"}
    may_serve = problem.queries > _FEW_QUERIES and all(x.layout.dtype == problem.dtype for x in arrays.values())
    if not may_serve or not (units := matrix_units(device, problem.dtype, "attention")):
        return []
    tiles = fitting_tiles(units, problem.source, result, "".join(name for name, x in arrays.items() if _is_aligned(x)))
    return [tiles] if tiles else []


def _is_aligned(x: Operand) -> bool:
    *strides, last = x.layout.strides_within(x.layout.shape)
    return last == 1 and not any(number % _CHUNK for number in (x.alignment, x.layout.shape[-1], *strides))


def unit_gradients(
    device: Device, problem: Problem, stats: Operand, delta: Operand, gradients: Sequence[Operand]
) -> Iterator[Callable[[], list[Launch]]]:
    """As an optional form for `backward_launches`, where the matrix units can serve."""
    chosen = [tiles for name in "qkv" for tiles in unit_tiles(device, problem, name)]
    if len(chosen) < len(gradients):
        return
    # A group goes through all of the other side, which must neither leave the device idle nor hold it for long.
    shorter, longer = sorted((problem.queries, problem.keys))
    groups = math.prod(problem.stack) * ceil_div(shorter, chosen[0].held)
    fills_device = longer <= _SHORT or groups * _COMPUTE_UNITS_PER_GROUP >= device.compute_units
    work = longer * max(tiles.held * tiles.work_of_a_score(problem.source) for tiles in chosen)
    if fills_device and work <= _LEAST_SPEED * MOST_WORK_OF_A_GROUP:
        launch = partial(_gradient_launch, device, problem, stats, delta)
        yield lambda: list(map(launch, chosen, gradients))


def _gradient_launch(
    device: Device, problem: Problem, stats: Operand, delta: Operand, tiles: UnitTiles, out: Operand
) -> Launch:
    source, stack, group = problem.source, problem.stack, tiles.group_size
    stats_strides, delta_strides = (x.layout.strides_within(stack + x.layout.shape[-2:]) for x in (stats, delta))
    axes = [(size, (*own, 0)) for size, own in problem.stack_axes(stats_strides, delta_strides, out.layout.strides)]
    axes.append((ceil_div(out.layout.shape[-2], tiles.held), (*(0,) * (len(problem.arrays) + 3), tiles.held)))
    pieces = Axes.of(axes).merged()
    wide = problem.is_wide or pieces.is_wide or any_is_wide(stats.layout, delta.layout, out.layout)

    assert source.v
    product = Product(source.v, None, CType(problem.total), problem.total, pieces.rank)
    built = program(device, "attention/units_backward", source=source, product=product, tiles=tiles, wide=wide)
    strides = pack([*problem.strides("g")[-2:], *stats_strides[-2:], delta_strides[-2]], wide)
    values = problem.packed_scale, pieces.walk(wide).struct, problem.struct(wide), strides
    work = math.prod(stack) * problem.queries * problem.keys * tiles.work_of_a_score(source)
    launch = Launch(built.kernel("attention_units_backward"), pieces.size * group, group, values, work)
    return launch.tried_out().on(*problem.arguments, *stats.argument, *delta.argument, *out.argument)
