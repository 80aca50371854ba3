"""The windows, strides, dilations and paddings of convolutions and pooling."""

from __future__ import annotations

from typing import Any

import numpy as np

from clarrays._codegen.walk import ceil_div
from clarrays._core.array import CLArray
from clarrays._core.layout import Shape, as_integers
from clarrays._primitives.conv.geometry import Axis, Geometry

_LARGEST = 2**31 - 1  # of a stride, a dilation or a padding, so that a coordinate fits 64 bits


def space_of(name: str, x: CLArray) -> Shape:
    if not 3 <= x.ndim <= 5:
        raise ValueError(f"{name}: x must be (batch, *space, channels) with one to three axes of space, not {x.shape}")
    return x.shape[1:-1]


def per_axis(name: str, what: str, given: Any, rank: int, least: int = 1) -> Shape:
    """One number for all the axes of space, or one for each."""
    try:
        numbers = as_integers(given)
    except TypeError:
        raise TypeError(f"{name}: {what} must be an integer, or one for each axis of space, not {given!r}") from None
    if len(numbers) not in (1, rank) or not all(least <= number <= _LARGEST for number in numbers):
        raise ValueError(f"{name}: {what} must be 1 or {rank} numbers from {least} to {_LARGEST}, not {given!r}")
    return numbers * (rank // len(numbers))


def paddings(name: str, given: Any, same: Shape) -> list[Shape]:
    """Before and after each axis. `same` has the totals that "same" stands for. "valid" keeps only negative ones."""
    if isinstance(given, str):
        if given.lower() not in ("same", "valid"):
            raise ValueError(
                f'{name}: padding must be "same", "valid", a number, or a number or pair for each axis, not {given!r}'
            )
        return [(total // 2, total - total // 2) if given.lower() == "same" else (0, min(total, 0)) for total in same]
    each = list(given) if np.iterable(given) else [given]
    if len(each) not in (1, len(same)):
        raise ValueError(
            f"{name}: padding must have a number or a pair for each of the {len(same)} axes, not {given!r}"
        )
    return [per_axis(name, "the padding of an axis", own, 2, least=0) for own in each * (len(same) // len(each))]


def reaches(window: Shape, dilations: Shape) -> Shape:
    return tuple((taps - 1) * dilation + 1 for taps, dilation in zip(window, dilations, strict=True))


def sliding(name: str, space: Shape, window: Shape, stride: Any, padding: Any, dilation: Any = 1) -> Geometry:
    """The window at every place where it fits the padded space."""
    strides, dilations = per_axis(name, "stride", stride, len(space)), per_axis(name, "dilation", dilation, len(space))
    spans = reaches(window, dilations)
    same = tuple(
        max((ceil_div(size, step) - 1) * step + span - size, 0)
        for size, step, span in zip(space, strides, spans, strict=True)
    )
    pads = paddings(name, padding, same)
    padded = tuple(size + sum(pad) for size, pad in zip(space, pads, strict=True))
    if any(span > size for span, size in zip(spans, padded, strict=True)):
        raise ValueError(f"{name}: the window spans {spans}, but the space with its padding is only {padded}")
    places = ((size - span) // step + 1 for size, span, step in zip(padded, spans, strides, strict=True))
    return tuple(map(Axis, space, window, places, strides, dilations, (pad[0] for pad in pads)))
