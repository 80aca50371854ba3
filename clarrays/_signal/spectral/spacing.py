"""Which peaks stay when each in turn, from the highest down, removes those that are near it.

Rounds of that rule would take as many as there are peaks on a slope. But the peaks that stay form chains, in which each
follows from the one before, and a chain is listed in logarithmically many steps:

- Call a peak dominant if it is higher than all those near it on its right. The first dominant peak stays. After one
  that stays, so does the first dominant one that is out of its reach.
- In the gaps of that chain, every peak has a higher one near it on its right. So the highest in a gap is within twice
  the distance of the peak that closes the gap. It stays, and closes what is left of the gap.
"""

from __future__ import annotations

from clarrays._core.array import CLArray
from clarrays._numpy.creation.filled import empty_like, full, zeros
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import flatnonzero, where
from clarrays._numpy.ordering.sorting import argsort, searchsorted, sort
from clarrays._numpy.ufuncs.logic import maximum
from clarrays._primitives.map.filling import counting
from clarrays._signal.spectral.search import Line


def _chains(firsts: CLArray, successors: CLArray) -> CLArray:
    """The members of chains that never meet, in order. A last member's successor is the count of all."""
    end = successors.size
    members, jumps = firsts, concatenate([successors, full(1, end, device=firsts.device)])
    while True:
        further = jumps[members]
        if not (further := further[further < end]).size:
            return sort(members)
        members, jumps = concatenate([members, further]), jumps[jumps]


def spaced(peaks: CLArray, heights: CLArray, distance: int) -> CLArray:
    """The indices of the peaks that stay, for at least one peak. Of equal heights, the later counts as higher."""
    count, device = peaks.size, peaks.device
    indices, by_rank, ranks = counting(device, count), argsort(heights, kind="stable")[::-1], empty_like(peaks)
    ranks[by_rank] = indices
    line, none = Line(ranks), full(1, count, device=device)

    out_of_reach = searchsorted(peaks, peaks + distance)
    dominant = flatnonzero(line.least_before_above(none, indices, out_of_reach) == ranks)
    first = zeros(1, peaks.dtype, device=device)
    chain = dominant[_chains(first, searchsorted(dominant, out_of_reach[dominant]))]

    gap_starts = concatenate([first, out_of_reach[chain]])[searchsorted(chain, indices)]
    stops = searchsorted(peaks, peaks - distance, "right")
    starts = maximum(gap_starts, searchsorted(peaks, peaks - 2 * distance, "right"))
    best = line.least_before_above(none, starts, maximum(starts, stops))
    return _chains(chain, where(best < count, by_rank[best % count], count))
