"""The kernels of a `Filter`: the walk over each tap, and one for long boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from clarrays._codegen import walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.fused import Around
from clarrays._codegen.work import traffic
from clarrays._core.layout import Layout
from clarrays._ndimage.filters.networks import selection_network
from clarrays._ndimage.float64 import is_emulated, stored_as, work_of_an_operation
from clarrays._runtime.device import Device
from clarrays._runtime.kernel import Kernel
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.programs import program

if TYPE_CHECKING:
    from clarrays._ndimage.filters.op import Filter

_LARGEST_NETWORK = 64  # taps. More would not fit a GPU's registers, and take seconds to compile
_CPU_LANES, _CPU_LANES_OF_A_NETWORK, _GPU_LANES = 1024, 256, 4
_OPERATIONS_FOR_A_TAP = 8
# Blocks pay from this many taps on. Along the last axis they neither fill a CPU's vectors nor read a GPU's memory well.
_SHORTEST_BLOCK, _SHORTEST_BLOCK_OF_A_NARROW_LINE, _NARROW = 16, 32, 16


def filter_launch(
    op: Filter, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around
) -> Launch:
    x, shifts = layouts[:2]
    if op.box_start is not None and not is_emulated(op.term, device):
        is_narrow = math.prod(x.shape[len(x.shape) - op.inner_axes :]) < _NARROW
        shortest = _SHORTEST_BLOCK_OF_A_NARROW_LINE * max(4 // op.term.itemsize, 1) if is_narrow else _SHORTEST_BLOCK
        if shifts.shape[0] >= shortest:
            return _by_blocks(op, device, x, op.box_start, shifts.shape[0], operands, around)
    return _by_taps(op, device, layouts, operands, around)


def _by_taps(
    op: Filter, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around
) -> Launch:
    x, shifts, *weights, _ = layouts
    taps, capabilities = shifts.shape[0], device._capabilities
    has_network = op.combines == "rank" and taps <= _LARGEST_NETWORK
    if capabilities.is_serial:
        lanes, group = _CPU_LANES_OF_A_NETWORK if has_network else _CPU_LANES, 1
    else:
        lanes, group = 1 if op.combines == "rank" else _GPU_LANES, walk.group_size(device)

    end = len(x.shape) - op.inner_axes
    sizes, inner = x.shape[end - len(op.margins) : end], math.prod(x.shape[end:])
    strides = [math.prod(sizes[axis + 1 :]) * inner for axis in range(len(sizes))]
    set_size = x.size // (math.prod(weights[0].shape[:-1]) if weights else 1)
    together = capabilities.choose(cpu=sizes[-1] * inner, gpu=set_size)
    pieces_together = walk.ceil_div(together, lanes * group)
    pieces = x.size // together * pieces_together
    reach = sum(sum(margin) * stride for margin, stride in zip(op.margins, strides, strict=True))
    wide = max(x.size + reach, 2 * max(sizes), *(each.size for each in layouts)) >= walk.NARROW_LIMIT

    fields = [pieces, set_size, taps, op.boundary.number, taps - 2 * op.pairs, op.skips_zeros, op.rank]
    fields += _divisors([pieces_together, inner, *sizes], wide)
    fields += *strides, *(before for before, _ in op.margins), *(after for _, after in op.margins)
    own: dict[str, Any] = {"rank": len(sizes), "lanes": lanes, "wide": wide, "group_size": group}
    if is_emulated(op.term, device):
        own |= {"weight": CType(weights[0].dtype), "resumes": len(weights) == 2, "is_partial": op.dtype == op.term}
        kernel = _kernel("emulated_sum", "emulated_sum", op, device, x, around, **own)
    else:
        own |= {"has_weights": bool(weights), "network": selection_network(taps, op.rank) if has_network else None}
        kernel = _kernel("filter", f"filter_{op.combines}", op, device, x, around, **own)
    rounds = 1 if op.combines != "rank" else 4 if has_network else 8 * op.term.itemsize
    arguments = *flattened(operands), *_after_the_result(op, device, around), walk.pack(fields, wide)
    return Launch(kernel, pieces * group, group, arguments, x.size * taps * rounds * _work_of_a_tap(op, device, x))


def _by_blocks(
    op: Filter, device: Device, x: Layout, start: int, taps: int, operands: Sequence[ArrayArgument], around: Around
) -> Launch:
    axis = len(x.shape) - op.inner_axes - 1
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    lanes = walk.CPU_LANES if device._capabilities.is_serial and inner >= _NARROW else 1
    across, blocks, lines = walk.ceil_div(inner, lanes), walk.ceil_div(length, taps), x.size // length
    pieces, wide = lines // inner * blocks * across, max(x.size, 2 * (length + taps) + abs(start)) >= walk.NARROW_LIMIT
    items, group = walk.launch_shape(device, pieces, lanes)
    fields = [pieces, length, inner, taps, -start, op.boundary.number, *_divisors([across, blocks], wide)]
    kernel = _kernel("box", f"box_{op.combines}", op, device, x, around, lanes=lanes, wide=wide, group_size=group)
    ends = Scratch(x.size * op.term.itemsize)
    arguments = *operands[0], *operands[-1], *_after_the_result(op, device, around), ends, walk.pack(fields, wide)
    return Launch(kernel, items, group, arguments, 4 * lines * blocks * taps * _work_of_a_tap(op, device, x))


def _kernel(template: str, name: str, op: Filter, device: Device, x: Layout, around: Around, **own: Any) -> Kernel:
    term, out = (CType(stored_as(dtype, device)) for dtype in (op.term, op.dtype))
    own |= {"source": CType(x.dtype), "term": term, "out": out}
    return program(device, f"ndimage/{template}", combines=op.combines, fused=around.code, **own).kernel(name)


def _after_the_result(op: Filter, device: Device, around: Around) -> list[Any]:
    cval, divisor = CType(op.term).pack(op.boundary.cval), CType(stored_as(op.term, device)).pack(op.divisor)
    return [*around.inputs, *around.outs, cval, divisor]


def _divisors(sizes: Sequence[int], wide: bool) -> list[int]:
    return [field for size in sizes for field in (size, *walk.division(size, wide))]


def _work_of_a_tap(op: Filter, device: Device, x: Layout) -> int:
    return _OPERATIONS_FOR_A_TAP + 2 * work_of_an_operation(op.term, device) + traffic(x.dtype)
