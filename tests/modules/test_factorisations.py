"""The factorisations by LAPACK's test ratios: residuals and loss of orthogonality, in units of n·ε."""

import numpy as np
import pytest
import scipy.linalg
from helpers import sample

import clarrays as ca
from clarrays import linalg

MOST = 10  # LAPACK's own tests allow 30
IS_CPU = ca.default_device()._capabilities.is_serial
SIZES = [1, 3, 21, 131]  # in registers, in local memory, and by blocks


@pytest.fixture(
    params=["float32", *(pytest.param(x, marks=pytest.mark.slow) for x in ("float64", "complex64", "complex128"))]
)
def dtype(request):
    """A GPU runs them all. On a CPU, whose builds are slow, its own kernels and a GPU's each run a part."""
    is_disguised = request.node.get_closest_marker("gpu_kernels")
    chosen = ("float32", "complex128") if is_disguised else ("float32", "float64", "complex64")
    if IS_CPU and request.param not in chosen:
        pytest.skip("the other form runs this dtype")
    return request.param


def norm(x):
    return np.abs(x).sum(-2).max(-1)


def wide(x):
    x = x.get() if isinstance(x, ca.CLArray) else x
    return x.astype(np.result_type(x, float))


def adjoint(x):
    return x.conj().mT


def assert_small(difference, scale, dtype):
    ratios = norm(difference) / np.maximum(scale, 1e-300) / (max(difference.shape[-2:]) * np.finfo(dtype).eps)
    assert ratios.max() < MOST, f"ratios {ratios.round(1)}"


def assert_orthonormal(q):
    assert_small(adjoint(wide(q)) @ wide(q) - np.eye(q.shape[-1]), q.shape[-2] / q.shape[-1], q.dtype)


def unitary(rng, n, dtype):
    return np.linalg.qr(wide(sample(rng, (n, n), dtype)))[0]


def spectra(n, dtype):
    """Even, graded down to ε, one large value, two tight clusters, and half zero."""
    eps, steps = float(np.finfo(dtype).eps), np.arange(n)
    return [
        1 - steps / n,
        eps ** (steps / n),
        np.where(steps, eps**0.5, 1),
        1 + steps % 2 + steps * eps,
        1.0 * (steps < n / 2),
    ]


def with_extremes(matrices, dtype):
    """The first is repeated near overflow and near underflow. Returns the stack, and what each was scaled by."""
    info, first = np.finfo(dtype), matrices[0] / np.abs(matrices[0]).sum(-1).max()
    scales = np.array([1.0] * len(matrices) + [2.0 ** (info.maxexp - 6), 2.0 ** (info.minexp + info.nmant + 12)])
    return (np.stack([*matrices, first, first]) * scales[:, None, None]).astype(dtype), scales[:, None, None]


def general(rng, m, n, dtype):
    steps = min(m, n)
    made = [unitary(rng, m, dtype)[:, :steps] * s @ unitary(rng, n, dtype)[:steps] for s in spectra(steps, dtype)]
    random = wide(sample(rng, (m, n), dtype))
    graded = random * np.logspace(0, -12, n), random * np.logspace(-12, 0, m)[:, None]
    return with_extremes([random, *made, *graded, np.ones((m, n)), np.zeros((m, n)), np.eye(m, n)], dtype)


def regular(rng, n, dtype):
    stack, scales = general(rng, n, n, dtype)
    chosen = [0, 1, 3, 4, 6, 10, 11, 12]
    return stack[chosen], scales[chosen]


@pytest.mark.parametrize("n", SIZES)
def test_cholesky(n, dtype, rng, each_form):
    made = [(q := unitary(rng, n, dtype)) * s @ adjoint(q) for s in spectra(n, dtype)]
    a, scales = with_extremes([made[0], made[2], made[3], made[1] + 50 * n * np.finfo(dtype).eps * np.eye(n)], dtype)
    factor = linalg.cholesky(np.where(np.tri(n, dtype=bool), a, np.nan).astype(dtype))
    low = wide(factor) / np.sqrt(scales)
    assert factor.dtype == dtype
    assert not np.triu(low, 1).any()
    assert (low.diagonal(0, 1, 2).real > 0).all()
    assert_small(low @ adjoint(low) - a / scales, norm(a / scales), dtype)


@pytest.mark.parametrize(("n", "columns"), [(1, 1), (3, 2), (21, 1), (21, 300), (131, 5)])
def test_solve(n, columns, dtype, rng, each_form):
    a, scales = regular(rng, n, dtype)
    b = (a @ (sample(rng, (len(a), n, columns), dtype) / 4)).astype(dtype)
    x = wide(linalg.solve(a, b))
    assert_small(a / scales @ x - b / scales, norm(a / scales) * norm(x), dtype)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("shape", [(3, 3), (30, 21), (5, 40), (140, 131), (70, 300)])
def test_lu_factor(shape, dtype, rng, each_form):
    a, scales = general(rng, *shape, dtype)
    lu, pivots = linalg.lu_factor(a)
    steps, permuted = min(shape), wide(a) / scales
    for matrix, own in zip(permuted, pivots.get(), strict=True):
        for k, other in enumerate(own):
            matrix[[k, other]] = matrix[[other, k]]
    low = np.tril(wide(lu), -1)[..., :steps] + np.eye(shape[0], steps)
    assert np.abs(low).max() <= 2**0.5 + 1e-6
    assert_small(low @ (np.triu(wide(lu))[:, :steps] / scales) - permuted, norm(permuted), dtype)
    np.testing.assert_array_equal(pivots[0].get(), scipy.linalg.lu_factor(a[0])[1])


@pytest.mark.parametrize("n", SIZES)
def test_determinants(n, dtype, rng, each_form):
    a = sample(rng, (3, n, n), dtype) / n**0.5
    a[1] *= 2.0**60
    sign, logarithm = np.linalg.slogdet(wide(a))
    found, tolerance = linalg.slogdet(a), 300 * n * np.finfo(dtype).eps
    np.testing.assert_allclose(found.sign.get(), sign, atol=tolerance)
    np.testing.assert_allclose(found.logabsdet.get(), logarithm, rtol=tolerance / 100, atol=tolerance)
    np.testing.assert_allclose(linalg.det(a).get()[::2], np.linalg.det(wide(a)[::2]), rtol=tolerance)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (30, 21), (5, 40), (140, 101), (70, 150)])
def test_qr(shape, dtype, rng, each_form):
    a, scales = general(rng, *shape, dtype)
    for mode in ("reduced", "complete"):
        q, r = linalg.qr(a, mode)
        assert_orthonormal(q)
        assert not np.tril(wide(r), -1).any()
        assert_small(wide(q) @ (wide(r) / scales) - a / scales, norm(a / scales), dtype)
    tolerance = 100 * max(shape) * np.finfo(dtype).eps
    np.testing.assert_allclose(linalg.qr(a, "r").get()[0], np.linalg.qr(a[0], "r"), atol=tolerance)
    for found, expected in zip(linalg.qr(a, "raw"), np.linalg.qr(a[0], "raw"), strict=True):
        np.testing.assert_allclose(found.get()[0], expected, atol=tolerance)


def hermitian(rng, n, dtype):
    random, steps = wide(sample(rng, (n, n), dtype)), np.arange(n)
    made = [(q := unitary(rng, n, dtype)) * (s * (-1) ** (steps // 3)) @ adjoint(q) for s in spectra(n, dtype)]
    line, grading = np.eye(n, k=1) + np.eye(n, k=-1), np.logspace(0, -8, n)
    glued = np.diag(np.where(steps[1:] % 21, 1, 1e-6), 1)
    wilkinson = np.diag(abs(steps % 21 - 10)) + glued + glued.T  # its eigenvalues come in very close pairs
    random += adjoint(random)
    others = [line, wilkinson, random * np.outer(grading, grading), np.ones((n, n)), np.zeros((n, n)), np.eye(n)]
    return with_extremes([random, *made, *others], dtype)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("n", [*SIZES, 45])
def test_eigh(n, dtype, rng, each_form):
    a, scales = hermitian(rng, n, dtype)
    values, vectors = linalg.eigh(np.tril(a))
    unit, own = wide(a) / scales, wide(values)[:, None] / scales
    assert_orthonormal(vectors)
    assert (np.diff(own) >= 0).all()
    assert_small(wide(vectors) * own @ adjoint(wide(vectors)) - unit, norm(unit), dtype)
    alone = wide(linalg.eigvalsh(np.triu(a), "U"))[:, None] / scales
    assert_small(alone - np.linalg.eigvalsh(unit)[:, None], norm(unit), dtype)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (30, 21), (5, 40), (67, 67), (300, 9), (53, 90)])
def test_svd(shape, dtype, rng, each_form):
    a, scales = general(rng, *shape, dtype)
    u, values, vh = linalg.svd(a, full_matrices=max(shape) < 100)
    unit, own, steps = wide(a) / scales, wide(values)[:, None] / scales, min(shape)
    assert_orthonormal(u)
    assert_orthonormal(vh.mT)
    assert (np.diff(own) <= 0).all() and (own >= 0).all()
    assert_small(wide(u)[..., :steps] * own @ wide(vh)[:, :steps] - unit, norm(unit), dtype)
    alone = wide(linalg.svdvals(a))[:, None] / scales
    assert_small(alone - np.linalg.svdvals(unit)[:, None], np.linalg.norm(unit, 2, (1, 2)), dtype)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("n", [1, 2, 5, pytest.param(37, marks=pytest.mark.slow)])
def test_eig(n, dtype, rng, each_form):
    a, scales = general(rng, n, n, dtype)
    cycle, jordan = np.roll(np.eye(n), 1, 0), np.eye(n) + np.eye(n, k=-1)
    a, scales = np.concatenate([a, [cycle, jordan]]).astype(dtype), np.concatenate([scales, np.ones((2, 1, 1))])
    values, vectors = map(wide, linalg.eig(a))
    unit, own = wide(a) / scales, values[:, None] / scales
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=10 * np.finfo(dtype).eps)
    scale, (lapacks, their_vectors) = norm(unit) * norm(vectors), map(wide, scipy.linalg.eig(a[7]))
    # Balancing costs graded rows some of their residual, in LAPACK too.
    scale[7] += norm(unit[7] @ their_vectors - their_vectors * lapacks) / (n * np.finfo(dtype).eps)
    assert_small(unit @ vectors - vectors * own, scale, dtype)
    assert (values[-1] == 1).all()
    gaps = abs(wide(linalg.eigvals(a))[0, :, None] - np.linalg.eigvals(unit[0]))
    assert max(gaps.min(0).max(), gaps.min(1).max()) < 300 * n * np.finfo(dtype).eps
    if np.dtype(dtype).kind == "f":
        np.testing.assert_array_equal(np.sort(values), np.sort(values.conj()))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_matrices_that_many_groups_share(dtype, rng, each_form):
    a, tall = sample(rng, (611, 611), dtype), sample(rng, (2500, 45), dtype)
    definite = (a @ adjoint(a) + np.eye(611)).astype(dtype)
    low, x, (q, r) = wide(linalg.cholesky(definite)), wide(linalg.solve(a, a[:, :3] + 1)), linalg.qr(tall)
    assert_small(low @ adjoint(low) - definite, norm(definite), dtype)
    assert_small(a @ x - (a[:, :3] + 1), norm(a) * norm(x), dtype)
    assert_orthonormal(q)
    assert_small(wide(q) @ wide(r) - tall, norm(tall), dtype)
    values, vectors = linalg.eigh(definite[:420, :420])
    assert_orthonormal(vectors)
    assert_small(definite[:420, :420] @ wide(vectors) - wide(vectors) * wide(values), norm(definite), dtype)
