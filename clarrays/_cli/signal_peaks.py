"""The case of `check` for the search along a signal, which must do without SciPy."""

from __future__ import annotations

from typing import Any

import numpy as np

import clarrays as ca


def _least_before_higher(side: np.ndarray) -> Any:
    return side[np.maximum.accumulate(side) <= side[0]].min()


def prominences(xp: Any, x: Any, i: Any) -> Any:
    line = x[:9].ravel()
    inner = line[1:-1]
    peaks = xp.flatnonzero((inner > line[:-2]) & (inner > line[2:])) + 1
    if xp is ca:
        return ca.signal.peak_prominences(line, peaks)[0].astype(x.dtype)
    return line[peaks] - [max(_least_before_higher(line[at:]), _least_before_higher(line[at::-1])) for at in peaks]
