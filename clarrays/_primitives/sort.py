"""A stable radix sort of (key, payload) pairs of indices."""

from __future__ import annotations

from clarrays._core.array import CLArray, allocate
from clarrays._core.layout import contiguous
from clarrays._core.trace import active_trace, refuse_host_read
from clarrays._core.upward import ca
from clarrays._primitives import walk
from clarrays._primitives.walk import ceil_div, group_size, index_dtype, launch_shape
from clarrays._runtime.device import Device
from clarrays._runtime.memory import Buffer
from clarrays._runtime.programs import program


def sort_pairs(
    device: Device, keys: Buffer, payloads: Buffer, count: int, bits: int, wide: bool
) -> tuple[Buffer, Buffer]:
    """Sort by keys below `2**bits`. The buffers given are used as scratch."""
    chunk, digit_bits = (4096, 8) if device._serial else (32, 4)
    built = program(device, "radix_sort", wide=wide, chunk=chunk, digit_bits=digit_bits, group_size=group_size(device))
    dtype, chunks = index_dtype(wide), ceil_div(count, chunk)
    sizes = launch_shape(device, chunks)
    counts = allocate(device, contiguous(dtype, (chunks << digit_bits,)))
    pairs, spare = (
        (keys, payloads),
        tuple(device._queue.memory.allocate(count * dtype.itemsize) for _ in range(2)),
    )
    for shift in range(0, bits, digit_bits):
        built.kernel("radix_count").launch(*sizes, [pairs[0], counts._storage.buffer, count, shift])
        running = ca.cumsum(counts, dtype=dtype)
        built.kernel("radix_move").launch(*sizes, [*pairs, running._storage.buffer, *spare, count, shift])
        pairs, spare = (spare[0], spare[1]), pairs
    return pairs


def stable_order(keys: CLArray, limit: int) -> CLArray:
    """The permutation that sorts a vector of integers in [0, limit), keeping equal ones in order."""
    if active_trace():
        raise refuse_host_read()
    wide = max(limit, keys.size) >= walk.NARROW_LIMIT
    order = ca.arange(keys.size, dtype=index_dtype(wide), device=keys.device)
    if keys.size:
        scratch, bits = keys.astype(order.dtype)._storage.buffer, (limit - 1).bit_length()
        _, order._storage.buffer = sort_pairs(keys.device, scratch, order._storage.buffer, keys.size, bits, wide)
    return order
