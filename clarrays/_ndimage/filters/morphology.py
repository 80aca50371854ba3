"""Grey morphology. A window is a box of `size` or a `footprint`, and a `structure` gives it heights."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, DType
from clarrays._ndimage.arguments import output_dtype, written_to
from clarrays._ndimage.filters.extremes import extreme_filter
from clarrays._numpy.creation.conversion import asarray, check_cast


class _Element(NamedTuple):
    """A structuring element, with the rest of a call's settings."""

    name: str
    size: Any
    footprint: Any
    structure: Any
    mode: Any
    cval: Any
    origin: Any
    axes: Any

    def erode(self, x: Any, output: Any = None) -> CLArray:
        return self._applied(x, output, dilates=False)

    def dilate(self, x: Any, output: Any = None) -> CLArray:
        return self._applied(x, output, dilates=True)

    def open(self, x: CLArray, output: Any) -> CLArray:
        return self.dilate(self.erode(x, self._halfway(x)), x.dtype if output is None else output)

    def close(self, x: CLArray, output: Any) -> CLArray:
        return self.erode(self.dilate(x, self._halfway(x)), x.dtype if output is None else output)

    def _halfway(self, x: CLArray) -> Any:
        """The dtype between the two steps. SciPy keeps a bool's whole byte, which heights can make more than 1."""
        return np.uint8 if x.dtype == BOOL and self.structure is not None else x.dtype

    def deliver(self, result: CLArray, dtype: DType, output: Any) -> CLArray:
        check_cast(self.name, result.dtype, dtype, "same_kind")
        return written_to(self.name, output, result.astype(dtype, copy=False))

    def _applied(self, x: Any, output: Any, *, dilates: bool) -> CLArray:
        name, size, footprint, structure, mode, cval, origin, axes = self
        if size is None and footprint is None and structure is None:
            raise ValueError(f"{name}: size, footprint, or structure must be specified")
        settings = size, footprint, structure, output, mode, cval, origin, axes
        return extreme_filter(name, "max" if dilates else "min", x, *settings, mirrored=dilates)


def grey_erosion(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The minimum, under the window, of the image less the `structure`."""
    element = _Element("grey_erosion", size, footprint, structure, mode, cval, origin, axes)
    return element.erode(input, output)


def grey_dilation(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The maximum, under the mirrored window, of the image plus the `structure`."""
    element = _Element("grey_dilation", size, footprint, structure, mode, cval, origin, axes)
    return element.dilate(input, output)


def grey_opening(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """An erosion and then a dilation, which removes bright details that the window does not fit into."""
    element = _Element("grey_opening", size, footprint, structure, mode, cval, origin, axes)
    return element.open(asarray(input), output)


def grey_closing(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """A dilation and then an erosion, which removes dark details that the window does not fit into."""
    element = _Element("grey_closing", size, footprint, structure, mode, cval, origin, axes)
    return element.close(asarray(input), output)


def morphological_gradient(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The dilation less the erosion."""
    element = _Element("morphological_gradient", size, footprint, structure, mode, cval, origin, axes)
    x = asarray(input)
    dtype = output_dtype(element.name, output, x, x.shape)
    return element.deliver(element.dilate(x) - element.erode(x, dtype), dtype, output)


def morphological_laplace(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The dilation plus the erosion, less twice the image."""
    element = _Element("morphological_laplace", size, footprint, structure, mode, cval, origin, axes)
    x = asarray(input)
    dtype = output_dtype(element.name, output, x, x.shape)
    total = element.dilate(x) + element.erode(x, dtype)
    return element.deliver(total - x - x, dtype, output)


def white_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The image less its opening."""
    element = _Element("white_tophat", size, footprint, structure, mode, cval, origin, axes)
    x = asarray(input)
    opened = element.open(x, output_dtype(element.name, output, x, x.shape))
    return element.deliver(_difference(x, opened), opened.dtype, output)


def black_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """The image's closing less the image."""
    element = _Element("black_tophat", size, footprint, structure, mode, cval, origin, axes)
    x = asarray(input)
    closed = element.close(x, output_dtype(element.name, output, x, x.shape))
    return element.deliver(_difference(closed, x), closed.dtype, output)


def _difference(first: CLArray, second: CLArray) -> CLArray:
    difference: CLArray = first ^ second if first.dtype == second.dtype == BOOL else first - second
    return difference
