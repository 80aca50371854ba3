"""Binary morphology, on the minimum and maximum filters and on labelling."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from clarrays._codegen.walk import NARROW_LIMIT
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import BOOL, is_complex
from clarrays._ndimage.arguments import chosen_axes, output_dtype, per_axis, written_to
from clarrays._ndimage.filters import maximum_filter, minimum_filter
from clarrays._ndimage.regions.label_op import Label
from clarrays._ndimage.regions.structures import as_flags, as_structure, is_symmetric
from clarrays._numpy.creation.filled import full_like, ones_like, zeros, zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._primitives.indexing.op import Scatter, gather
from clarrays._transforms.control_flow.functions import fori_loop, settling_loop, while_loop

_MOST_UNROLLED = 16  # steps. More are a loop, so that a trace stays short


class _Step(NamedTuple):
    """One erosion or dilation. The footprint has the image's rank, and lies as a filter's does."""

    dilates: bool
    footprint: np.ndarray
    origins: tuple[int, ...]
    border: bool

    @staticmethod
    def of(name: str, dilates: bool, rank: int, structure: Any, origin: Any, border_value: Any, axes: Any) -> _Step:
        axes = chosen_axes(name, axes, rank)
        footprint = as_structure(structure, len(axes))
        if footprint.ndim != len(axes):
            raise RuntimeError(f"{name}: the structure must have {len(axes)} dimensions, not {footprint.ndim}")
        if not footprint.size:
            raise RuntimeError(f"{name}: structure must not be empty")
        origins = [operator.index(each) for each in per_axis(name, "origin", origin, len(axes))]
        if dilates:
            footprint = np.asarray(np.flip(footprint))
            origins = [-each - 1 + length % 2 for each, length in zip(origins, footprint.shape, strict=True)]
        if len(axes) < rank:
            footprint = np.expand_dims(footprint, [axis for axis in range(rank) if axis not in axes])
            origins = [origins[axes.index(axis)] if axis in axes else 0 for axis in range(rank)]
        if not all(0 <= n // 2 + each < n for each, n in zip(origins, footprint.shape, strict=True)):
            raise ValueError(f"{name}: invalid origin {origin}: it lies outside the structure")
        return _Step(dilates, footprint, tuple(origins), bool(operator.index(border_value)))

    def apply(self, flags: CLArray, mask: CLArray | None = None) -> CLArray:
        if not self.footprint.any():
            result = full_like(flags, not self.dilates)
        elif not flags.ndim:
            result = flags.copy()
        else:
            extreme = maximum_filter if self.dilates else minimum_filter
            result = extreme(flags, footprint=self.footprint, mode="constant", cval=self.border, origin=self.origins)
        return result if mask is None else where(mask, result, flags)

    @property
    def connectivity(self) -> np.ndarray | None:
        """The structure for `label` that joins the same pixels, if there is one and the step keeps what it has won."""
        offsets = np.argwhere(self.footprint) - np.array(self.footprint.shape, int) // 2 - self.origins
        if not offsets.size or abs(offsets).max() > 1 or offsets.any(axis=1).all():
            return None
        structure = np.zeros((3,) * self.footprint.ndim, bool)
        structure[tuple(offsets.T + 1)] = True
        return structure if is_symmetric(structure) else None


def _flooded(step: _Step, structure: np.ndarray, flags: CLArray, mask: CLArray | None) -> CLArray:
    """What endless steps give: each region of the mask that the first step reaches is taken whole."""
    mask = ones_like(flags) if mask is None else mask
    labels, _ = Label.of(structure)(mask)
    first, nowhere = step.apply(flags), flags.size + 1
    is_reached = zeros((*[1] * flags.ndim, nowhere), BOOL, device=flags.device)
    bind(Scatter(), (True, where(mask & (first if step.dilates else ~first), labels, nowhere)), is_reached)
    taken = gather(is_reached, [labels])
    return flags | taken if step.dilates else flags & ~taken


def _repeated(step: _Step, flags: CLArray, mask: CLArray | None, iterations: int) -> CLArray:
    """Fewer than one iteration stands for as many as change something."""
    if not flags.size:
        return flags.copy()
    if 1 <= iterations <= _MOST_UNROLLED:
        for _ in range(iterations):
            flags = step.apply(flags, mask)
        return flags
    if 0 < iterations <= sum(flags.shape):  # with more, the image is likely to settle first
        return fori_loop(0, iterations, lambda _, last: step.apply(last, mask), flags)
    is_endless = iterations < 1
    if is_endless and (structure := step.connectivity) is not None and flags.size < NARROW_LIMIT:
        return _flooded(step, structure, flags, mask)

    def advance(state: tuple[CLArray, Any, CLArray]) -> tuple[CLArray, CLArray, CLArray]:
        following, done = step.apply(state[0], mask), state[2] + 1
        return following, (following != state[0]).any() & (is_endless or done < min(iterations, 2**62)), done

    first = advance((flags, None, zeros((), int, device=flags.device)))
    loop: Any = settling_loop if is_endless else while_loop  # the former may take a few steps too many
    settled: CLArray = loop(lambda state: state[1], advance, first)[0]
    return settled


def _check_output(name: str, output: Any, flags: CLArray) -> None:
    """As in SciPy, a new result is boolean even if `output` is another dtype."""
    if is_complex(output_dtype(name, output, flags, flags.shape)):
        raise TypeError(f"{name}: Complex output type not supported")


def _morphed(
    name: str,
    dilations: list[bool],
    image: Any,
    structure: Any,
    iterations: int,
    mask: Any,
    output: Any,
    border_value: int,
    origin: Any,
    axes: Any,
) -> CLArray:
    """The image after `iterations` dilations for each true value in `dilations`, and erosions for each false one."""
    if not hasattr(iterations, "__index__"):
        raise TypeError(f"{name}: iterations parameter should be an integer, not {iterations!r}")
    flags = as_flags(name, image)
    steps = [_Step.of(name, dilates, flags.ndim, structure, origin, border_value, axes) for dilates in dilations]
    mask = None if mask is None else as_flags(name, mask, flags)
    if mask is not None and mask.shape != flags.shape:
        raise RuntimeError(f"{name}: mask and input must have equal sizes, not {mask.shape} and {flags.shape}")
    _check_output(name, output, flags)
    for step in steps:
        flags = _repeated(step, flags, mask, operator.index(iterations))
    return written_to(name, output, flags)


def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> CLArray:
    """Keep the elements at which all of the structure lies on non-zero ones.

    Only elements in `mask` may change. Fewer than one iteration repeats it until nothing changes. `brute_force` never
    changes the result, and has no effect.
    """
    return _morphed("binary_erosion", [False], input, structure, iterations, mask, output, border_value, origin, axes)


def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> CLArray:
    """Put the structure on each non-zero element. The arguments are as in `binary_erosion`."""
    return _morphed("binary_dilation", [True], input, structure, iterations, mask, output, border_value, origin, axes)


def binary_opening(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> CLArray:
    """Erosions and then as many dilations, which removes what is smaller than the structure."""
    return _morphed(
        "binary_opening", [False, True], input, structure, iterations, mask, output, border_value, origin, axes
    )


def binary_closing(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> CLArray:
    """Dilations and then as many erosions, which fills gaps that are smaller than the structure."""
    return _morphed(
        "binary_closing", [True, False], input, structure, iterations, mask, output, border_value, origin, axes
    )


def binary_propagation(
    input: Any,
    structure: Any = None,
    mask: Any = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> CLArray:
    """Dilate within `mask` until nothing changes."""
    return _morphed("binary_propagation", [True], input, structure, -1, mask, output, border_value, origin, axes)


def binary_fill_holes(
    input: Any, structure: Any = None, output: Any = None, origin: Any = 0, *, axes: Any = None
) -> CLArray | None:
    """Fill the zeros that cannot be reached from outside the image. With an `output` array, it returns None."""
    name = "binary_fill_holes"
    flags = as_flags(name, input)
    step = _Step.of(name, True, flags.ndim, structure, origin, 1, axes)
    _check_output(name, output, flags)
    filled = written_to(name, output, ~_repeated(step, zeros_like(flags), ~flags, -1))
    return None if filled is output else filled


def binary_hit_or_miss(
    input: Any,
    structure1: Any = None,
    structure2: Any = None,
    output: Any = None,
    origin1: Any = 0,
    origin2: Any = None,
    *,
    axes: Any = None,
) -> CLArray | None:
    """Where `structure1` lies on non-zero elements and `structure2` on zeros. With an `output` array, None."""
    name = "binary_hit_or_miss"
    flags = as_flags(name, input)
    structure1 = as_structure(structure1, len(chosen_axes(name, axes, flags.ndim)))
    structure2 = ~structure1 if structure2 is None else structure2
    hit = _Step.of(name, False, flags.ndim, structure1, origin1, 0, axes)
    miss = _Step.of(name, False, flags.ndim, structure2, origin1 if origin2 is None else origin2, 1, axes)
    _check_output(name, output, flags)
    found = written_to(name, output, hit.apply(flags) & miss.apply(~flags))
    return None if found is output else found
