"""The zeros that eager code drops from a result, but a transform has to keep. They must never show."""

from __future__ import annotations

from enum import IntEnum

from clarrays._core.array import CLArray
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite, isnan


class Kept(IntEnum):
    """Which of a sparse array's blocks of zeros are there only because a transform kept them."""

    NONE = 0
    ALL = 1
    SOME = 2  # a later step may have made zeros that eager code stores too, and the two kinds look the same


def harmless(factors: CLArray, blocks: CLArray, *, divides: bool = False) -> CLArray:
    """`factors`, with ones for those that would turn a block of zeros into NaN, as an empty row's sum does."""
    spoils = (factors == 0) | isnan(factors) if divides else ~isfinite(factors)
    return where(~blocks.any((-2, -1), keepdims=True) & spoils, True, factors)


def refusal(name: str, *, are_values_known: bool) -> str:
    if are_values_known:
        return (
            f"{name}: this sparse array has zeros that a transform kept, which cannot be told from those that later "
            "steps made; call eliminate_zeros() to drop them all"
        )
    return (
        f"{name}: under jit, vmap and loops this sparse array keeps its zeros, which eager code may drop; use its "
        "own arithmetic, count_nonzero() or toarray(), or return it and look at it outside"
    )
