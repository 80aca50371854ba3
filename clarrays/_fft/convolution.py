"""Convolution as a product of spectra.

Its rounding errors are relative to the largest results in a block, and one NaN spoils the block. So `convolve` does
not use it.
"""

from __future__ import annotations

from clarrays._codegen.walk import next_power_of_two, round_up
from clarrays._core.array import CLArray
from clarrays._core.dtypes import computed_as, is_complex
from clarrays._fft.fourier import fft, ifft, irfft, rfft
from clarrays._numpy.grids import sliding_window_view
from clarrays._numpy.padding import pad

_SHORTEST_BLOCK = 4096


def convolved_by_spectra(signal: CLArray, taps: CLArray, start: int, stop: int) -> CLArray:
    """Elements `start` to `stop` of the full convolution, a range that must include the "valid" part.

    The vectors have one inexact dtype, and `signal` is the longer.
    """
    reach, count, dtype = len(taps) - 1, stop - start, computed_as(signal.dtype)
    # Overlapping blocks have few lengths, and so need few kernels. The start of each wraps round, and is dropped.
    length = min(max(next_power_of_two(4 * reach), _SHORTEST_BLOCK), next_power_of_two(count + reach))
    step = length - reach
    padded = pad(signal.astype(dtype, copy=False), (reach - start, start + round_up(count, step) - len(signal)))
    there, back = (fft, ifft) if is_complex(dtype) else (rfft, irfft)
    blocks = there(sliding_window_view(padded, length)[::step])
    wrapped = back(blocks * there(taps.astype(dtype, copy=False), length), length)
    return wrapped[:, reach:].reshape(-1)[:count].astype(signal.dtype)
