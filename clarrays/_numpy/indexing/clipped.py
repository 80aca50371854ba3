"""Proves, from how a trace computed it, that an index has been clipped and so needs no check."""

from __future__ import annotations

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.traced_number import is_per_call
from clarrays._numpy.provenance import Provenance, provenance_of
from clarrays._numpy.ufuncs.logic import maximum, minimum
from clarrays._primitives.map.op import Map

_LIMITING = {maximum._scalar: max, minimum._scalar: min}


def is_clipped_to(index: CLArray, allowed: range) -> bool:
    """False where it is not known, which it never is outside a trace."""
    provenance = provenance_of(index)
    return provenance is not None and all(extreme in allowed for extreme in _extremes(provenance, steps=2))


def _extremes(x: Provenance, steps: int) -> tuple[int, int]:
    """Bounds on its values, from the last steps that made it."""
    made, limits = x.contents, np.iinfo(x.layout.dtype)
    if not (steps and _is_limiting(x)):
        return limits.min, limits.max
    assert isinstance(made.op, Map)
    lows, highs = zip(
        *(_extremes(y, steps - 1) if type(y) is Provenance else (int(y), int(y)) for y in made.inputs), strict=True
    )
    choose = _LIMITING[made.op.scalars[0]]
    return choose(lows), choose(highs)


def _is_limiting(x: Provenance) -> bool:
    """Whether all of `x` is the result of a `maximum` or `minimum`, with no cast that could change a value."""
    made = x.contents
    if not (isinstance(made.op, Map) and made.written) or made.op.masked or made.op.scalars[0] not in _LIMITING:
        return False
    layout, offset = made.written
    dtypes = {layout.dtype, *made.plan.loops[0], *(y.layout.dtype for y in made.inputs if type(y) is Provenance)}
    is_covered = offset <= x.offset + x.layout.lowest and x.offset + x.layout.highest < offset + layout.size
    limits, scalars = np.iinfo(x.layout.dtype), [y for y in made.inputs if type(y) is not Provenance]
    are_exact = not any(map(is_per_call, scalars)) and all(limits.min <= y <= limits.max for y in scalars)
    return dtypes == {x.layout.dtype} and layout.is_dense and is_covered and are_exact
