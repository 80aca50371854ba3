"""How a length is cut into radices, and into passes over memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from clarrays._codegen.walk import ceil_div, next_power_of_two

LARGEST_PRIME = 31  # that is a radix of its own. A length with a larger factor takes Bluestein's method
_LARGEST_COMPOSITE = 16


class Stage(NamedTuple):
    """One radix of Stockham's method. Butterfly j reads the elements j + r * butterflies."""

    radix: int
    butterflies: int
    done: int  # the product of the radices before it
    table: int  # where its twiddles begin
    gap: int  # in local memory, a place is left out after each run of this many, against bank conflicts. Or 0

    def turns(self, team: int) -> int:
        return ceil_div(self.butterflies, team)

    def first_result(self, j: str) -> str:
        """C for the place of a butterfly's first result. The others follow in steps of `done`."""
        return f"((uint){j} / {self.done} * {self.done * self.radix} + (uint){j} % {self.done})"

    def padded(self, index: str) -> str:
        return f"({index} + (uint){index} / {self.gap})" if self.gap else index

    def padded_step(self, step: int) -> int:
        return step + step // self.gap if self.gap else step


def stages_of(*sequences: Sequence[int]) -> tuple[Stage, ...]:
    """For one transform by each sequence of radices, in turn."""
    stages, table = [], 0
    for radices in sequences:
        done, gap = 1, 0 if radices[0] % 2 else radices[0]
        for radix in radices:
            stages.append(Stage(radix, math.prod(radices) // radix, done, table, gap))
            table, done = table + (radix - 1) * done, done * radix
    return tuple(stages)


def prime_factors(n: int) -> list[int] | None:
    """None if one is above `LARGEST_PRIME`."""
    factors = []
    for prime in range(2, LARGEST_PRIME + 1):
        while n % prime == 0:
            factors.append(prime)
            n //= prime
    return factors if n == 1 else None


@lru_cache(maxsize=4096)
def split(n: int, largest: int) -> tuple[int, ...]:
    """As few factors as can be, and then as even, the largest first. Only a prime may be above `largest`."""
    primes = prime_factors(n)
    assert primes is not None
    if n <= largest or len(primes) == 1:
        return (n,)
    divisors = (factor for factor in range(2, max(largest, primes[-1]) + 1) if n % factor == 0)
    options = (
        tuple(sorted((factor, *split(n // factor, largest)), reverse=True))
        for factor in divisors
        if factor <= largest or factor in primes
    )
    return min(options, key=lambda factors: (len(factors), -factors[-1], factors[0]))


def radices_of(n: int, *, is_along: bool, is_cramped: bool = False) -> tuple[int, ...]:
    """Along a short line they are small, so that it has enough work-items to read whole sectors of memory."""
    largest = _LARGEST_COMPOSITE // 2 if is_cramped else _LARGEST_COMPOSITE
    return split(n, min(max(n // 4, 4), largest) if is_along else largest)


@lru_cache(maxsize=256)
def convolution_length(n: int) -> int:
    """The length that Bluestein's method pads to. A power of two is worth a little more padding."""
    least = 2 * n - 1
    odd_parts = (3**i * 5**j for i in range(4) for j in range(3))
    candidates = (odd * next_power_of_two(ceil_div(least, odd)) for odd in odd_parts)
    return min(candidates, key=lambda length: length * (1 if length & (length - 1) else 0.9))
