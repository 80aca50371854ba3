"""The arguments that most of `ndimage`'s functions share. Bad ones raise SciPy's classes of error."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import COMPLEX64, DType, inferred, is_complex, requested
from clarrays._core.layout import Shape
from clarrays._core.views import layout_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.assignment import deliver

Mode: TypeAlias = Literal["nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant"]
_MODES: dict[str, Mode] = {
    "nearest": "nearest",
    "wrap": "wrap",
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "mirror": "mirror",
    "constant": "constant",
    "grid-wrap": "grid-wrap",
    "grid-constant": "grid-constant",
}


def as_mode(name: str, mode: Any) -> Mode:
    if not isinstance(mode, str) or mode not in _MODES:
        raise RuntimeError(f"{name}: boundary mode not supported: {mode!r} is none of {', '.join(_MODES)}")
    return _MODES[mode]


def per_axis(name: str, what: str, value: Any, count: int) -> list[Any]:
    """One value for all of `count` axes, or one for each."""
    if isinstance(value, CLArray):
        value = value.tolist()
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * count
    if len(values) != count:
        raise RuntimeError(
            f"{name}: a sequence argument must have length equal to input rank, {count}, but {what} has {len(values)}"
        )
    return values


def chosen_axes(name: str, axes: Any, ndim: int) -> Shape:
    """`axes` counted from zero and in the given order, or all of them."""
    if axes is None:
        return tuple(range(ndim))
    if not isinstance(axes, Iterable) and not np.isscalar(axes):
        raise ValueError(f"{name}: axes must be an integer, iterable of integers, or None")
    listed: Any = axes if isinstance(axes, Iterable) else [axes]
    given = list(map(operator.index, listed))
    for axis in given:
        if not -ndim <= axis < ndim:
            raise ValueError(f"{name}: specified axis: {axis} is out of range for {ndim} axes")
    if len({axis % ndim for axis in given}) < len(given):
        raise ValueError(f"{name}: axes must be unique, not {tuple(given)}")
    return tuple(axis % ndim for axis in given)


def output_dtype(
    name: str, output: Any, image: CLArray, shape: Shape, *, default: DType | None = None, needs_complex: bool = False
) -> DType:
    """Check `output`, which is None, a dtype or an array to write to, and give the dtype of a result of `shape`."""
    if isinstance(output, np.ndarray):
        raise TypeError(f"{name}: the output must be a CLArray or a dtype, not ndarray; use get() to fetch a result")
    if output is None:
        dtype = image.dtype if default is None else inferred(default, image.device)
    elif isinstance(output, CLArray):
        if output.shape != shape:
            raise RuntimeError(f"{name}: output shape not correct: it is {output.shape}, and the result's is {shape}")
        if not layout_of(output).writeable:
            raise ValueError(f"{name}: the output array is read-only")
        dtype = output.dtype
    else:
        dtype = requested(output, image.device)
    if not needs_complex or is_complex(dtype):
        return dtype
    if isinstance(output, CLArray | str):
        raise RuntimeError(f"{name}: output must have complex dtype, not {dtype}")
    if output is not None:
        warnings.warn("promoting specified output dtype to complex", stacklevel=3)
    return inferred(np.promote_types(dtype, COMPLEX64), image.device)


def written_to(name: str, output: Any, result: CLArray) -> CLArray:
    """`result`, or `output` with its values if that is an array."""
    return deliver(name, result, output) if isinstance(output, CLArray) else asarray(result)
