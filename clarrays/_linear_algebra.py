"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import inferred, requested
from clarrays._core.layout import broadcast_shapes
from clarrays._creation import zeros
from clarrays._operands import as_arrays, as_output, deliver
from clarrays._primitives.matmul import Matmul
from clarrays._primitives.scalar import like

_DTYPES = like(np.matmul)


def matmul(
    a: Any, b: Any, /, out: Any = None, *, casting: str = "same_kind", dtype: DTypeLike | None = None
) -> CLArray:
    """The matrix product `a @ b`, written straight into `out` if that is given."""
    (a, b), out = as_arrays([a, b]), as_output("matmul", out)
    asked = None if dtype is None else requested(dtype, a.device)
    found = inferred(_DTYPES([a.dtype, b.dtype], None if out is None else out.dtype, asked, casting)[-1], a.device)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} do not fit (n?,k),(k,m?)->(n?,m?)")
    rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
    stack = broadcast_shapes("matmul", [a.shape[:-2], b.shape[:-2]])
    shape = (*stack, *rows, *columns)
    if out is not None and out.shape != shape:
        raise ValueError(f"matmul: the result has shape {shape}, but the output has shape {out.shape}")
    if not a.shape[-1]:
        return deliver("matmul", zeros(shape, found, device=a.device), out)
    matrices = a if rows else a[None], b if columns else b[:, None]
    if out is None:
        return bind(Matmul(found), matrices).reshape(shape)
    bind(Matmul(found), matrices, out.reshape(*stack, matrices[0].shape[-2], matrices[1].shape[-1]))
    return out
