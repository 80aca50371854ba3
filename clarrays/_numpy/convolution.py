"""`convolve` and `correlate`, as the product of a signal's sliding windows with the shorter vector, the taps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as, is_complex, is_inexact
from clarrays._numpy.creation import empty
from clarrays._numpy.data_types import result_type
from clarrays._numpy.grids import sliding_window_view
from clarrays._numpy.joining import concatenate
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.padding import pad
from clarrays._numpy.searching import where
from clarrays._numpy.ufuncs.arithmetic import sign
from clarrays._numpy.ufuncs.logic import isfinite, isnan
from clarrays._transforms.custom_rules.decorator import custom_vjp


def convolve(a: Any, v: Any, mode: str = "full") -> CLArray:
    """The discrete convolution of two vectors.

    `mode` is "full" for all of it, "same" for the length of the longer vector, or "valid" for the part where the two
    overlap completely.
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
    return sliding_window_view(pad(signal, (before, after)) if before + after else signal, len(taps)) @ taps[::-1]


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
