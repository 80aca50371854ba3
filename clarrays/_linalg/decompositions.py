"""`qr`, `eigh`, `eig` and `svd`, and their forms that give only values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from clarrays._core.array import CLArray
from clarrays._core.dtypes import DType, is_complex, real_part
from clarrays._core.views import broadcast_view
from clarrays._linalg.checks import as_matrices, require_success
from clarrays._linalg.matrix_parts import adjoint, hermitian_from_lower
from clarrays._linalg.spectral_ops import Eig, Eigh, Qr, Svd
from clarrays._numpy.creation.filled import eye, zeros
from clarrays._numpy.indexing.functions import take_along_axis
from clarrays._numpy.manipulation.joining import concatenate, roll
from clarrays._numpy.ufuncs.transcendental import sqrt
from clarrays._primitives.map.op import where


class QRResult(NamedTuple):
    """The orthonormal columns and the upper triangle."""

    Q: CLArray
    R: CLArray


class EighResult(NamedTuple):
    """The ascending eigenvalues, and the eigenvectors as columns."""

    eigenvalues: CLArray
    eigenvectors: CLArray


class EigResult(NamedTuple):
    """The eigenvalues, and the eigenvectors as columns."""

    eigenvalues: CLArray
    eigenvectors: CLArray


class SVDResult(NamedTuple):
    """The left vectors as columns, the descending singular values, and the right vectors as conjugated rows."""

    U: CLArray
    S: CLArray
    Vh: CLArray


def _identities(a: CLArray, rows: int, columns: int) -> CLArray:
    return broadcast_view(eye(rows, columns, dtype=a.dtype, device=a.device), (*a.shape[:-2], rows, columns)).copy()


def _no_values(a: CLArray, dtype: DType) -> CLArray:
    return zeros((*a.shape[:-2], min(a.shape[-2:])), dtype, device=a.device)


def _phase(x: CLArray) -> CLArray:
    safe = where(x == 0, 1, x)
    return safe / abs(safe)


def qr(a: Any, mode: str = "reduced") -> Any:
    """`Q` with orthonormal columns and an upper triangle `R`, whose product is `a`, by Householder's reflections.

    With "complete" `Q` is square. "r" gives `R` alone, and "raw" the transposed reflections and their scales.
    """
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"qr: mode must be 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    (a,) = as_matrices("qr", a)
    if a.size:
        results = Qr(mode)(a)
    elif mode == "raw":
        results = [a.copy(), _no_values(a, a.dtype)]
    else:
        inner = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
        results = [_identities(a, a.shape[-2], inner), a[..., :inner, :].copy()]
    return results[-1] if mode == "r" else (results[0].mT, results[1]) if mode == "raw" else QRResult(*results)


def _lower(name: str, a: Any, triangle_name: str) -> CLArray:
    """A matrix whose lower triangle is that of the Hermitian one."""
    if str(triangle_name).upper() not in ("L", "U"):
        raise ValueError(f"{name}: UPLO argument must be 'L' or 'U', not {triangle_name!r}")
    (x,) = as_matrices(name, a, square=True)
    return x if triangle_name.upper() == "L" else adjoint(x)


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The ascending eigenvalues and the eigenvectors of Hermitian matrices, read from their "L" or "U" triangle.

    A vector's sign may differ from NumPy's. A matrix that is not finite gives NaN.
    """
    a = _lower("eigh", a, UPLO)
    if not a.size:
        return EighResult(_no_values(a, real_part(a.dtype)), a.copy())
    values, vectors = Eigh(True)(a)
    return EighResult(values, vectors * _phase(vectors[..., :1, :]).conj() if is_complex(a.dtype) else vectors)


def eigvalsh(a: Any, UPLO: str = "L") -> CLArray:
    """The eigenvalues of `eigh` alone."""
    a = _lower("eigvalsh", a, UPLO)
    return Eigh(False)(a)[0] if a.size else _no_values(a, real_part(a.dtype))


def _general(name: str, a: Any, has_vectors: bool) -> list[CLArray]:
    (a,) = as_matrices(name, a, square=True)
    if not a.size:
        dtype = np.result_type(a.dtype, 1j)
        return [_no_values(a, dtype), a.astype(dtype)]
    values, failed, *vectors = Eig(has_vectors)(a)
    require_success(failed, name, "{} contains infs or NaNs, or its eigenvalues did not converge")
    return [values, *(_normalised(x, values, is_complex(a.dtype)) for x in vectors)]


def _normalised(vectors: CLArray, values: CLArray, was_complex: bool) -> CLArray:
    """As LAPACK's: of length one, and with the largest element real."""
    vectors = vectors / take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2)
    if not was_complex:
        side = values.imag[..., None, :]
        vectors = where(side == 0, vectors.real, where(side > 0, vectors, roll(vectors, 1, -1).conj()))
    return vectors / sqrt((vectors.real**2 + vectors.imag**2).sum(-2, keepdims=True))


def eig(a: Any) -> EigResult:
    """The eigenvalues and eigenvectors of square matrices, whose order and signs may differ from NumPy's.

    They are always complex, as in NumPy 2.5 and the array API standard.
    """
    return EigResult(*_general("eig", a, True))


def eigvals(a: Any) -> CLArray:
    """The eigenvalues of `eig` alone."""
    return _general("eigvals", a, False)[0]


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """`U`, the descending singular values `S`, and `Vh`, with `(U * S) @ Vh == a`. Without `compute_uv`, `S` alone.

    With `full_matrices`, `U` and `Vh` are completed to squares. A pair of vectors may differ from NumPy's in sign. With
    `hermitian`, only the lower triangle is read. A matrix that is not finite is a `LinAlgError`.
    """
    (a,) = as_matrices("svd", a, square=hermitian)
    (m, n), steps = a.shape[-2:], min(a.shape[-2:])
    if not a.size:
        values, (rows, columns) = _no_values(a, real_part(a.dtype)), (m, n) if full_matrices else (steps, steps)
        return SVDResult(_identities(a, m, rows), values, _identities(a, columns, n)) if compute_uv else values
    tall = hermitian_from_lower(a) if hermitian else a if m >= n else a.mT
    values, failed, *vectors = Svd(bool(compute_uv))(tall)
    require_success(failed, "svd", "SVD did not converge, as {} contains infs or NaNs")
    if not compute_uv:
        return values
    u, vh = vectors
    if is_complex(a.dtype):
        phase = _phase(vh[..., :1])
        u, vh = u * phase.mT, vh * phase.conj()
    if full_matrices and m != n:
        u = concatenate([u, Qr("complete")(u)[0][..., steps:]], -1)
    return SVDResult(u, values, vh) if m >= n else SVDResult(vh.mT, values, u.mT)


def svdvals(x: Any, /) -> CLArray:
    """The descending singular values of each matrix."""
    values: CLArray = svd(x, compute_uv=False)
    return values
