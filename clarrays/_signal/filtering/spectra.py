"""Convolution as a product of spectra. Its rounding errors are relative to a block's largest results."""

from __future__ import annotations

from collections.abc import Sequence

from clarrays._codegen.walk import ceil_div, next_power_of_two, round_up
from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_complex
from clarrays._fft.fourier import fftn, ifftn, irfftn, rfftn
from clarrays._numpy.creation.grids import sliding_window_view
from clarrays._numpy.manipulation.padding import pad
from clarrays._numpy.manipulation.shapes import moveaxis
from clarrays._primitives.fft.lengths import convolution_length

_SHORTEST_BLOCK = 4096


def by_spectra(a: CLArray, b: CLArray, axes: Sequence[int]) -> CLArray:
    """The full convolution along `axes`, of arrays of one dtype. The other axes are broadcast."""
    return _wrapped(a, b, axes, {}) if axes else a * b


def by_blocks(a: CLArray, b: CLArray, axes: Sequence[int]) -> CLArray:
    """`by_spectra`, in blocks along the axis on which one array is most times as long as the other."""
    if not axes:
        return a * b
    axis = max(axes, key=lambda k: max(a.shape[k], b.shape[k]) / min(a.shape[k], b.shape[k]))
    signal, taps = sorted((a, b), key=lambda x: x.shape[axis], reverse=True)
    reach = taps.shape[axis] - 1
    # Blocks have few lengths, and so need few kernels. The start of each wraps round, and is dropped.
    length, count = max(next_power_of_two(4 * reach), _SHORTEST_BLOCK), signal.shape[axis] + reach
    if count <= length:
        return by_spectra(a, b, axes)
    step, last = length - reach, a.ndim
    signal, taps = moveaxis(signal, axis, -1), moveaxis(taps, axis, -1)
    padded = pad(signal, [*[(0, 0)] * (last - 1), (reach, round_up(count, step) - signal.shape[-1])])
    blocks = sliding_window_view(padded, length, -1)[..., ::step, :]
    others = [k - (k > axis) for k in axes if k != axis]
    kept = _wrapped(blocks, taps[..., None, :], [*others, last], {last: length})[..., reach:]
    return moveaxis(kept.reshape(*kept.shape[:-2], kept.shape[-2] * step)[..., :count], -1, axis)


def _wrapped(a: CLArray, b: CLArray, axes: Sequence[int], periods: dict[int, int]) -> CLArray:
    """A convolution that is circular along the axes in `periods`, and full along the other `axes`."""
    sizes = {axis: a.shape[axis] + b.shape[axis] - 1 for axis in axes} | periods
    lengths = [periods.get(axis) or 2 * convolution_length(ceil_div(sizes[axis] + 2, 4)) for axis in axes]
    there, back = (fftn, ifftn) if is_complex(a.dtype) else (rfftn, irfftn)
    product = back(there(a, lengths, axes) * there(b, lengths, axes), lengths, axes)
    kept: CLArray = product[tuple(slice(sizes.get(axis)) for axis in range(a.ndim))]
    return kept
