"""`lstsq`, `pinv` and `polyfit` in float32 with no float64 at hand, against NumPy, which computes in float64."""

import numpy as np
import pytest
import scipy.linalg

import clarrays as ca
from clarrays import linalg

pytestmark = pytest.mark.usefixtures("basic_device")
YEARS = np.arange(2000, 2025)


def design(*columns):
    return np.stack(np.broadcast_arrays(*columns), 1).astype("float32")


def assert_close(found, expected, tolerance=1e-4):
    assert found.shape == expected.shape
    assert abs(found.get() - expected).max() <= tolerance * abs(expected).max()


def assert_as_numpy(a, rng, rcond=None, exact=None):
    """Each column matters to `b`, and each coefficient is also judged by its effect."""
    sizes, exact = abs(a).max(0), a.astype(np.result_type(a, float)) if exact is None else exact
    b = (a @ (rng.standard_normal(len(sizes)) / sizes) + rng.standard_normal(len(a))).astype(a.dtype)
    x, residuals, rank, _ = linalg.lstsq(a, b, rcond)
    expected = np.linalg.lstsq(exact, b, rcond)
    assert rank == expected[2]
    assert_close(x, expected[0])
    assert_close(x * sizes, expected[0] * sizes, 1e-3)
    np.testing.assert_allclose(residuals.get(), expected[1], rtol=1e-3)
    assert_close(linalg.pinv(a, rcond), np.linalg.pinv(exact, rcond or 1e-14))


def test_a_line_through_years():
    a, b = design(1, YEARS), np.float32(0.5 * (YEARS - 2000))
    x, _, rank, values = linalg.lstsq(a, b)
    np.testing.assert_allclose(x.get(), [-1000, 0.5], rtol=1e-6)
    np.testing.assert_allclose(values.get(), np.linalg.svdvals(a), rtol=1e-3)
    np.testing.assert_allclose(linalg.pinv(a).get() @ b, [-1000, 0.5], rtol=1e-5)
    assert (rank, linalg.matrix_rank(a)) == (2, np.linalg.matrix_rank(a))


@pytest.mark.parametrize("rcond", [None, 0, 1e-10, 1e-6, 1e-5])
def test_a_given_cutoff_is_numpys(rcond, rng):
    assert_as_numpy(design(1, YEARS), rng, rcond)
    assert_as_numpy(design(1e-4, YEARS), rng, rcond)


def test_ordinary_regressions(rng):
    assert_as_numpy(design(1, YEARS, YEARS**2), rng)
    assert_as_numpy(np.float32(rng.standard_normal((200, 5)) * [1e-5, 1, 1e5, 1e-3, 1e3]), rng)
    assert_as_numpy(design(1, 1.7e9 + 1e6 * rng.standard_normal(100)), rng)
    assert_as_numpy(design(1, YEARS).T, rng)


@pytest.mark.slow
def test_columns_that_differ_by_little_more_than_their_rounding():
    recent = np.tile(YEARS[-5:], 5)
    for a, b in [
        (design(1, recent, recent**2), (recent - 2022) ** 2),
        (design(1, 1e7 + YEARS), YEARS - 2000),
        (design(1, 1e8 + 8 * YEARS), YEARS - 2000),  # past NumPy's own cutoff
        (np.vander(np.linspace(0, 1, 25), 10).astype("float32"), np.sin(np.arange(25) / 2)),
    ]:
        x, _, rank, _ = linalg.lstsq(a, np.float32(b))
        expected = np.linalg.lstsq(a, np.float32(b))
        assert rank == expected[2]
        assert_close(x, expected[0], 1e-3)
        assert_close(linalg.pinv(a), np.linalg.pinv(a), 1e-2)


@pytest.mark.slow
def test_long_and_broad_regressions(rng):
    years, flag, z = rng.choice(YEARS, 100_000), rng.integers(0, 2, 100_000), rng.standard_normal(100_000)
    assert_as_numpy(design(1, years), rng)
    assert_as_numpy(design(1, flag, 1 - flag, years, z * 2**12, z * 2**13), rng)
    assert_as_numpy(np.float32(rng.standard_normal((300, 100)) * np.logspace(-5, 5, 100)), rng)


def test_dependent_columns_give_the_shortest_solution(rng):
    flag, z = rng.integers(0, 2, 25), rng.standard_normal(25)
    assert_as_numpy(design(1, flag, 1 - flag, YEARS), rng)
    assert_as_numpy(design(1, flag, 1 - flag, z * 2**-20), rng)
    assert_as_numpy(design(1, flag, 1 - flag, z * 2**14, z * 2**15), rng)
    assert_as_numpy(design(z, z * 2**20), rng)
    for m, rank, n in [(3, 1, 3), (25, 3, 8), (8, 3, 25)]:  # dependent only but for their rounding
        left, right = rng.standard_normal((m, rank), "float32"), rng.standard_normal((rank, n), "float32")
        assert_as_numpy(left @ right, rng, exact=left.astype(float) @ right)


def test_a_given_cutoff_reaches_below_the_rounding_of_the_elements():
    a = np.float32(scipy.linalg.hilbert(6))
    assert_close(linalg.pinv(a, 1e-12), np.linalg.pinv(a, 1e-12), 1e-2)
    assert_close(linalg.pinv(np.float32([[1, 0], [0, 1e-20]])), np.diag([1, 0]))


@pytest.mark.slow
def test_complex_regressions(rng):
    a = np.complex64(design(1, YEARS, YEARS) * [1j, 1 + 1j, 2])
    assert_as_numpy(a, rng)
    assert_as_numpy(a[:, :2].T, rng)


@pytest.mark.slow
def test_a_mixed_stack_under_jit_and_vmap(rng):
    stack = np.stack([design(1, YEARS), design(1, YEARS - 2012), design(YEARS, YEARS), design(0, 0 * YEARS)])
    expected = np.linalg.pinv(stack)
    for function in (linalg.pinv, ca.vmap(linalg.pinv), ca.jit(linalg.pinv)):
        for found, own in zip(function(stack), expected, strict=True):
            assert_close(found, own)


def test_a_polynomial_through_years(rng):
    y = np.float32(0.5 * (YEARS - 2000) + rng.standard_normal(25))
    for x in (YEARS, np.float32(YEARS)):
        for found, expected in zip(ca.polyfit(x, y, 1, cov=True), np.polyfit(x, y, 1, cov=True), strict=True):
            np.testing.assert_allclose(found.get(), expected, rtol=1e-3)
    y = np.float32((YEARS - 2010) ** 2)
    np.testing.assert_allclose(ca.polyfit(YEARS, y, 2).get(), np.polyfit(YEARS, y, 2), rtol=1e-3)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("kind", ["tall", "wide", "dependent", "years"])
@pytest.mark.parametrize("name", ["pinv", "lstsq"])
def test_derivatives_at_any_scale(name, kind, rng):
    a = design(1, YEARS) if kind == "years" else np.float32(rng.integers(-9, 10, (25, 2)))
    a = a.T if kind == "wide" else a[:, [0, 0]] if kind == "dependent" else a
    b, direction = (rng.standard_normal(shape, "float32") for shape in (len(a), a.shape))

    def f(xp, a, b):
        rcond = 1e-4 if xp is np and kind == "dependent" else None  # so that a difference keeps the rank
        return xp.linalg.pinv(a, rcond) if name == "pinv" else xp.linalg.lstsq(a, b, rcond)[0]

    def slope(direction):
        ahead, behind = (f(np, a + step * direction.astype(float), b) for step in (1e-7, -1e-7))
        return (ahead - behind) / 2e-7

    weights = rng.standard_normal(f(np, a, b).shape, "float32")
    gradient = np.reshape([(slope(x) * weights).sum() for x in np.eye(a.size).reshape(-1, *a.shape)], a.shape)
    for scale in (1, 2.0**50, 2.0**-50):
        at, function = a * scale, lambda a, scale=scale: f(ca, a, b * scale)
        unit = 1 / scale if name == "pinv" else 1
        assert_close(ca.vjp(function, at)[1](weights)[0], gradient * unit / scale, 1e-3)
        assert_close(ca.jvp(function, (at,), (direction * scale,))[1], slope(direction) * unit, 1e-3)
