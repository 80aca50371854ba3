"""Structures, which say what a pixel's neighbours are. They choose kernels, so they are NumPy arrays."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import BOOL, is_complex
from clarrays._core.host_reads import note_host_input, worked_out
from clarrays._ndimage.arguments import per_axis
from clarrays._numpy.creation.conversion import asarray


def as_flags(name: str, image: Any, like: CLArray | None = None) -> CLArray:
    """Where a real image is not zero."""
    image = asarray(image, device=None if like is None else like.device)
    if is_complex(image.dtype):
        raise TypeError(f"{name}: Complex type not supported")
    return image.astype(BOOL, copy=False)


def as_structure(structure: Any, rank: int) -> np.ndarray:
    """A boolean array on the host. The default has the neighbours that share a face."""
    if structure is None:
        return generate_binary_structure(rank, 1)
    if isinstance(structure, CLArray):
        structure = worked_out(_on_host, structure, may_change=True).copy()
    elif isinstance(structure, np.ndarray):
        note_host_input(structure)
    return np.asarray(structure, bool)


def _on_host(structure: CLArray) -> np.ndarray:
    return _shared(structure.shape, structure.get().astype(bool).tobytes())


@lru_cache(maxsize=256)
def _shared(shape: tuple[int, ...], flags: bytes) -> np.ndarray:
    """`jit` keeps a trace for as long as it gets the very same object."""
    return np.frombuffer(flags, bool).reshape(shape)


def is_symmetric(structure: np.ndarray) -> bool:
    return np.array_equal(structure, np.flip(structure))


def generate_binary_structure(rank: int, connectivity: int) -> np.ndarray:
    """A NumPy array of three elements a side, true where at most `connectivity` coordinates are off the centre."""
    if rank < 1:
        return np.array(True)
    return np.asarray((np.indices((3,) * rank) != 1).sum(axis=0) <= max(connectivity, 1))


def iterate_structure(structure: Any, iterations: int, origin: Any = None) -> Any:
    """The NumPy structure with which one dilation does what `iterations` do with this one, and any origin for it."""
    grown = structure = as_structure(structure, 0)
    if iterations < 2:
        return structure.copy()
    for _ in range(iterations - 1):
        last, grown = grown, np.zeros(np.add(grown.shape, structure.shape) - 1, bool)
        for corner in np.argwhere(structure):
            grown[tuple(map(slice, corner, corner + last.shape))] |= last
    if origin is None:
        return grown
    return grown, [iterations * each for each in per_axis("iterate_structure", "origin", origin, structure.ndim)]
