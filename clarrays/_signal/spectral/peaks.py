"""A signal's peaks, with their prominences and widths."""

from __future__ import annotations

import math
import warnings
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import FLOAT64, INT64, inferred, is_complex, is_exact
from clarrays._core.views import has_values
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.mathematics.elementwise import clip
from clarrays._numpy.ordering.searching import flatnonzero, where
from clarrays._numpy.ufuncs.logic import maximum, minimum
from clarrays._signal.spectral.search import Line
from clarrays._signal.spectral.spacing import spaced

_PROMINENCES = "prominences", "left_bases", "right_bases"
_WIDTHS = "widths", "width_heights", "left_ips", "right_ips"


def _signal(name: str, x: Any) -> CLArray:
    x = asarray(x)
    if x.ndim != 1:
        raise ValueError(f"{name}: x must be a 1-D array, not {x.ndim}-d")
    if is_complex(x.dtype):
        raise TypeError(f"{name}: x must be real, not {x.dtype}")
    return x


def _floats(x: CLArray) -> CLArray:
    return x.astype(inferred(FLOAT64, x.device), copy=False)


def _is_seen(flags: CLArray) -> bool:
    """Whether any is set. Inside `jit` or `vmap` that cannot be known."""
    return has_values(flags) and bool(flags.any())


def _positions(name: str, what: str, given: Any, x: CLArray) -> CLArray:
    positions = asarray(given, device=x.device)
    if positions.size and not is_exact(positions.dtype):
        raise TypeError(f"{name}: {what} must be integers, not {positions.dtype}")
    if positions.ndim != 1:
        raise ValueError(f"{name}: {what} must be a 1-D array, not {positions.ndim}-d")
    positions = positions.astype(INT64, copy=False)
    if _is_seen((positions < 0) | (positions >= x.size)):
        raise ValueError(f"{name}: one of the {what} is not a valid index for the {x.size} samples of x")
    return where(positions < 0, x.size, positions)  # where it was not seen, indexing refuses it


def _reach(name: str, wlen: float | None, x: CLArray) -> int:
    if wlen is not None and not wlen > 1:
        raise ValueError(f"{name}: wlen must be larger than 1, not {wlen}")
    return x.size if wlen is None else math.ceil(min(wlen, 2 * x.size)) // 2


def _prominences(line: Line, peaks: CLArray, reach: int) -> tuple[CLArray, CLArray, CLArray]:
    heights, stops = line.x[peaks], stack([peaks - (reach + 1), peaks + (reach + 1)])
    bases = line.first_not_above(line.least_before_above(heights, peaks, stops), peaks, stops)
    prominences = heights - maximum(*line.x[bases])
    if _is_seen(prominences == 0):
        warnings.warn("some peaks have a prominence of 0", RuntimeWarning, stacklevel=3)
    return prominences, bases[0], bases[1]


def _widths(
    line: Line, peaks: CLArray, rel_height: float, prominences: CLArray, *bases: CLArray
) -> tuple[CLArray, CLArray, CLArray, CLArray]:
    if rel_height < 0:
        raise ValueError(f"rel_height must be at least 0, not {rel_height}")
    x = line.x
    heights = x[peaks] - prominences * rel_height
    ends = line.first_not_above(heights, peaks, stack(bases))
    outer, inner = x[ends], x[clip(stack([ends[0] + 1, ends[1] - 1]), 0, max(x.size - 1, 0))]
    is_between = outer < heights
    left, right = where(is_between, (heights - outer) / where(is_between, inner - outer, 1), 0)
    # Whole samples are subtracted first, as float32 cannot hold the fractions of positions far along.
    widths = (ends[1] - ends[0]).astype(x.dtype) - left - right
    if _is_seen(widths == 0):
        warnings.warn("some peaks have a width of 0", RuntimeWarning, stacklevel=3)
    return widths, heights, ends[0].astype(x.dtype) + left, ends[1].astype(x.dtype) - right


def peak_prominences(x: Any, peaks: Any, wlen: float | None = None) -> tuple[CLArray, CLArray, CLArray]:
    """How far each peak stands above the higher of its two bases, and the positions of the left and right ones.

    A base is the lowest point before the signal rises above the peak, within a window of `wlen` samples around it.
    """
    name = "peak_prominences"
    x = _signal(name, x)
    return _prominences(Line(_floats(x)), _positions(name, "peaks", peaks, x), _reach(name, wlen, x))


def peak_widths(
    x: Any, peaks: Any, rel_height: float = 0.5, prominence_data: Any = None, wlen: float | None = None
) -> tuple[CLArray, CLArray, CLArray, CLArray]:
    """Each peak's width at `rel_height` of its prominence below its top, that height, and the two crossings of it.

    `prominence_data` is what `peak_prominences` returned, if it is at hand.
    """
    name = "peak_widths"
    x = _signal(name, x)
    line, peaks = Line(_floats(x)), _positions(name, "peaks", peaks, x)
    if prominence_data is None:
        return _widths(line, peaks, rel_height, *_prominences(line, peaks, _reach(name, wlen, x)))
    prominences = asarray(prominence_data[0], line.x.dtype, device=x.device)
    left, right = (_positions(name, "bases", bases, x) for bases in prominence_data[1:])
    if not peaks.shape == prominences.shape == left.shape == right.shape:
        raise ValueError(f"{name}: the arrays in prominence_data must have the same shape as peaks")
    if _is_seen((left > peaks) | (right < peaks)):
        raise ValueError(f"{name}: prominence data is invalid, as a peak does not lie between its bases")
    return _widths(line, peaks, rel_height, prominences, left, right)


def _plateaus(x: CLArray) -> tuple[CLArray, CLArray]:
    """The first and last samples of the runs of equal ones that have a lower sample on both sides."""
    before, after = x[:-1], x[1:]
    is_change = before != after
    changes = flatnonzero(is_change)
    tops = flatnonzero((before < after)[changes[:-1]] & (before > after)[changes[1:]])
    return changes[tops] + 1, changes[1:][tops]


class _Candidates:
    """The peaks that have met the conditions so far, and what has been measured of them."""

    def __init__(self, x: CLArray, peaks: CLArray) -> None:
        self._length, self.peaks = x.size, peaks
        self.properties: dict[str, CLArray] = {}

    def keep(self, indices: CLArray) -> None:
        self.peaks = self.peaks[indices]
        self.properties = {key: values[indices] for key, values in self.properties.items()}

    def require(self, name: str, interval: Any, *measures: CLArray) -> None:
        """Keep those whose one or two measures lie in the interval."""
        is_pair = isinstance(interval, tuple | list) or getattr(interval, "shape", ()) == (2,)
        least, most = interval if is_pair and len(interval) == 2 else (interval, None)
        if least is not None:
            holds = self._at_peaks(name, least) <= minimum(measures[0], measures[-1])
        if most is not None:
            is_under = maximum(measures[0], measures[-1]) <= self._at_peaks(name, most)
            holds = is_under if least is None else holds & is_under
        if least is not None or most is not None:
            self.keep(flatnonzero(holds))

    def _at_peaks(self, name: str, bound: Any) -> CLArray:
        bounds = asarray(bound, device=self.peaks.device)
        if bounds.ndim and bounds.shape != (self._length,):
            raise ValueError(f"find_peaks: an array of bounds on {name} must match x, but has the shape {bounds.shape}")
        return bounds[self.peaks] if bounds.ndim else bounds


def find_peaks(
    x: Any,
    height: Any = None,
    threshold: Any = None,
    distance: float | None = None,
    prominence: Any = None,
    width: Any = None,
    wlen: float | None = None,
    rel_height: float = 0.5,
    plateau_size: Any = None,
) -> tuple[CLArray, dict[str, CLArray]]:
    """The positions of the local maxima that meet the conditions, and a dict of what was measured for those.

    A condition is a least value or a pair of bounds, each a number, None or an array like `x`. They apply in the order
    `plateau_size`, `height`, `threshold`, `distance`, `prominence`, `width`. Of peaks that are closer than `distance`,
    the higher stays, or if they are equal the later. The result's shape depends on the data, so `jit` refuses it.
    """
    x = _signal("find_peaks", x)
    if distance is not None and not distance >= 1:
        raise ValueError(f"find_peaks: distance must be at least 1, not {distance}")
    left, right = _plateaus(x)
    found = _Candidates(x, (left + right) >> 1)
    if plateau_size is not None:
        found.properties.update(plateau_sizes=right - left + 1, left_edges=left, right_edges=right)
        found.require("plateau_size", plateau_size, found.properties["plateau_sizes"])
    if height is not None:
        found.properties["peak_heights"] = _floats(x[found.peaks])
        found.require("height", height, found.properties["peak_heights"])
    if threshold is not None:
        left, right = (_floats(x[found.peaks]) - _floats(x[found.peaks + side]) for side in (-1, 1))
        found.properties.update(left_thresholds=left, right_thresholds=right)
        found.require("threshold", threshold, left, right)
    if distance is not None and distance > 2 and found.peaks.size:  # no peaks are adjacent
        found.keep(spaced(found.peaks, x[found.peaks], math.ceil(min(distance, x.size))))
    if prominence is not None or width is not None:
        line = Line(_floats(x))
        measured = _prominences(line, found.peaks, _reach("find_peaks", wlen, x))
        found.properties.update(zip(_PROMINENCES, measured, strict=True))
        found.require("prominence", prominence, measured[0])
        if width is not None:
            widths = _widths(line, found.peaks, rel_height, *(found.properties[key] for key in _PROMINENCES))
            found.properties.update(zip(_WIDTHS, widths, strict=True))
            found.require("width", width, widths[0])
    return found.peaks, found.properties
