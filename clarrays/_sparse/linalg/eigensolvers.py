"""`eigsh` and `svds`: their arguments, results and gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from clarrays._core.array import CLArray
from clarrays._core.dtypes import INT64, DType, inferred, is_complex
from clarrays._core.host_reads import refuse_if
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._core.views import has_values
from clarrays._linalg.decompositions import qr, svd
from clarrays._numpy.arguments import refuse_options
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.creation.filled import arange, eye, zeros_like
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite
from clarrays._primitives.map.filling import filled
from clarrays._runtime.device import Device
from clarrays._runtime.selection import use_device
from clarrays._sparse.linalg.arguments import (
    as_count,
    as_tolerance,
    as_vector,
    device_for,
    is_traced_or_batched,
    solved_in,
)
from clarrays._sparse.linalg.lanczos import Eigenpairs, Search, eigenpairs, noise
from clarrays._sparse.linalg.matrices import aslinearoperator
from clarrays._sparse.linalg.minres import Minres
from clarrays._sparse.linalg.operators import conjugated, dtype_of
from clarrays._sparse.linalg.solving import Solver, differentiated_places, has_failed, run_compiled
from clarrays._sparse.linalg.system import Problem, power_of_two
from clarrays._sparse.linalg.traced import TracedProduct
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.batching.vmap import vmap
from clarrays._transforms.control_flow.functions import cond
from clarrays._transforms.custom_rules.rules import Rules, called

_WIDEST_SPREAD = 32  # of singular values that are taken from AᴴA. Their errors grow by this factor at most
_VALUES, _VECTORS = 1, 2  # their places among the parts of `_followed`
_TIED = 100  # eigenvalues this many ε apart, beside the largest, have no vectors of their own


class ArpackError(RuntimeError):
    """The base of `ArpackNoConvergence`, under SciPy's name."""


class ArpackNoConvergence(ArpackError):
    """`eigsh` or `svds` did not converge.

    `eigenvalues` and `eigenvectors` are the pairs of `eigsh` that did. They are None under `jit`, `vmap` and loops.
    """

    def __init__(self, msg: str, eigenvalues: Any = None, eigenvectors: Any = None) -> None:
        super().__init__(msg)
        self.eigenvalues, self.eigenvectors = eigenvalues, eigenvectors


def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: Any = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: Any = 0,
    return_eigenvectors: bool = True,
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """`k` eigenvalues of a Hermitian `A`, ascending and with their repeats, and their eigenvectors as columns.

    `which` takes the largest or smallest in magnitude ("LM", "SM"), in value ("LA", "SA"), or half from each end
    ("BE"). "SM" needs a semidefinite `A`. `ncv` is the size of the basis, and `maxiter` the most restarts. A `tol` of 0
    asks for the dtype's accuracy. Raises `ArpackNoConvergence` if it does not converge.
    """
    given = {"M": M, "sigma": sigma, "Minv": Minv, "OPinv": OPinv}
    refuse_options("eigsh", **{name: x is not None for name, x in given.items()}, mode=mode != "normal")
    if which not in ("LM", "SM", "LA", "SA", "BE"):
        raise ValueError(f"eigsh: which must be 'LM', 'SM', 'LA', 'SA' or 'BE', not {which!r}")
    with use_device(device := device_for(v0, None, A)):
        A = aslinearoperator(A)
        size, dtype = A.shape[0], inferred(solved_in(dtype_of(A)), device)
        if A.shape[1] != size:
            raise ValueError(f"eigsh: A must be square, not of shape {A.shape}")
        search, operands = _settings("eigsh", size, dtype, device, k, which, ncv, v0, rng, tol, maxiter)
        product = TracedProduct.of("eigsh: A", A.matvec, size, dtype, device)
        found = _solve("eigsh", partial(run_compiled, _hermitian, search), (product, *operands), return_eigenvectors)
        message = "eigsh: which='SM' is not supported for a matrix with eigenvalues of both signs"
        refuse_if(found.is_interior, message, NotImplementedError)
        _require_convergence("eigsh", found)
        return (found.values, (found.vectors * _phases(found.vectors)).T) if return_eigenvectors else found.values


def svds(
    A: Any,
    k: int = 6,
    ncv: int | None = None,
    tol: Any = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: int | None = None,
    return_singular_vectors: bool | str = True,
    solver: str = "arpack",
    rng: Any = None,
    options: Any = None,
    *,
    random_state: Any = None,
) -> Any:
    """`(u, s, vh)` for the `k` largest singular values of `A`, which ascend. The other arguments are as in `eigsh`.

    Each value is accurate to a small multiple of ε times the largest. `return_singular_vectors` may be False for `s`
    alone, or "u" or "vh" for None in place of the other.
    """
    if which not in ("LM", "SM"):
        raise ValueError(f"svds: which must be 'LM' or 'SM', not {which!r}")
    if return_singular_vectors not in (True, False, "u", "vh"):
        raise ValueError(f"svds: return_singular_vectors must be a bool, 'u' or 'vh', not {return_singular_vectors!r}")
    refuse_options("svds", **{"which='SM'": which == "SM", f"solver={solver!r}": solver != "arpack"}, options=options)
    with use_device(device := device_for(v0, None, A)):
        A = aslinearoperator(A)
        dtype, is_wide = inferred(solved_in(dtype_of(A)), device), A.shape[0] < A.shape[1]
        (short, long), rng = sorted(A.shape), random_state if rng is None else rng
        search, operands = _settings("svds", short, dtype, device, k, "LA", ncv, v0, rng, tol, maxiter)
        forward, backward = (A.rmatvec, A.matvec) if is_wide else (A.matvec, A.rmatvec)
        sides = (partial(_bordered, forward, backward, long), long + short), (forward, short), (backward, long)
        products = [TracedProduct.of("svds: A", product, size, dtype, device) for product, size in sides]
        found = _solve(
            "svds", partial(run_compiled, _singular, search), (*products, *operands), return_singular_vectors
        )
        _require_convergence("svds", found)
        if not return_singular_vectors:
            return found.values
        vectors = found.vectors * (_phases(found.vectors) * math.sqrt(2))
        u, v = (vectors[:, long:], vectors[:, :long]) if is_wide else (vectors[:, :long], vectors[:, long:])
        return (
            None if return_singular_vectors == "vh" else u.T,
            found.values,
            None if return_singular_vectors == "u" else conjugated(v),
        )


def _settings(
    name: str, size: int, dtype: DType, device: Device, k: Any, which: str, ncv: Any, v0: Any, rng: Any, *limits: Any
) -> tuple[Search, tuple[Any, ...]]:
    """What fixes the trace, and the arrays that do not: the start, the seed, the tolerance and the most restarts."""
    (tol, maxiter), k = limits, as_count(f"{name}: k", k)
    if k > size:
        raise ValueError(f"{name}: k must be at most {size}, not {k}")
    width = max(2 * k + 8, 20) if ncv is None else as_count(f"{name}: ncv", ncv)
    if width <= k:
        raise ValueError(f"{name}: ncv must be greater than k, which is {k}, not {ncv}")
    count = 10 * size if maxiter is None else min(as_count(f"{name}: maxiter", maxiter), np.iinfo(INT64).max)
    seed = 0 if rng is None else int(np.random.default_rng(rng).integers(2**32))
    return Search(k, which, max(width, k + 4)), (  # the search for further copies needs some room
        None if v0 is None else as_vector(f"{name}: v0", asarray(v0), size, dtype),
        filled(device, np.dtype("uint32"), (), seed),
        as_tolerance(f"{name}: tol", tol, dtype, device),
        filled(device, INT64, (), count),
    )


def _require_convergence(name: str, found: Eigenpairs) -> None:
    message = f"{name}: no convergence; raise maxiter, ncv or tol, and check that A is finite"
    message += " and Hermitian" if name == "eigsh" else ", and that rmatvec is the adjoint of matvec"
    if name == "eigsh" and not is_traced_or_batched() and has_values(found.is_complete):
        if not found.is_complete:
            raise ArpackNoConvergence(message, found.values[found.has_converged], found.vectors[found.has_converged].T)
    else:
        refuse_if(~found.is_complete, message, ArpackNoConvergence)


def _phases(vectors: CLArray) -> Any:
    """They make each complex row's largest element real, as a gradient needs a vector to be well defined."""
    if not is_complex(vectors.dtype):
        return 1
    largest = vectors[arange(len(vectors), device=vectors.device), abs(vectors).argmax(1)][:, None]
    return largest.conj() / abs(largest)


def _hermitian(search: Search, A: TracedProduct, start: CLArray | None, seed: CLArray, *limits: CLArray) -> Eigenpairs:
    return eigenpairs(search, A, start, noise(A.size, seed, A.dtype), seed, *limits)


def _bordered(forward: Callable[..., CLArray], backward: Callable[..., CLArray], rows: int, x: CLArray) -> CLArray:
    """The product with [[0, A], [Aᴴ, 0]]. Each singular value is an eigenvalue of it, for u and v joined."""
    return concatenate([forward(x[rows:]), backward(x[:rows])])


def _singular(search: Search, bordered: TracedProduct, A: TracedProduct, adjoint: TracedProduct, *rest: Any) -> Any:
    """The largest eigenpairs of `bordered`, for a tall `A`. AᴴA gives them sooner, but rounds the small ones away."""
    start, seed, tol, maxiter = rest
    like = noise(A.size, seed, A.dtype)
    scale, inverse = power_of_two(abs(A(like)).max())
    squares = eigenpairs(search, lambda x: adjoint(A(x) * inverse) * inverse, start, like, seed, tol, maxiter)

    def unsquared() -> tuple[CLArray, CLArray]:
        found = _hermitian(search, bordered, None, seed, tol, maxiter)
        # The halves of a null vector may have any lengths. Those come last, so that they spoil no others.
        return qr(found.vectors[::-1, adjoint.size :].T)[0].T, found.is_complete

    is_spread = squares.values[0] * _WIDEST_SPREAD**2 < squares.values[-1]
    right, is_complete = cond(is_spread, unsquared, lambda: (squares.vectors, squares.is_complete))
    images = vmap(A)(right) * inverse
    u, values, mixes = svd(where(isfinite(images), images, 0).T, full_matrices=False)
    vectors = concatenate([u.T, conjugated(mixes) @ right], 1) * math.sqrt(0.5)
    return squares._replace(values=values[::-1] * scale, vectors=vectors[::-1], is_complete=is_complete)


def _solve(name: str, method: Callable[..., Eigenpairs], operands: tuple[Any, ...], has_vectors: Any) -> Eigenpairs:
    """`method(*operands)`, which are eigenpairs of the first operand, and are differentiated as such."""
    A, *_, tol, _ = operands
    found = method(*stop_gradient(operands))
    if not differentiated_places(A):
        return found
    parts = A, found.values, found.vectors, stop_gradient(tol)
    vectors = _followed(name, parts, _VECTORS) if has_vectors else found.vectors
    return found._replace(values=_followed(name, parts, _VALUES), vectors=vectors)


def _followed(name: str, parts: tuple[Any, ...], which: int) -> CLArray:
    """`parts[which]`, as a function of the operator. Each has its own rule, so that unused vectors cost no solves."""
    structure, places = outline(parts), differentiated_places(parts[0])

    def function(arrays: Sequence[CLArray]) -> list[CLArray]:
        return [with_leaves(structure, arrays)[which].copy()]

    def forward(arrays: Sequence[CLArray]) -> tuple[list[CLArray], Any]:
        own = with_leaves(structure, arrays)  # an outer gradient needs these rules too
        pair = [_followed(name, own, x) for x in (_VALUES, _VECTORS)]
        return [pair[which - _VALUES]], (list(arrays), *pair)

    def backward(residuals: Any, cotangents: Sequence[Any]) -> list[Any]:
        (arrays, values, vectors), (gradient,) = residuals, cotangents
        A, *_, tol = with_leaves(structure, arrays)
        if which == _VALUES:
            pulled = gradient[:, None] * vectors
        else:
            pulled = _through_vectors(name, A, values, vectors, gradient, tol)
        terms = [A.gradients(*pair, places) for pair in zip(vectors, pulled, strict=True)]
        found = {place: sum(term[place] for term in terms) for place in places}
        return list(map(found.get, range(len(arrays))))

    return called(Rules(name, function, forward, backward), leaves(parts))[0]


def _through_vectors(
    name: str, A: TracedProduct, values: CLArray, vectors: CLArray, gradients: CLArray, tol: CLArray
) -> Any:
    """`pinv(value - A) @ gradient` for each pair: directly within the span of `vectors`, and by MINRES outside it."""
    eps, device, largest = np.finfo(A.dtype).eps, values.device, stop_gradient(abs(values).max())
    is_own, gaps = eye(len(values), dtype=bool, device=device), values[:, None] - values
    message = f"{name}: no gradient through the vectors, as a value is repeated or too close to another"
    refuse_if((~is_own & (abs(gaps) <= _TIED * eps * largest)).any(), message, LinAlgError)
    shares = gradients @ conjugated(vectors).T
    limits = stop_gradient(tol + eps**0.75), zeros_like(tol), filled(device, INT64, (), 10 * A.size)

    def outside(value: CLArray, right: CLArray) -> tuple[CLArray, CLArray]:
        def shifted(x: CLArray) -> Any:  # the identity on the span keeps it regular
            inside = conjugated(vectors @ conjugated(x))
            return value * x - A(x) + (inside * (largest + (largest == 0) - value + values)) @ vectors

        problem = Problem(TracedProduct.of(f"{name}: A", shifted, A.size, A.dtype, device), None, right, None, *limits)
        y, info = Solver(name, Minres()).solve(problem)
        return y, has_failed(problem, y, info) & isfinite(right).all()

    rest, fails = vmap(outside)(values, gradients - shares @ vectors)
    refuse_if(fails.any(), message, LinAlgError)
    return where(is_own, 0, shares / where(is_own, 1, gaps)) @ vectors + rest
