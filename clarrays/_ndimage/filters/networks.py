"""Selection networks: fixed lists of exchanges that bring the value of one rank to its place."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple


class Network(NamedTuple):
    size: int
    exchanges: tuple[tuple[int, int], ...]  # each leaves the smaller value in its first place
    wanted: int  # the place of the result


@lru_cache(maxsize=64)
def selection_network(size: int, rank: int) -> Network:
    """Batcher's merge exchange, without the exchanges that cannot affect `rank`."""
    needed, kept = {rank}, []
    for pair in reversed(list(_merge_exchange(size))):
        if needed.intersection(pair):
            needed.update(pair)
            kept.append(pair)
    return Network(size, tuple(reversed(kept)), rank)


def _merge_exchange(size: int) -> Iterator[tuple[int, int]]:
    top = bit = 1 << (size - 1).bit_length() >> 1
    while bit:
        distance, side, half = bit, 0, top
        while distance:
            yield from ((i, i + distance) for i in range(size - distance) if i & bit == side)
            distance, side, half = half - bit, bit, half // 2
        bit //= 2
