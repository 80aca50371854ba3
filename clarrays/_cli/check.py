"""`python -m clarrays check`: every primitive against NumPy, on the user's own device."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from tqdm import tqdm

import clarrays as ca
from clarrays._cli import (
    ndimage_filters,
    ndimage_interpolation,
    ndimage_regions,
    science_cases,
    signal_filtering,
    signal_peaks,
)
from clarrays._core.dtypes import is_inexact
from clarrays._tuning import references

# Takes a namespace, a float32 matrix of values in (-2, 2), and for each of its columns, the index of some column.
Case = Callable[[Any, Any, Any], Any]
SHAPE = (601, 1003)  # many work-groups, and no whole number of tiles
_TOLERANCE = 1e-4  # of a result's largest value. A faulty kernel misses by far more than rounding


def _written(x: Any, write: Callable[[Any], object]) -> Any:
    write(x)
    return x


def _sparse(xp: Any, x: Any, block: tuple[int, int]) -> Any:
    pruned = xp.where(x > 1.5, x, 0)[: x.shape[0] // 4 * 4, : x.shape[1] // 4 * 4]
    return pruned if xp is np else ca.sparse.bsr_array(pruned, blocksize=block)


def _sparse_products(block: tuple[int, int]) -> Case:
    def case(xp: Any, x: Any, i: Any) -> Any:
        matrix = _sparse(xp, x, block)
        dense = x.T[: matrix.shape[1], : matrix.shape[0]]
        return matrix @ dense[:, :40], matrix @ dense[:, 0], dense[:9] @ matrix

    return case


def _selection(xp: Any, x: Any, i: Any) -> Any:
    """In rows that one group searches, and in one that several share."""
    results = []
    for rows in (xp.resize(x, (2, 2501)), xp.resize(x, max(x.size, 33_001))):
        kth = [3, 1200, -2]
        order = np.argsort(-rows, stable=True)[..., :20] if xp is np else ca.top_k(rows, 20)[1]
        parted = xp.partition(rows, kth)
        results += [order, parted[..., kth], xp.sort(parted[..., :1200]), xp.median(rows, -1, keepdims=True)]
    return tuple(results)


def _sampled_product(xp: Any, x: Any, i: Any) -> Any:
    pattern = _sparse(xp, x, (1, 1))
    a, b = x[: pattern.shape[0], :20], x[:20, : pattern.shape[1]]
    return (a @ b) * (pattern != 0) if xp is np else ca.sparse.sddmm(pattern, a, b).toarray()


def _fused(function: Case) -> Case:
    return lambda xp, x, i: function(np, x, i) if xp is np else ca.jit(function)(ca, x, i)


def _softmax(xp: Any, x: Any, i: Any) -> Any:
    terms = xp.exp(x - x.max(1, keepdims=True))
    return terms / terms.sum(1, keepdims=True)


def _in_order(xp: Any, x: Any, i: Any) -> Any:
    with ca.deterministic():
        return _written(x[0], lambda y: xp.add.at(y, xp.tile(i % 7, 5), x[:5].ravel()))


def _gradient(xp: Any, x: Any, i: Any) -> Any:
    if xp is np:
        return 6 * x * np.bincount(i, minlength=len(i)).astype("float32")
    return ca.grad(lambda x: (ca.repeat(x[:, i], inner=(3, 1)) ** 2).sum())(x)


def _gamma(xp: Any, x: Any, i: Any) -> Any:
    x = 5 * x[:20]
    return np.vectorize(math.lgamma, "f")(x) if xp is np else ca.special.gammaln(x)


def _random(xp: Any, x: Any, i: Any) -> Any:
    """The first numbers for one seed, which must be the same on every device."""
    return np.array([562, 618, 6, 634]) if xp is np else ca.random.default_rng(0).integers(1000, size=4)


def _squares(xp: Any, x: Any, n: int) -> Any:
    """Three well-conditioned matrices of n rows."""
    return xp.tile(x.ravel()[: 3 * n * n], 3 * n * n // x.size + 1)[: 3 * n * n].reshape(3, n, n) / n + 3 * xp.eye(
        n, dtype=x.dtype
    )


def eliminations(xp: Any, a: Any) -> Any:
    shuffled = a[:, ::-1]
    return xp.linalg.cholesky(a), xp.linalg.solve(shuffled, a[..., :2]), xp.linalg.det(shuffled / 3)


def orthogonal_factors(xp: Any, a: Any) -> Any:
    """The vectors are checked by what they multiply to, as their signs are free."""
    (values, vectors), (u, s, vh) = xp.linalg.eigh(a), xp.linalg.svd(a)
    return *xp.linalg.qr(a), values, vectors * values[:, None] @ vectors.conj().mT, s, u * s[:, None] @ vh


def general_eigenvalues(xp: Any, a: Any) -> Any:
    values, vectors = xp.linalg.eig(a)
    return (values**3).sum(1).real, (abs(a @ vectors / values[:, None]) ** 2).sum(1)


def of_squares(function: Callable[[Any, Any], Any], *sizes: int) -> Case:
    return lambda xp, x, i: tuple(result for n in sizes for result in function(xp, _squares(xp, x, n)))


def _loops(xp: Any, x: Any, i: Any) -> Any:
    """One whose columns are independent, one that a team shares, and one that runs step by step."""

    def repeated(step: Callable[[Any, Any], Any], start: Any) -> Any:
        return ca.fori_loop(0, 5, step, start) if xp is ca else reduce(lambda y, k: step(k, y), range(5), start)

    return (
        repeated(lambda k, y: xp.tanh(y[::-1] + x[k]), x[:3]),
        repeated(lambda k, y: xp.roll(y, 1) - y.mean(), x[0]),
        repeated(lambda k, y: xp.sort(x[k] - y), x[0]),
    )


def fourier_transforms(xp: Any, x: Any, i: Any) -> Any:
    """Along and across memory, by Bluestein's method, and in several passes."""
    fft = partial(xp.fft.fft, norm="ortho")
    return fft(x * 1j, 120), fft(x, axis=0), xp.fft.irfft(xp.fft.rfft(x, 2 * 67)), fft(x.ravel(), 8100)


def convolutions(xp: Any, x: Any, i: Any) -> Any:
    """By tiles and depthwise. Each gradient is checked by the sum that it must give with its own array."""
    images, results = x[:, :36].reshape(3, -1, 12), []
    for groups in (1, 12):
        w = x.ravel()[: 3 * 12 * 24 // groups].reshape(3, -1, 24)
        if xp is np:
            y = references.convolution(images, w, groups)
            results += [y, *[(y * y).sum()] * 2]
        else:
            y, pullback = ca.vjp(partial(ca.nn.conv, stride=2, padding=1, groups=groups), images, w)
            results += [y, *((own * gradient).sum() for own, gradient in zip((images, w), pullback(y), strict=True))]
    pairs = images[:, : images.shape[1] // 2 * 2].reshape(3, -1, 2, 12)
    return *results, *(
        (pairs.max(2), pairs.mean(2)) if xp is np else (ca.nn.max_pool(images, 2), ca.nn.avg_pool(images, 2))
    )


def attention(xp: Any, x: Any, i: Any, width: int = 12) -> Any:
    """Causal with its gradients, and one query against all the keys."""
    q, k, v, g = (x[:, start : start + width] for start in (0, 4, 8, 12))
    if xp is ca:
        result, pullback = ca.vjp(partial(ca.nn.attention, causal=True), q, k, v)
        return result, *pullback(g), ca.nn.attention(q[-1:], k, v)
    results = references.attention(q, k, v, g, np.tri(len(x), dtype=bool))
    return *results, results[0][-1:]


CASES: dict[str, Case] = {
    "arithmetic": lambda xp, x, i: (x * x[0] + 1, x / 3, i * i // 7 % 5),
    "transposed operands": lambda xp, x, i: x[:, : len(x)] + x[:, : len(x)].T,
    "transcendentals": lambda xp, x, i: (xp.exp(x), xp.sin(x), xp.log(abs(x)), abs(x) ** x),
    "casts": lambda xp, x, i: (x.astype("float16") * 3, x.astype("bfloat16") * 3, (x * 50).astype("int8"), x > 0),
    "complex numbers": lambda xp, x, i: xp.exp(x * 1j) / (x + 1j),
    "sums": lambda xp, x, i: (abs(x).sum(), x.sum(0), x.sum(1)),
    "extremes": lambda xp, x, i: (x.max(0), x.argmin(), x.argmax(0), x.argmax(1)),
    "scans": lambda xp, x, i: (x.cumsum(0), (x > 0).cumsum()),
    "segments": lambda xp, x, i: (xp.add.reduceat(x.ravel(), i * len(x)), xp.maximum.reduceat(x, i[:9], 1)),
    "repeat": lambda xp, x, i: (xp.tile(x, (2, 1)), xp.repeat(x, i % 3, 1)),
    "gather": lambda xp, x, i: (x[:, i], x.T[i]),
    "masks": lambda xp, x, i: (x[x > 0], *(x > 1).nonzero(), _written(x, lambda y: y.__setitem__(y > 0, -y[y > 0]))),
    "assignment": lambda xp, x, i: _written(x, lambda y: y.T.__setitem__(i, y.T * 2)),
    "atomic sums": lambda xp, x, i: _written(x, lambda y: xp.add.at(y.T, i % 11, y.T * 2)),
    "atomic extremes": lambda xp, x, i: _written(i.copy(), lambda y: xp.maximum.at(y, i % 11, i)),
    "ordered sums": _in_order,
    "updates in turn": lambda xp, x, i: _written(i.copy(), lambda y: xp.bitwise_xor.at(y, i % 11, i)),
    "sorting": lambda xp, x, i: (xp.sort(x[:, :50]), xp.sort(x, None), xp.argsort(x, None, stable=True)),
    "selection": _selection,
    "searching": lambda xp, x, i: xp.searchsorted(xp.sort(x[0]), x),
    "matrix products": lambda xp, x, i: (x @ x.T, x[:, :13].T @ x),
    "matrix × vector": lambda xp, x, i: (x @ x[0], x[:, 0] @ x, x.ravel() @ x.ravel()),
    "CSR products": _sparse_products((1, 1)),
    "BSR products": _sparse_products((4, 2)),
    "sampled products": _sampled_product,
    "gammaln": _gamma,
    "random bits": _random,
    "fused maps": _fused(lambda xp, x, i: (xp.tanh(x * x[0]) + 1, (x * x).sum(0))),
    "fused rows": _fused(_softmax),
    "fused patches and gathers": _fused(
        lambda xp, x, i: (xp.roll(x, 3, 1) + xp.pad(x, 1)[2:, :-2], (x[:, i // 2] * x).sum(1))
    ),
    "fused short sums": _fused(lambda xp, x, i: abs(x[:, None, :3] - x[None, :, :3]).sum(2) + 1),
    "fused products": _fused(
        lambda xp, x, i: (xp.tanh(x[:9] @ (x.T / 64)) + x[:, 0], x[1:10] @ x.T, x[2:11] @ x.T, x @ x[0] + 1)
    ),
    "gradients": _gradient,
    "loops": _loops,
}
SCIENCE_CASES: dict[str, Case] = {
    "probabilities": science_cases.probabilities,
    "Bessel functions": science_cases.bessel_functions,
    "distributions": science_cases.distributions,
    "sparse algebra": science_cases.sparse_algebra,
    "solvers": science_cases.solvers,
    "image filters": ndimage_filters.filters,
    "interpolation": ndimage_interpolation.interpolation,
    "labels": ndimage_regions.labels,
    "distance transforms": ndimage_regions.distances,
    "recursive filters": signal_filtering.recursions,
    "peaks": signal_peaks.prominences,
}
# These build many kernels. The matrices have sizes that are kept in registers, in local memory, and in blocks.
LONG_CASES: dict[str, Case] = {
    "eliminations": of_squares(eliminations, 3, 20, 300),
    "orthogonal factors": of_squares(orthogonal_factors, 3, 20, 300),
    "general eigenvalues": of_squares(general_eigenvalues, 20),
    "Fourier transforms": fourier_transforms,
    "convolutions": convolutions,
    "attention": attention,
    **SCIENCE_CASES,
}
DOUBLE_CASES: dict[str, Case] = {
    "float64 maps and sums": lambda xp, x, i: xp.exp(x.astype(float)).sum(1),
    "float64 products": lambda xp, x, i: x.astype(float) @ x.astype(float).T,
    "float64 atomic sums": lambda xp, x, i: _written(x[0].astype(float), lambda y: xp.add.at(y, i % 11, x[1])),
}


def fault_in(case: Case, shape: tuple[int, int] = SHAPE) -> str | None:
    """What is wrong with a case's results on the default device, if anything."""
    rng = np.random.default_rng(0)
    hosts = rng.uniform(-2, 2, shape).astype("float32"), rng.integers(0, shape[1], shape[1])
    found, expected = case(ca, *map(ca.asarray, hosts)), case(np, *hosts)
    pairs = zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]
    for which, (ours, theirs) in enumerate((x.get(), y) for x, y in pairs):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return f"result {which} is {ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}"
        is_right = (
            np.isclose(ours, theirs, 0, _TOLERANCE * abs(theirs).max()) if is_inexact(ours.dtype) else ours == theirs
        )
        if not is_right.all():
            first = tuple(map(int, np.argwhere(~is_right)[0]))
            return f"result {which} has {(~is_right).sum()} wrong values; at {first}, {ours[first]} for {theirs[first]}"
    return None


def check(description: str) -> bool:
    """Print a report on the default device, and return whether all is well."""
    cases, faults, start = (
        CASES | LONG_CASES | (DOUBLE_CASES if ca.default_device().has_float64 else {}),
        {},
        time.perf_counter(),
    )
    with tqdm(cases.items(), "checking", leave=False) as progress:
        for name, case in progress:
            progress.set_postfix_str(name)
            try:
                faults[name] = fault_in(case)
            except Exception as error:  # any failure belongs in the report
                faults[name] = f"{type(error).__name__}: {error}"
    failed = {name: fault for name, fault in faults.items() if fault}
    print(description)
    for name, fault in failed.items():
        print(f"FAILED {name}: {fault}")
    print(
        f"{len(cases) - len(failed)} of {len(cases)} checks agree with NumPy, in {time.perf_counter() - start:.0f} s."
    )
    return not failed
