"""Which kernel suits a matrix product's shape, and its launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from clarrays._codegen.atomics import atomic_methods
from clarrays._codegen.c_types import CType
from clarrays._codegen.shuffles import program_with_shuffles
from clarrays._codegen.walk import ceil_div, division, group_size, log2, next_power_of_two, pack, round_up
from clarrays._core.dtypes import computed_as
from clarrays._primitives.matmul.matrix_units import (
    SHORTEST_FOR_WARPS,
    SPEED_BY_WARP_ROLE,
    UnitTiling,
    WarpTiling,
    warp_tiling_sets,
)
from clarrays._primitives.matmul.problem import Problem, Side
from clarrays._primitives.matmul.source import Factor, Product
from clarrays._primitives.matmul.tilings import (
    SPEED_BY_ROLE,
    Tiling,
    cpu_width,
    few_column_tilings,
    tiling_sets,
)
from clarrays._runtime.capabilities import CPU_VECTOR_WIDTH, GROUP_SIZE
from clarrays._runtime.device import Device
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launches import Launch
from clarrays._runtime.programs import program

AnyTiling: TypeAlias = Tiling | UnitTiling | WarpTiling

_DOT_LANES = 16
_DOT_ITEMS_PER_COMPUTE_UNIT = 2048
_SIDE_BY_SIDE = 16  # the fewest outputs in a group, where a matrix is read across its rows
_LARGE_GROUP = 1024
_TINY = 8  # matrices no larger than this leave most of any tile idle
# A k is long if it is this long, and this many times a side of the result: parts are then small beside the operands.
_LONG_K, _LONG_K_RATIO, _LONG_CPU_K = 2048, 8, 2**16
_SHORTEST_PART, _GROUPS_PER_COMPUTE_UNIT = 256, 2
_REGISTERS, _SPARE_REGISTERS = 2**16, 96  # of a compute unit, and those of a work-item beside its totals


def choose_tilings(device: Device, problem: Problem, may_split: bool) -> Iterator[AnyTiling]:
    """The tiling that should finish first, then ever plainer ones. None where each result is best computed alone."""
    m, n = problem.a.rows, problem.b.rows
    if device._capabilities.is_serial:
        is_read_along_rows = (problem.a if n == 1 else problem.b).runs_along_k
        if min(m, n) > 1 or not is_read_along_rows or problem.windows:
            yield from (by_role["large"] for by_role in tiling_sets(device, problem.dtype))
    elif (min(m, n) > 1 and max(m, n) > _TINY) or problem.windows:
        if problem.windows:
            yield from (tiling for tiling in few_column_tilings(device, problem.dtype) if n <= tiling.tile_n)
        if _suits_matrix_units(problem):
            sets = warp_tiling_sets(device, problem.dtype, through_window=bool(problem.windows))
            yield from (_fastest(device, problem, may_split, by_role) for by_role in sets)
        yield from (_fastest(device, problem, may_split, by_role) for by_role in tiling_sets(device, problem.dtype))


def _suits_matrix_units(problem: Problem) -> bool:
    """Their kernels copy a factor's bits, so it can be neither computed nor cast."""
    are_stored = not (problem.fused and any(problem.fused.prologues))
    shortest = SHORTEST_FOR_WARPS // 2 if problem.windows else SHORTEST_FOR_WARPS
    is_large = min(problem.a.rows, problem.b.rows) > shortest
    return are_stored and is_large and problem.a.dtype == problem.b.dtype == problem.dtype


def _fastest(device: Device, problem: Problem, may_split: bool, by_role: Mapping[str, AnyTiling]) -> AnyTiling:
    def time(role: str, tiling: AnyTiling) -> float:
        """For the busiest compute unit. Too few work-items on one cannot hide their waits."""
        tiles, speeds = _tiles(problem, tiling), SPEED_BY_ROLE if isinstance(tiling, Tiling) else SPEED_BY_WARP_ROLE
        if may_split and problem.windows:  # its results often fill much of the device, so the last round counts
            depth, at_once = k_per_part(device, problem, tiling), _groups_at_once(problem, tiling)
            groups = round_up(ceil_div(tiles * ceil_div(problem.k, depth), device.compute_units), at_once)
            return groups * tiling.tile_m * tiling.tile_n * (depth + tiling.idle_depth) / speeds[role]
        rounds = tiles / device.compute_units if may_split else ceil_div(tiles, device.compute_units)
        if tiling.item_m * tiling.item_n >= 128 and isinstance(tiling, Tiling) and rounds > 1 and not may_split:
            rounds = round_up(int(rounds), 2)  # only two such groups fit at once, and a lone one takes as long
        occupancy = 1.0 if may_split else min(rounds * tiling.group_size / 256, 1.0)
        depth = round_up(problem.k, tiling.tile_k) + tiling.idle_depth
        return rounds * tiling.tile_m * tiling.tile_n * depth / (speeds[role] * occupancy)

    options = [(role, tiling) for role, tiling in by_role.items()]
    options += [
        (role, tiling.mirrored()) for role, tiling in options if role == "narrow" and isinstance(tiling, Tiling)
    ]
    return min(options, key=lambda option: time(*option))[1]


def _tiles(problem: Problem, tiling: AnyTiling) -> int:
    return problem.batch.size * ceil_div(problem.a.rows, tiling.tile_m) * ceil_div(problem.b.rows, tiling.tile_n)


def _groups_at_once(problem: Problem, tiling: AnyTiling) -> int:
    """On a compute unit. Reading through a window waits longer, so it takes as many as the registers hold."""
    if not problem.windows:
        return _GROUPS_PER_COMPUTE_UNIT
    totals = tiling.item_m * tiling.item_n // (tiling.units.lanes if isinstance(tiling, UnitTiling) else 1)
    registers = totals * max(problem.dtype.itemsize, 4) // 4 + _SPARE_REGISTERS
    return min(max(_REGISTERS // (registers * tiling.group_size), 1), 4)


def has_long_k(device: Device, problem: Problem) -> bool:
    side = min(problem.a.rows, problem.b.rows)
    return problem.k >= max(device._capabilities.choose(cpu=_LONG_CPU_K, gpu=_LONG_K), _LONG_K_RATIO * side)


def k_per_part(device: Device, problem: Problem, tiling: AnyTiling | None) -> int:
    """How to cut a long k so that the parts fill the device: all of it where the results already do."""
    if tiling:
        parts = _groups_at_once(problem, tiling) * device.compute_units // _tiles(problem, tiling)
        shortest = _SHORTEST_PART
    elif device._capabilities.is_serial:
        parts, shortest = 1024 * device.compute_units // problem.outputs, _LONG_CPU_K // 8
    else:
        team = _team(device, problem, _LARGE_GROUP).size
        parts = _DOT_ITEMS_PER_COMPUTE_UNIT * device.compute_units // (2 * problem.outputs * team)
        shortest = max(4 * team * _DOT_LANES, _SHORTEST_PART)
    return min(max(round_up(ceil_div(problem.k, parts or 1), 64), shortest), problem.k)


def vector_widths(device: Device, problem: Problem, tiling: AnyTiling | None) -> tuple[int, int]:
    """For each factor, the vectors that it can be read in if its first element is aligned for them."""
    if tiling is None or device._capabilities.is_serial:
        return 1, 1

    def width(which: int, side: Side, tile: int) -> int:
        total = computed_as(problem.dtype)
        wanted = tiling.width(total) if isinstance(tiling, Tiling) else 16 // problem.dtype.itemsize
        fast, extent, slow = side.k_stride, problem.k, side.row_stride
        if not side.runs_along_k:
            fast, extent, slow = slow, side.rows, fast
        is_whole = (
            side.window.holds_vectors(wanted) if side.window else fast == 1 and not (extent % wanted or slow % wanted)
        )
        is_aligned = not any(stride % wanted for stride in problem.batch.strides[which])
        is_enough = isinstance(tiling, UnitTiling) or tile * tiling.tile_k >= wanted * tiling.group_size
        return wanted if side.dtype == problem.dtype and is_whole and is_aligned and is_enough else 1

    return width(0, problem.a, tiling.tile_m), width(1, problem.b, tiling.tile_n)


def product_launch(device: Device, problem: Problem, choices: Iterable[AnyTiling], alignments: Sequence[int]) -> Launch:
    """By the first of these tilings that the driver accepts, else by dot products.

    Each factor's first element lies at a multiple of its alignment.
    """
    methods = atomic_forms(device, problem)

    def optional() -> Iterator[Callable[[], Launch]]:
        for tiling in choices:
            yield from (partial(tiled_launch, device, problem, tiling, alignments, method) for method in methods)

    if problem.windows:  # which only tiles can read
        *faster, plainest = optional()
        return first_working(faster, plainest)
    return first_working(optional(), partial(dots_launch, device, problem))


def atomic_forms(device: Device, problem: Problem) -> Sequence[str | None]:
    return atomic_methods(device, "add", computed_as(problem.dtype)) if problem.accumulates else [None]


def tiled_launch(
    device: Device, problem: Problem, tiling: AnyTiling, alignments: Sequence[int], atomic: str | None
) -> Launch:
    widths = (
        1 if alignment % width else width
        for alignment, width in zip(alignments, vector_widths(device, problem, tiling), strict=True)
    )
    a, b, wide, serial = problem.a, problem.b, problem.wide, device._capabilities.is_serial
    first, second = (
        Factor.of(side.dtype, problem.dtype, side.runs_along_k and not serial, width)
        for side, width in zip((a, b), widths, strict=True)
    )
    width = cpu_width(computed_as(problem.dtype)) if serial else 1
    product = _product(problem, first, second, problem.batch.rank, atomic)._replace(width=width)
    build = partial(program, device, product=product, tiling=tiling, wide=wide)
    if isinstance(tiling, WarpTiling):
        line_bytes = (max(side.row_stride, side.k_stride) * side.dtype.itemsize for side in (a, b))
        kernel = build("nvidia/matmul", fills_sectors=not any(n % 32 for n in line_bytes)).kernel("matmul_mma")
    else:
        name = "cpu" if serial else "units" if isinstance(tiling, UnitTiling) else "tiled"
        kernel = build(f"matmul/{name}").kernel(f"matmul_{name}")
    sizes = [a.rows, b.rows, problem.k, problem.k_per_part]
    sizes += [a.row_stride, a.k_stride, b.row_stride, b.k_stride, a.out_stride, b.out_stride]
    for tiles in (ceil_div(a.rows, tiling.tile_m), ceil_div(b.rows, tiling.tile_n)):
        sizes += [tiles, *division(tiles, wide)]
    group = 1 if serial else tiling.group_size
    structs = *(window.struct(wide) for window in problem.windows), problem.batch.walk(wide).struct, pack(sizes, wide)
    return Launch(kernel, _tiles(problem, tiling) * group, group, structs).tried_out(_zero_scalars(problem))


def _product(problem: Problem, a: Factor, b: Factor | None, batch_rank: int, atomic: str | None) -> Product:
    is_part = problem.k_per_part < problem.k  # which is not rounded to 16 bits before it is summed
    dtype = computed_as(problem.dtype) if is_part else problem.dtype
    if fused := problem.fused:
        arguments = fused.c_arguments_after(len(fused.totals))
        calls = [
            f"{procedure.c_name}({{}} - {name}_origin{arguments})" if procedure else ""
            for name, procedure in zip("ab", fused.prologues, strict=True)
        ]
        a, b = a._replace(computed=calls[0]), b and b._replace(computed=calls[1])
    product = Product(a, b, CType(problem.out_dtype), dtype, batch_rank, atomic=atomic, fused=fused)
    if window := problem.a.window:
        return product._replace(
            window_rank=window.rank, rows_are_taps=problem.a.rows_are_taps, has_out_window=bool(problem.out_window)
        )
    return product


def _zero_scalars(problem: Problem) -> list[bytes]:
    return problem.fused.inputs.zero_scalars if problem.fused else []


class _Team(NamedTuple):
    size: int
    adjacent: bool  # whether neighbouring work-items share a result, or have neighbouring ones
    group: int


def _team(device: Device, problem: Problem, largest_group: int) -> _Team:
    if device._capabilities.is_serial:
        return _Team(1, True, group_size(device))
    elements, group = problem.as_elements(), group_size(device)
    which, side = max(enumerate((problem.a, problem.b)), key=lambda pair: pair[1].rows)
    across = abs(elements.strides[which][-1])
    adjacent = not 0 < across < abs(side.k_stride)
    size = group
    if not adjacent:
        # The wider the stretch of a row that a group reads, the faster, so long as most compute units have a group.
        group = largest_group if device.max_group_size >= largest_group and device.kind == "gpu" else group
        stretch = next_power_of_two(elements.size // device.compute_units)
        side_by_side = min(max(stretch, _SIDE_BY_SIDE), _SIDE_BY_SIDE * group // GROUP_SIZE)
        size = group // min(next_power_of_two(elements.size), side_by_side)
    size = min(size, next_power_of_two(ceil_div(problem.k_per_part, _DOT_LANES // 2)))
    enough = _DOT_ITEMS_PER_COMPUTE_UNIT * device.compute_units
    while size > (32 if adjacent else 1) and elements.size * size // 2 >= enough:
        size //= 2
    return _Team(size, adjacent, group)


def dots_launch(device: Device, problem: Problem, *, only_sums: bool = False) -> Launch:
    groups = [_LARGE_GROUP, GROUP_SIZE] if _team(device, problem, _LARGE_GROUP).group > GROUP_SIZE else [GROUP_SIZE]
    *faster, plainest = (
        partial(_dots_in_groups, device, problem, group, atomic, only_sums)
        for group in groups
        for atomic in atomic_forms(device, problem)
    )
    return first_working(faster, plainest)


def _dots_in_groups(
    device: Device, problem: Problem, largest_group: int, atomic: str | None, only_sums: bool
) -> Launch:
    elements, team = problem.as_elements(), _team(device, problem, largest_group)
    total, group = computed_as(problem.dtype), team.group
    a = Factor.of(total, total) if only_sums else Factor.of(problem.a.dtype, problem.dtype)
    b = None if only_sums else Factor.of(problem.b.dtype, problem.dtype)
    kernel = program_with_shuffles(
        device,
        "matmul/dots",
        product=_product(problem, a, b, elements.rank, atomic),
        wide=problem.wide,
        lanes=device._capabilities.choose(cpu=4 * CPU_VECTOR_WIDTH, gpu=_DOT_LANES * 4 // max(total.itemsize, 4)),
        group_size=group,
    ).kernel("matmul_dots")
    shifts = (0, log2(team.size)) if team.adjacent else (log2(group // team.size), 0)
    sizes = [problem.k, problem.k_per_part, problem.a.k_stride, problem.b.k_stride, log2(team.size), *shifts]
    structs = elements.walk(problem.wide).struct, pack(sizes, problem.wide)
    return Launch(kernel, round_up(elements.size * team.size, group), group, structs).tried_out(_zero_scalars(problem))
