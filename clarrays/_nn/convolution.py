"""`conv` and `conv_transpose`."""

from __future__ import annotations

import operator
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.layout import Shape
from clarrays._core.views import arranged
from clarrays._nn.arguments import paddings, per_axis, reaches, sliding, space_of
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.data_types import result_type
from clarrays._numpy.operands import as_arrays
from clarrays._primitives.conv.geometry import Axis, Geometry
from clarrays._primitives.conv.op import Conv


def conv(x: Any, w: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1) -> CLArray:
    """Slide the weights `w` over `x`, without flipping them, as a network's convolution does.

    `x` is `(batch, *space, in)` with one to three axes of space, and `w` is `(*window, in // groups, out)`. The result
    is `(batch, *places, out)`. `stride` and `dilation` are a number, or one for each axis of space.

    `padding` adds zeros. It is a number, a number or a (before, after) pair for each axis, "valid" for none, or "same"
    for `ceil(size / stride)` places. With `groups`, each of that many slices of the output channels sees only its own
    slice of the input channels; `groups=in` is a depthwise convolution.
    """
    x, w, groups = _checked("conv", x, w, groups)
    geometry = sliding("conv", x.shape[1:-1], w.shape[:-2], stride, padding, dilation)
    places = tuple(axis.places for axis in geometry)
    if not x.size or not w.size:
        return zeros((len(x), *places, w.shape[-1]), result_type(x, w), device=x.device)
    if groups == 1 and all(map(_is_pointwise, geometry)):
        return x @ w.reshape(w.shape[-2:])
    result = Conv("y", geometry, result_type(x, w))(_in_groups(x, groups), _in_groups(w, groups))
    return result.reshape(len(x), *places, -1)


def conv_transpose(
    x: Any, w: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1, output_padding: Any = 0
) -> CLArray:
    """The transpose of `conv`: each element of `x` adds a copy of `w` to the result, `stride` further on than the last.

    `x` is `(batch, *space, in)` and `w` is `(*window, in // groups, out)`, as in `conv`. An axis of the result has
    `(size - 1) * stride + (window - 1) * dilation + 1` elements, less the `padding` that is cut from its ends, plus
    `output_padding` at its far end. With "same" it has `size * stride`.
    """
    name = "conv_transpose"
    x, w, groups = _checked(name, x, w, groups)
    geometry = _spreading(name, x.shape[1:-1], w.shape[:-2], stride, padding, dilation, output_padding)
    space, rank = tuple(axis.size for axis in geometry), len(geometry)
    if not x.size or not w.size or not all(space):
        return zeros((len(x), *space, w.shape[-1]), result_type(x, w), device=x.device)
    opposite = arranged(_in_groups(w, groups), [*range(rank), rank + 2, rank + 1, rank])
    return Conv("x", geometry, result_type(x, w))(_in_groups(x, groups), opposite).reshape(len(x), *space, -1)


def _checked(name: str, x: Any, w: Any, groups: int) -> tuple[CLArray, CLArray, int]:
    if not hasattr(groups, "__index__"):
        raise TypeError(f"{name}: groups must be an integer, not {groups!r}")
    (x, w), groups = as_arrays([x, w]), operator.index(groups)
    if w.ndim != len(space_of(name, x)) + 2 or 0 in w.shape[:-2]:
        raise ValueError(
            f"{name}: w must be (*window, in // groups, out) with a window for the space of {x.shape}, not {w.shape}"
        )
    if groups < 1 or w.shape[-1] % groups:
        raise ValueError(f"{name}: groups must be positive and divide the {w.shape[-1]} output channels, not {groups}")
    if x.shape[-1] != w.shape[-2] * groups:
        raise ValueError(
            f"{name}: w of shape {w.shape} with groups={groups} takes {w.shape[-2] * groups} channels, but x of shape "
            f"{x.shape} has {x.shape[-1]}; channels come last"
        )
    return x, w, groups


def _in_groups(x: CLArray, groups: int) -> CLArray:
    return x.reshape(*x.shape[:-1], groups, -1)


def _is_pointwise(axis: Axis) -> bool:
    return (axis.taps, axis.stride, axis.places) == (1, 1, axis.size)


def _spreading(
    name: str, places: Shape, window: Shape, stride: Any, padding: Any, dilation: Any, more: Any
) -> Geometry:
    rank = len(places)
    strides, dilations = per_axis(name, "stride", stride, rank), per_axis(name, "dilation", dilation, rank)
    spans, extras = reaches(window, dilations), per_axis(name, "output_padding", more, rank, least=0)
    # A window shorter than the stride is cut by a negative amount, which goes after it.
    pads = paddings(name, padding, tuple(span - step for span, step in zip(spans, strides, strict=True)))
    space = tuple(
        (count - 1) * step + span - sum(pad) + extra
        for count, step, span, pad, extra in zip(places, strides, spans, pads, extras, strict=True)
    )
    if min(space) < 0:
        raise ValueError(f"{name}: padding {padding!r} cuts off more than the result has, leaving {space}")
    return tuple(map(Axis, space, window, places, strides, dilations, (max(pad[0], 0) for pad in pads)))
