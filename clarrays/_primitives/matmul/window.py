"""An array seen as a matrix through a sliding window: the host's half of `kernels/matmul/window.mako`."""

from __future__ import annotations

import math
from typing import NamedTuple

from clarrays._codegen import walk


class Slide(NamedTuple):
    """One axis of space. Tap `t` at place `p` is the element `start + p * place_step + t * tap_step`, if it exists."""

    size: int
    stride: int
    start: int
    places: int
    place_step: int
    taps: int
    tap_step: int

    @property
    def reach(self) -> int:
        """A bound on the coordinates, inside the array or not."""
        return self.size + abs(self.start) + self.places * self.place_step + self.taps * abs(self.tap_step)


class Window(NamedTuple):
    """Its *places* go through the images and the window's positions, and its *taps* through the window and channels."""

    slides: tuple[Slide, ...]
    images: int
    image_stride: int
    channels: int
    channel_stride: int

    @property
    def rank(self) -> int:
        return len(self.slides)

    @property
    def places(self) -> int:
        return self.images * math.prod(slide.places for slide in self.slides)

    @property
    def taps(self) -> int:
        return self.channels * math.prod(slide.taps for slide in self.slides)

    @property
    def strides(self) -> list[int]:
        """Of the images and of space."""
        return [self.image_stride, *(slide.stride for slide in self.slides)]

    @property
    def has_adjacent_taps(self) -> bool:
        """Whether the next tap usually lies nearer in memory than the next place."""
        return self.channels == 1 or abs(self.channel_stride) <= abs(self.slides[-1].stride)

    def holds_vectors(self, width: int) -> bool:
        """Whether each run of `width` taps is a vector, aligned as the first element is."""
        is_whole = not any(number % width for number in (self.channels, *self.strides))
        return is_whole and self.channel_stride == 1 and self.has_adjacent_taps

    @property
    def is_wide(self) -> bool:
        span = self.images * abs(self.image_stride) + self.channels * abs(self.channel_stride)
        span += sum(slide.reach * max(abs(slide.stride), 1) for slide in self.slides)
        return max(span, self.places, self.taps) >= walk.NARROW_LIMIT

    def struct(self, wide: bool) -> bytes:
        sizes, strides, starts, places, place_steps, taps, tap_steps = zip(*self.slides, strict=True)
        fields = [self.image_stride, self.channel_stride, *sizes, *strides, *starts, *place_steps, *tap_steps]
        for counts in (places, (*taps[1:], self.channels)):
            multipliers, shifts = zip(*(walk.division(count, wide) for count in counts), strict=True)
            fields += [*counts, *multipliers, *shifts]
        return walk.pack(fields, wide)
