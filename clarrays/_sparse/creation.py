"""Sparse arrays made of diagonals, and Kronecker products."""

from __future__ import annotations

import operator
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_exact, requested_or_default
from clarrays._core.layout import ShapeLike, as_integers
from clarrays._core.views import broadcast_view
from clarrays._numpy.arguments import device_of
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import ones
from clarrays._numpy.data_types import result_type
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._runtime.device import Device
from clarrays._runtime.selection import DeviceLike, find_device
from clarrays._sparse.analysis import AnalysedPattern
from clarrays._sparse.arrays import SparseArray
from clarrays._sparse.base import is_sparse_array
from clarrays._sparse.coordinates import Coordinates
from clarrays._sparse.entries import Pair, expanded, index_dtype, taken
from clarrays._sparse.formats import coo_array, csr_array
from clarrays._sparse.kept_zeros import harmless
from clarrays._sparse.positions import derived
from clarrays._sparse.validation import as_pair


def _length(name: str, shape: Pair, offset: int) -> int:
    length = min(shape[0] + offset, shape[1] - offset, *shape)
    if length < 0:
        raise ValueError(f"{name}: offset {offset} is outside a matrix of shape {shape}")
    return length


def _banded(
    shape: Pair, offsets: tuple[int, ...], lengths: tuple[int, ...], device: Device
) -> tuple[AnalysedPattern, CLArray | None]:
    """The pattern with these diagonals, and the index of each of its entries among the diagonals' joined values."""
    shifts, counts = (asarray(np.array(x, index_dtype(*shape)), device=device) for x in (offsets, lengths))
    diagonals, rows = expanded(-shifts * (shifts < 0), counts, sum(lengths))
    return Coordinates(rows, rows + taken(shifts, diagonals), shape).by_rows


def _of_diagonals(name: str, diagonals: dict[int, CLArray], shape: Pair, device: Device) -> csr_array:
    """`diagonals` are vectors of one dtype, by offset."""
    offsets, parts = tuple(sorted(diagonals)), []
    for offset in offsets:
        values, length = diagonals[offset], _length(name, shape, offset)
        if values.ndim != 1 or (values.size < length and values.size != 1):
            raise ValueError(
                f"{name}: the diagonal at offset {offset} of a matrix of shape {shape} needs {length} values or one, "
                f"not shape {values.shape}"
            )
        parts.append(broadcast_view(values[:length], (length,)))
    pattern, order = derived(_banded, shape, offsets, tuple(part.size for part in parts), device)
    blocks = concatenate(parts)[:, None, None]
    return csr_array._of(pattern, blocks if order is None else taken(blocks, order))


def eye_array(
    m: int,
    n: int | None = None,
    *,
    k: int = 0,
    dtype: DTypeLike = float,
    format: str | None = None,
    device: DeviceLike | None = None,
) -> Any:
    """A sparse `m` × `n` matrix with ones at `[i, i + k]`. The default format is "csr", where SciPy's is "dia"."""
    shape, device = as_pair("shape", (m, m if n is None else n)), find_device(device)
    diagonals = {operator.index(k): ones(1, dtype, device=device)}
    return _of_diagonals("eye_array", diagonals, shape, device).asformat(format)


def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: ShapeLike | None = None,
    format: str | None = None,
    dtype: DTypeLike | EllipsisType | None = ...,
    device: DeviceLike | None = None,
) -> Any:
    """A sparse matrix with one diagonal, or one for each of `offsets`. A scalar fills its diagonal.

    The default `shape` is the square that fits the first diagonal. The default format is "csr", where SciPy's is "dia".
    As in SciPy, integers become floats unless a `dtype` is given; None keeps them.
    """
    device = find_device(device_of([diagonals]) if device is None else device)
    shifts, given = as_integers(offsets), [diagonals] if np.ndim(offsets) == 0 else list(diagonals)
    if len(given) != len(shifts) or not given:
        raise ValueError(f"diags_array: needs one diagonal for each offset, not {len(given)} for {len(shifts)}")
    if len(set(shifts)) < len(shifts):
        raise ValueError(f"diags_array: the offsets must differ, but they are {shifts}")
    vectors = [asarray(x, None if dtype is ... else dtype, device=device) for x in given]
    vectors = [x if x.ndim else x[None] for x in vectors]
    as_float = requested_or_default(None, float, device)
    common = result_type(*(as_float if dtype is ... and is_exact(x.dtype) else x.dtype for x in vectors))
    sizes = as_pair("shape", (len(vectors[0]) + abs(shifts[0]),) * 2 if shape is None else shape)
    by_offset = {shift: x.astype(common, copy=False) for shift, x in zip(shifts, vectors, strict=True)}
    return _of_diagonals("diags_array", by_offset, sizes, device)._tidied().asformat(format)


def _all_pairs(first: Coordinates, second: Coordinates) -> tuple[Coordinates, None]:
    shape = first.shape[0] * second.shape[0], first.shape[1] * second.shape[1]
    if max(shape) >= 2**63:
        raise ValueError(f"kron: the result's shape {shape} is too large for 64-bit indices")
    dtype = index_dtype(*shape, *second.shape)
    rows = first.block_rows.astype(dtype)[:, None] * second.shape[0] + second.block_rows.astype(dtype)
    columns = first.indices.astype(dtype)[:, None] * second.shape[1] + second.indices.astype(dtype)
    return Coordinates(rows.reshape(-1), columns.reshape(-1), shape), None


def kron(A: Any, B: Any, format: str | None = None) -> Any:
    """The Kronecker product of two sparse or dense matrices, as a sparse array.

    It is a sparse matrix if a factor is one of clarrays' and neither is a sparse array.
    The default format is always "coo". SciPy's is "bsr" if `B` is at least half full.
    """
    device = next((x.device for x in (A, B) if isinstance(x, SparseArray | CLArray)), None)
    a, b = (x._as("coo") if isinstance(x, SparseArray) else coo_array(x, device=device) for x in (A, B))
    b = a._beside("kron", b)
    coordinates, _ = derived(_all_pairs, a._pattern, b._pattern)
    x, y = a._blocks[:, None], b._blocks
    values = (harmless(x, y) if b._kept else x) * (harmless(y, x) if a._kept else y)
    has_array = any(map(is_sparse_array, (A, B)))
    kind = next((x._classes["coo"] for x in (A, B) if isinstance(x, SparseArray) and not has_array), coo_array)
    return kind._of(coordinates, values.reshape(values.size, 1, 1))._made_from(a, b, adds_zeros=True).asformat(format)
