"""`polyval`, `polyfit`, `roots` and their kin."""

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca

# Of a namespace and two vectors, of lengths 9 and 4.
CALLS = {
    "values": lambda xp, p, q: [xp.polyval(p, q), xp.polyval([1, 2], p[0]), xp.vander(q), xp.vander(p, 3, True)],
    "arithmetic": lambda xp, p, q: [xp.polyadd(q, p), xp.polysub(p, 1), xp.polymul(p, q), *xp.polydiv(p, q)],
    "calculus": lambda xp, p, q: [xp.polyder(p, 2), xp.polyder(q, 5), xp.polyint(p), xp.polyint(p, 2, q[:2])],
    "poly": lambda xp, p, q: [xp.poly(q), xp.poly(p.reshape(3, 3))],
    "roots": lambda xp, p, q: [xp.sort(abs(xp.roots(q)))],
    "fits": lambda xp, p, q: [
        xp.polyfit(p, xp.sin(p), 3),
        *xp.polyfit(p, xp.stack([p**3, xp.cos(p)], 1), 2, w=p * p + 1, cov=True),
        xp.polyfit(p, xp.sin(p), 1, cov="unscaled")[1],
    ],
}
FACTORISING = ("poly", "roots", "fits")


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.slow] * (x in FACTORISING)) for x in CALLS])
def test_as_in_numpy(name, rng):
    compare(CALLS[name], sample(rng, 9, "float64"), sample(rng, 4, "float64"), ulps=1024, scale=1)


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_gradients_and_batches(name, rng):
    def joined(xp, p, q):
        return xp.concatenate(CALLS[name](xp, p, q), None)

    p, q = sample(rng, (2, 9), "float64"), sample(rng, (2, 4), "float64")
    check_gradients(joined, p[0], q[0], tolerance=1e-5)
    expected = np.stack([joined(np, *pair) for pair in zip(p, q, strict=True)])
    assert_same(ca.jit(ca.vmap(lambda p, q: joined(ca, p, q)))(p, q), expected, ulps=1024, scale=1)


@pytest.mark.slow
def test_zeros_integers_and_empty_polynomials():
    compare(
        lambda xp: [
            xp.polymul([0, 0, 1, 2], [0, 3]),
            *xp.polydiv([1, 0, -1], [1, 1]),
            *xp.polydiv([1, 2], [1, 2, 3]),
            *xp.polydiv([1, 2], 4),
            xp.polyval([], [1, 2]),
            xp.polyder([3, 2, 1]),
            xp.vander([1, 2], 0),
            xp.poly([]),
            xp.poly([1j, 2, -1j]),
            xp.poly([1j, 2]),
            xp.sort(xp.roots([0, 1, -3, 2, 0, 0])),
            *(xp.roots(p) for p in ([], [0, 0], [3], [3, 0], [2, 1j])),
        ],
        ulps=16,
        scale=1,
    )


@pytest.mark.slow
def test_small_roots_survive_beside_large_ones():
    # Unscaled, the smallest of these is wrong in its third digit. NumPy's own error is 5e-12.
    exact = np.logspace(-12, 12, 7)
    np.testing.assert_allclose(ca.sort(ca.roots(np.poly(exact))).get(), exact, rtol=1e-10)
    assert_same(abs(ca.roots(np.r_[1, np.zeros(6), -(2.0**-140)])), np.full(7, 2.0**-20), ulps=32)
    with pytest.raises(ValueError, match="leading"):
        ca.grad(lambda p: abs(ca.roots(p)).sum())(np.array([0.0, 1, 2]))
    with pytest.raises(np.linalg.LinAlgError):
        ca.roots(np.array([1, np.nan, 2]))


@pytest.mark.slow
def test_a_fit_reports_on_itself(rng):
    x, y = sample(rng, (2, 5001), "float64")
    *arrays, rcond = ca.polyfit(x, y, 2, full=True)
    *expected, numpys = np.polyfit(x, y, 2, full=True)
    assert rcond == numpys
    for ours, theirs in zip(arrays, expected, strict=True):
        np.testing.assert_allclose(ours.get(), theirs, rtol=1e-9)
    with pytest.warns(np.exceptions.RankWarning):
        ca.polyfit([1, 1, 2], [1, 2, 3], 2)


def test_bad_arguments():
    for error, call in [
        (TypeError, lambda: ca.polyfit([1, 2], [1], 1)),
        (ValueError, lambda: ca.polyfit([1, 2], [1, 2], -1)),
        (ValueError, lambda: ca.polyfit([1, 2], [1, 2], 1, cov=True)),
        (ValueError, lambda: ca.roots([[1, 2]])),
        (ValueError, lambda: ca.poly([[1, 2]])),
        (ValueError, lambda: ca.polyder([1], -1)),
        (ValueError, lambda: ca.polyint([1], 3, [1, 2])),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_fit_in_float32_holds_at_any_scale(basic_device, unit):
    t = np.linspace(-1, 1, 9, dtype="float32")
    fitted = ca.polyfit(t * unit, np.polyval([1, 2, 3, 4], t).astype("float32"), 3)
    np.testing.assert_allclose(fitted.get() * unit ** np.arange(3, -1, -1), [1, 2, 3, 4], rtol=1e-4)
