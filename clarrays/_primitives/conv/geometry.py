"""How a window slides over space, and the passes that make a convolution or its transpose.

The three arrays of a convolution have these axes, after those of any stack:

    x  (images, *space, groups, inputs)
    w  (*window, inputs, groups, outputs)
    y  (images, *places, groups, outputs)
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from clarrays._codegen.walk import Axes, ceil_div
from clarrays._core.layout import Layout, Shape
from clarrays._primitives.matmul.operand import Operand
from clarrays._primitives.matmul.window import Slide, Window
from clarrays._runtime.device import Device
from clarrays._runtime.launches import Launch


class Axis(NamedTuple):
    """Place `p` of y takes, with tap `t` of w, the element `p * stride + t * dilation - before` of x."""

    size: int
    taps: int
    places: int
    stride: int
    dilation: int
    before: int

    @property
    def period(self) -> int:
        """Taps this far apart reach the same elements of x, from different places."""
        return self.stride // math.gcd(self.stride, self.dilation)

    @property
    def has_gaps(self) -> bool:
        """Whether some elements of x lie between all the taps."""
        return min(self.period, self.taps) < self.stride


Geometry: TypeAlias = tuple[Axis, ...]


class Course(NamedTuple):
    """What a pass does along one axis. At each place it makes a result for each *phase*, from the same `taps` inputs.

    The weight for a phase and a tap is number `first + phase + tap * period`.
    """

    places: int
    taps: int
    read: tuple[int, int, int]  # the start, the step from place to place, and that from tap to tap
    phases: int = 1
    written: tuple[int, int, int] = (0, 1, 1)  # likewise, from phase to phase
    first: int = 0
    period: int = 1


Pass: TypeAlias = tuple[Course, ...]


def forward_pass(geometry: Geometry) -> Pass:
    return tuple(Course(axis.places, axis.taps, (-axis.before, axis.stride, axis.dilation)) for axis in geometry)


def transposed_passes(geometry: Geometry) -> list[Pass]:
    """Together they write each element of x once, but for any gaps. No pass multiplies by a zero that a stride adds."""
    return list(itertools.product(*map(_transposed_courses, geometry)))


def _transposed_courses(axis: Axis) -> Iterator[Course]:
    """Where the period does not divide the taps, the first phases have one tap more than the rest."""
    taps, longer = divmod(axis.taps, axis.period)
    tap_step = axis.period * axis.dilation // axis.stride
    for first, phases, own_taps in [(0, longer, taps + 1), (longer, axis.period - longer, taps)]:
        start = first * axis.dilation - axis.before
        lowest = ceil_div(-start - (phases - 1) * axis.dilation, axis.stride)
        places = (axis.size - 1 - start) // axis.stride + 1 - lowest
        if phases and own_taps and places > 0:
            written = start + lowest * axis.stride, axis.stride, axis.dilation
            yield Course(places, own_taps, (lowest, 1, -tap_step), phases, written, first, axis.period)


def stack_of(layout: Layout, rank: int) -> Shape:
    return layout.shape[: -rank - 3]


def strides_of(layout: Layout, stack: Shape, rank: int) -> Shape:
    """Along the stack, to which it is broadcast."""
    return layout.strides_within(stack + layout.shape[-rank - 3 :])[: len(stack)]


def read_window(layout: Layout, courses: Pass) -> Window:
    """Over x or y, with the channels of one group."""
    return _window(layout, [(x.read[0], x.places, x.read[1], x.taps, x.read[2]) for x in courses])


def written_window(layout: Layout, courses: Pass) -> Window:
    return _window(layout, [(x.written[0], x.places, x.written[1], x.phases, x.written[2]) for x in courses])


def _window(layout: Layout, slides: Sequence[Shape]) -> Window:
    whole = layout.strides_within(layout.shape)  # which is zero along an axis of length one
    (images, *space, _, channels), (image_stride, *strides, _, channel_stride) = (
        numbers[-len(slides) - 3 :] for numbers in (layout.shape, whole)
    )
    each = tuple(Slide(size, stride, *rest) for size, stride, rest in zip(space, strides, slides, strict=True))
    return Window(each, images, image_stride, channels, channel_stride)


def common_stride(layout: Layout, axes: slice) -> int | None:
    """The stride of these axes taken as one, if they can be."""
    merged = Axes(layout.shape[axes], (layout.strides[axes],)).merged()
    return merged.strides[0][0] if merged.rank == 1 else None


def with_rows(device: Device, x: Operand, rank: int) -> Generator[Launch, None, tuple[Operand, int]]:
    """w or y as a matrix for each group, and the stride of its rows: all axes between the stack and the groups."""
    rows = slice(-rank - 3, -2)
    own = x if common_stride(x.layout, rows) is not None else (yield from x.copied(device))
    return own, common_stride(own.layout, rows) or 0
