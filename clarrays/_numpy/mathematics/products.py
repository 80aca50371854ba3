"""`matmul`, and the products that are built on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from clarrays._codegen.scalar import like
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import BFLOAT16, DType, inferred, is_complex, requested
from clarrays._core.layout import Layout, Shape, as_integers, broadcast_shapes, contiguous
from clarrays._core.op import Op
from clarrays._core.plan import Plan
from clarrays._core.stack import open_transforms
from clarrays._core.views import alignment, arranged, as_ndarray, as_scalar, layout_of, storage_of, with_layout
from clarrays._numpy.arguments import as_axes, as_output
from clarrays._numpy.creation.conversion import asarray, check_cast
from clarrays._numpy.creation.filled import zeros
from clarrays._numpy.host_outputs import is_on_host, through_device
from clarrays._numpy.indexing.functions import diagonal
from clarrays._numpy.manipulation.assignment import deliver
from clarrays._numpy.manipulation.shapes import moveaxis, reshape
from clarrays._numpy.operands import as_arrays
from clarrays._numpy.statistics.reductions import sum
from clarrays._numpy.ufuncs.arithmetic import multiply
from clarrays._primitives.matmul.op import Matmul
from clarrays._runtime.device import Device
from clarrays._runtime.settings import is_deterministic

# `matmul` for other kinds of matrix, keyed by a function that recognises such an operand. `_sparse` adds its own.
other_products: dict[Callable[[Any], bool], Callable[..., CLArray]] = {}


class _Call(NamedTuple):
    """A checked call of `matmul`, with its vectors seen as matrices."""

    op: Matmul
    a: Layout
    b: Layout
    out: Layout | None
    shape: Shape


def _product_dtype(a: DType, b: DType, out: DType | None, dtype: DType | None, casting: str) -> DType:
    """As in NumPy, but bfloat16 stays. NumPy widens it only because ml_dtypes has no loop for `matmul`."""
    if (np.result_type(a, b) if dtype is None else dtype) != BFLOAT16:
        return like(np.matmul)([a, b], out, dtype, casting)[-1]
    for source, target in [(a, BFLOAT16), (b, BFLOAT16), (BFLOAT16, BFLOAT16 if out is None else out)]:
        check_cast("matmul", source, target, casting)
    return BFLOAT16


@lru_cache(maxsize=1024)
def _checked(
    device: Device,
    a: Layout,
    b: Layout,
    out: Layout | None,
    dtype: DType | None,
    casting: str,
    ordered: bool,
    alignments: tuple[int, int],
) -> _Call:
    found = inferred(_product_dtype(a.dtype, b.dtype, out.dtype if out else None, dtype, casting), device)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-2:][0]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not fit (n?,k),(k,m?)->(n?,m?)")
    rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
    stack, core = broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]]), rows + columns
    a, b = a if rows else a.permuted([None, 0]), b if columns else b.permuted([0, None])
    op = Matmul(found, ordered, None, alignments)
    if out is None:
        return _Call(op, a, b, None, stack + core)

    # As in NumPy, the operands broadcast to the stack of `out`, which may lack leading axes of length one.
    depth = len(out.shape) - len(core)
    axes: list[int | None] = [*[None] * (len(stack) - depth), *range(depth)]
    axes += [depth if rows else None, len(out.shape) - 1 if columns else None]
    matrices = out.permuted(axes) if depth >= 0 and out.shape[depth:] == core else None
    if not matrices or any(
        size not in (1, full) for size, full in zip(stack[::-1], matrices.shape[-3::-1], strict=False)
    ):
        raise ValueError(f"matmul: the result has shape {stack + core}, but the output has shape {out.shape}")
    return _Call(op, a, b, matrices, out.shape)


@dataclass(frozen=True, eq=False)
class _EagerProduct(Op):
    """All of `matmul` with no options, so that its handling of vectors is planned by pattern too. It has no rules."""

    ordered: bool
    alignments: tuple[int, int]

    plans_by_pattern = True

    def __str__(self) -> str:
        return "matmul"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        call = _checked(device, *inputs, None, None, "same_kind", self.ordered, self.alignments)
        of_matrices = call.op.plan(device, (call.a, call.b), outs)
        return Plan(device, inputs, [contiguous(call.op.dtype, call.shape)], of_matrices.launches_on)


_eager_product = cache(_EagerProduct)


def matmul(
    a: Any, b: Any, /, out: Any = None, *, casting: str = "same_kind", dtype: DTypeLike | None = None
) -> CLArray:
    """The matrix product `a @ b` of vectors, matrices or stacks of them. One operand may be a sparse array.

    The kernel writes straight into `out`, whatever its strides and dtype, and `out` itself is returned.

    NumPy's `axes`, `axis`, `keepdims`, `order` and `signature` are not supported.
    """
    if type(a) is not CLArray or type(b) is not CLArray:
        for takes, product in other_products.items():
            if takes(a) or takes(b):
                return product(a, b, out, casting=casting, dtype=dtype)
        a, b = as_arrays([a, b])
    left, right = layout_of(a), layout_of(b)
    if out is dtype is None and casting == "same_kind" and left.size and not open_transforms:
        has_vector = len(left.shape) + len(right.shape) < 4  # and so no tiles, which alone care about alignment
        return bind(_eager_product(is_deterministic(), (1, 1) if has_vector else (alignment(a), alignment(b))), (a, b))
    if is_on_host(out):
        return through_device("matmul", lambda copy: matmul(a, b, copy, casting=casting, dtype=dtype), [out], [a])
    out, device = as_output("matmul", out), storage_of(a).device
    asked = None if dtype is None else requested(dtype, device)
    call = _checked(
        device,
        left,
        right,
        None if out is None else layout_of(out),
        asked,
        casting,
        is_deterministic(),
        (alignment(a), alignment(b)),
    )
    if not call.a.shape[-1]:
        return deliver("matmul", zeros(call.shape, call.op.dtype, device=device), out)
    matrices = with_layout(a, call.a), with_layout(b, call.b)
    if out is not None and call.out:
        bind(call.op, matrices, with_layout(out, call.out))
        return out
    result = bind(call.op, matrices)
    return result if result.shape == call.shape else as_scalar(reshape(result, call.shape))


def vecdot(
    a: Any, b: Any, /, out: Any = None, *, axis: int = -1, casting: str = "same_kind", dtype: DTypeLike | None = None
) -> CLArray:
    """The dot products of the vectors along `axis`, with `a` conjugated. The other axes broadcast.

    NumPy's `axes`, `keepdims`, `order` and `signature` are not supported.
    """
    if is_on_host(out):
        return through_device(
            "vecdot", lambda copy: vecdot(a, b, copy, axis=axis, casting=casting, dtype=dtype), [out], [a, b]
        )
    (a, b), out = as_arrays([a, b]), as_output("vecdot", out)
    if not a.ndim or not b.ndim:
        raise ValueError(f"vecdot: needs vectors, not shapes {a.shape} and {b.shape}")
    rows = moveaxis(a.conj() if is_complex(a.dtype) else a, axis, -1)[..., None, :]
    target = None if out is None else as_ndarray(out)[..., None, None]
    result = matmul(rows, moveaxis(b, axis, -1)[..., None], target, casting=casting, dtype=dtype)
    return as_scalar(result[..., 0, 0]) if out is None else out


def matvec(
    a: Any, b: Any, /, out: Any = None, *, casting: str = "same_kind", dtype: DTypeLike | None = None
) -> CLArray:
    """Each matrix of `a` times a vector along the last axis of `b`. The other axes broadcast.

    NumPy's `axes`, `order` and `signature` are not supported.
    """
    if is_on_host(out):
        return through_device("matvec", lambda copy: matvec(a, b, copy, casting=casting, dtype=dtype), [out], [a, b])
    (a, b), out = as_arrays([a, b]), as_output("matvec", out)
    if a.ndim < 2 or a.shape[-1:] != b.shape[-1:]:
        raise ValueError(f"matvec: shapes {a.shape} and {b.shape} do not fit (m,n),(n)->(m)")
    result = matmul(a, b[..., None], None if out is None else out[..., None], casting=casting, dtype=dtype)
    return result[..., 0] if out is None else out


def vecmat(
    a: Any, b: Any, /, out: Any = None, *, casting: str = "same_kind", dtype: DTypeLike | None = None
) -> CLArray:
    """Each vector along the last axis of `a`, conjugated, times a matrix of `b`. The other axes broadcast.

    NumPy's `axes`, `order` and `signature` are not supported.
    """
    if is_on_host(out):
        return through_device("vecmat", lambda copy: vecmat(a, b, copy, casting=casting, dtype=dtype), [out], [a, b])
    (a, b), out = as_arrays([a, b]), as_output("vecmat", out)
    if b.ndim < 2 or a.shape[-1:] != b.shape[-2:-1]:
        raise ValueError(f"vecmat: shapes {a.shape} and {b.shape} do not fit (n),(n,m)->(m)")
    return matvec(b.mT, a.conj() if is_complex(a.dtype) else a, out, casting=casting, dtype=dtype)


def tensordot(a: Any, b: Any, axes: Any = 2) -> CLArray:
    """The sum of products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""
    a, b = as_arrays([a, b])
    if not isinstance(axes, tuple | list) and np.ndim(axes) == 0:
        (count,) = as_integers(axes)
        axes = range(-count, 0), range(count)
    first, second = as_axes(axes[0], a.ndim), as_axes(axes[1], b.ndim)
    summed = [a.shape[axis] for axis in first]
    if summed != [b.shape[axis] for axis in second]:
        raise ValueError(f"tensordot: axes {first} of shape {a.shape} do not match axes {second} of shape {b.shape}")
    a, b = moveaxis(a, first, range(-len(first), 0)), moveaxis(b, second, range(len(second)))
    rows, columns, k = a.shape[: a.ndim - len(first)], b.shape[len(second) :], math.prod(summed)
    return reshape(reshape(a, (math.prod(rows), k)) @ reshape(b, (k, math.prod(columns))), rows + columns)


def dot(a: Any, b: Any, out: Any = None) -> CLArray:
    """The sum of products over the last axis of `a` and the second to last axis of `b` (the only axis of a vector)."""
    if type(a) is type(b) is CLArray and a.ndim and 0 < b.ndim <= 2:
        return matmul(a, b, out)
    a, b = as_arrays([a, b])
    if not a.ndim or not b.ndim:
        return multiply(a, b, out=out)
    if b.ndim <= 2 or a.ndim == 1:
        return matmul(a, b, out)
    return deliver("dot", tensordot(a, b, (-1, -2)), out, "same_kind")


def inner(a: Any, b: Any, /) -> CLArray:
    """The sum of products over the last axis of each, with no conjugation."""
    a, b = as_arrays([a, b])
    return as_scalar(tensordot(a, b, (-1, -1))) if a.ndim and b.ndim else multiply(a, b)


def outer(a: Any, b: Any, out: Any = None) -> CLArray:
    """The product of every element of `a` with every element of `b`, as a matrix."""
    a, b = as_arrays([a, b])
    column, row = (x if x.ndim == 1 else reshape(x, x.size) for x in (a, b))
    column = arranged(column, (0, None))
    return multiply(column, row) if out is None else multiply(column, row, out=out)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Any = None
) -> CLArray:
    """The sum along a diagonal of the matrices in `axis1` and `axis2`."""
    return sum(diagonal(asarray(a), offset, axis1, axis2), -1, dtype, out)


def vdot(a: Any, b: Any, /) -> CLArray:
    """The sum of `conj(a) * b`, over both flattened."""
    return vecdot(*(reshape(x, -1) for x in as_arrays([a, b])))


def kron(a: Any, b: Any) -> CLArray:
    """The Kronecker product: an array of blocks, each of which is `b` times one element of `a`."""
    a, b = as_arrays([a, b])
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (rank - x.ndim) + x.shape for x in (a, b)), strict=True))
    left = reshape(a, [size for own, _ in pairs for size in (own, 1)])
    right = reshape(b, [size for _, own in pairs for size in (1, own)])
    return reshape(left * right, [rows * columns for rows, columns in pairs])
