"""`convolve` and `correlate`, as the product of a signal's sliding windows with the shorter vector, the taps.

With many taps the same sums are arranged as products of matrices, which are faster.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from clarrays._codegen.walk import ceil_div, round_up
from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as, is_complex, is_inexact
from clarrays._core.examples import for_all_examples
from clarrays._core.views import has_values
from clarrays._numpy.creation.conversion import ascontiguousarray
from clarrays._numpy.creation.filled import empty
from clarrays._numpy.creation.grids import sliding_window_view
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.arithmetic import sign
from clarrays._numpy.ufuncs.logic import isfinite, isnan
from clarrays._transforms.control_flow.functions import cond
from clarrays._transforms.custom_rules.decorator import custom_vjp

# Matrices pay from so many taps, and so many products in all.
_LEAST_TAPS, _LEAST_TERMS, _LEAST_CPU_TERMS = 128, 1 << 26, 1 << 22
_COLUMNS = 64
_SIGNALS_AT_ONCE = 8  # the partial sums take at most so many times the signal's memory


def convolve(a: Any, v: Any, mode: str = "full") -> CLArray:
    """The discrete convolution of two vectors.

    `mode` is "full" for all of it, "same" for the length of the longer vector, or "valid" for the part where the two
    overlap completely. Each result is a direct sum of its own terms.
    """
    a, v = _vectors("convolve", [x if x.ndim else x[None] for x in as_arrays([a, v])], mode)
    return _convolved(a, v, mode)


def correlate(a: Any, v: Any, mode: str = "valid") -> CLArray:
    """The cross-correlation of two vectors: the sum of `a[n + k] * conj(v[n])` for each shift k.

    `mode` is "valid", "same" or "full", as for `convolve`.
    """
    a, v = _vectors("correlate", as_arrays([a, v]), mode)
    v = v.conj() if is_complex(v.dtype) else v
    # Where "same" cannot be centred, NumPy leans the other way if `v` is the longer.
    return _convolved(a[::-1], v, mode)[::-1] if len(v) > len(a) else _convolved(a, v[::-1], mode)


def _vectors(name: str, pair: Sequence[CLArray], mode: str) -> list[CLArray]:
    if mode not in ("full", "same", "valid") or any(x.ndim != 1 or not x.size for x in pair):
        raise ValueError(
            f"{name}: needs two non-empty vectors, and 'full', 'same' or 'valid', "
            f"not shapes {pair[0].shape} and {pair[1].shape}, and {mode!r}"
        )
    return [x.astype(result_type(*pair), copy=False) for x in pair]


def _convolved(a: CLArray, v: CLArray, mode: str) -> CLArray:
    reach, length = min(len(a), len(v)) - 1, max(len(a), len(v))
    ends = {"full": (0, length + reach), "same": (reach // 2, length + reach // 2), "valid": (reach, length)}[mode]
    result: CLArray = _stretch(a, v, *ends)
    return result


@custom_vjp
def _stretch(a: CLArray, v: CLArray, start: int, stop: int) -> CLArray:
    """Elements `start` to `stop` of the full convolution. The range must include the "valid" part."""
    signal, taps = sorted((a, v), key=len, reverse=True)
    by_dots = partial(_by_dots, signal, taps, start, stop)
    least_terms = signal.device._capabilities.choose(cpu=_LEAST_CPU_TERMS, gpu=_LEAST_TERMS)
    if (
        not is_inexact(signal.dtype)
        or len(taps) < _LEAST_TAPS
        or len(taps) * (stop - start) < least_terms
        or stop - start < _LEAST_TAPS
    ):
        return by_dots()
    # The matrices' zeros would spread a NaN or an infinity to results that it is no term of.
    result = _by_tiles(signal, taps, start, stop)
    is_finite = for_all_examples(isfinite(result)).all()
    if has_values(is_finite):
        return result if is_finite else by_dots()
    return cond(is_finite, lambda: result, by_dots)


def _by_tiles(signal: CLArray, taps: CLArray, start: int, stop: int) -> CLArray:
    """Each row of results is a window of the signal times a matrix, whose columns are the taps shifted among zeros."""
    reach, count, dtype = len(taps) - 1, stop - start, computed_as(signal.dtype)
    # A matrix product adds its terms one by one, which is inaccurate if they are many. So the taps are cut into parts.
    parts = ceil_div(reach + _COLUMNS, max(math.isqrt(reach), _LEAST_TAPS))
    depth, rows = round_up(ceil_div(reach + _COLUMNS, parts), 16), ceil_div(count, _COLUMNS)
    span, before = parts * depth, reach - start
    padded = pad(signal.astype(dtype, copy=False), (before, span + (rows - 1) * _COLUMNS - before - len(signal)))
    shifted = pad(taps[::-1].astype(dtype, copy=False), (_COLUMNS - 1, span - len(taps)))
    windows = sliding_window_view(padded, span)[::_COLUMNS].reshape(rows, parts, depth).swapaxes(0, 1)
    matrices = sliding_window_view(shifted, _COLUMNS).reshape(parts, depth, _COLUMNS)
    step = _SIGNALS_AT_ONCE * len(signal) // count
    sums = ((windows[first : first + step] @ matrices[first : first + step]).sum(0) for first in range(0, parts, step))
    total: CLArray = reduce(operator.iadd, sums)
    return total[:, ::-1].astype(signal.dtype, "C").reshape(-1)[:count]


def _by_dots(signal: CLArray, taps: CLArray, start: int, stop: int) -> CLArray:
    reach = len(taps) - 1
    before, after = reach - start, stop - len(signal)
    if not (is_inexact(signal.dtype) and before + after):
        return _padded_product(signal, taps, before, after)
    parts = [_padded_product(signal, taps, 0, 0)]
    if before:
        parts.insert(0, _border(signal[:reach], taps[:reach], before))
    if after:
        parts.append(_border(signal[::-1][:reach], taps[::-1][:reach], after)[::-1])
    return concatenate(parts, dtype=signal.dtype)


def _stretch_gradients(kept: tuple[CLArray, CLArray, int], g: CLArray) -> tuple[CLArray | None, ...]:
    """Both gradients are convolutions too. Differentiating the product instead would store every window."""
    a, v, start = kept

    def gradient(own: CLArray, other: CLArray) -> Any:
        first = len(other) - 1 - start
        return _stretch(g, other[::-1].conj(), first, first + len(own))

    return gradient(a, v), gradient(v, a), None, None


_stretch.defvjp(lambda a, v, start, stop: (_stretch(a, v, start, stop), (a, v, start)), _stretch_gradients)


def _padded_product(signal: CLArray, taps: CLArray, before: int, after: int) -> CLArray:
    # A CPU adds contiguous vectors in many lanes, which is both faster and more accurate.
    signal = pad(signal, (before, after)) if before + after else ascontiguousarray(signal)
    return sliding_window_view(signal, len(taps)) @ ascontiguousarray(taps[::-1])


def _border(signal: CLArray, taps: CLArray, count: int) -> CLArray:
    """The last `count` results in which the taps overhang the start of `signal`, which is as long as they are."""
    if is_complex(signal.dtype):
        result = empty(count, signal.dtype, device=signal.device)
        result.real = _border(signal.real, taps.real, count) - _border(signal.imag, taps.imag, count)
        result.imag = _border(signal.real, taps.imag, count) + _border(signal.imag, taps.real, count)
        return result
    signal, taps = (x.astype(computed_as(x.dtype), copy=False) for x in (signal, taps))
    # A tap of NaN or infinity would turn the padding's zeros into NaN, so its sign stands in for it.
    is_finite, tap_signs = isfinite(taps), _sign_or_zero(taps)
    total = _padded_product(signal, where(is_finite, taps, tap_signs), count - 1, 0)
    # The terms of such taps add up to an infinity only if all of them are that infinity, and otherwise to NaN.
    terms = (~is_finite).cumsum()[-count:].astype(signal.dtype)
    balance = _padded_product(_sign_or_zero(signal), where(is_finite, 0, tap_signs), count - 1, 0)
    return where(terms == 0, total, where(abs(balance) == terms, total + balance * math.inf, math.nan))


def _sign_or_zero(x: CLArray) -> CLArray:
    return where(isnan(x), 0, sign(x))
