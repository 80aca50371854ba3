"""The distributions of vectors, by SciPy's distributions of their parts and of sums of those."""

import numpy as np
import pytest
from scipy import stats
from test_distributions import COUNT, assert_follows, each_precision, hypergeometric  # noqa: F401

import clarrays as ca
from clarrays.random import default_rng

COVARIANCE = np.array([[2, -1, 0.3], [-1, 1.5, 0], [0.3, 0, 0.5]])


@pytest.mark.sampled(1)
@pytest.mark.usefixtures("each_precision")
def test_dirichlet():
    for alpha in np.array([[0.5, 2, 7], [1e-3, 2e-3, 1e-4], [1e-30, 1e-30, 3e-30], [1e7, 2e7, 1e6]]):
        x = default_rng(1).dirichlet(alpha, COUNT).get()
        np.testing.assert_allclose(x.sum(-1), 1, rtol=1e-6)
        for part, a in zip(x.T, alpha, strict=True):
            assert_follows(np.where(part > 0.999, 1, part), stats.beta(a, alpha.sum() - a).cdf)


@pytest.mark.slow
def test_dirichlet_at_the_edges():
    rng = default_rng(2)
    assert rng.dirichlet([0, 3, 0], 2).tolist() == [[0, 1, 0]] * 2 and rng.dirichlet([0, 0]).tolist() == [0, 0]
    assert rng.dirichlet([], (2, 3)).shape == (2, 3, 0)
    assert all(ca.isnan(rng.dirichlet(ca.asarray([1, bad]), 9)).all() for bad in (np.nan, np.inf))


@pytest.mark.sampled(1)
@pytest.mark.usefixtures("each_precision")
@pytest.mark.parametrize("n", [20, pytest.param(10**9, marks=pytest.mark.slow)])
def test_multinomial(n):
    p = np.array([8, 0, 3, 1, 4]) / 16
    x = default_rng(3).multinomial(n, p, COUNT).get()
    assert x.dtype == "int64" and (x.sum(-1) == n).all() and not x[:, 1].any()
    for chosen in ([0], [2], [3], [4], [0, 3], [2, 4]):
        assert_follows(x[:, chosen].sum(-1), stats.binom(n, p[chosen].sum()).cdf)


@pytest.mark.slow
def test_multinomial_at_the_edges():
    rng = default_rng(4)
    assert rng.multinomial(5, [0, 0, 0]).tolist() == [0, 0, 5] and rng.multinomial(5, [0.5]).tolist() == [5]
    assert rng.multinomial(10**18, [0.1] * 10 + [0])[-1] == 0
    x = rng.multinomial([[3], [9]], [[1, 0], [0, 1], [1, 0]], (4, 2, 3))
    assert x.tolist() == [[[[n, 0], [0, n], [n, 0]] for n in (3, 9)]] * 4
    assert rng.multinomial(ca.asarray([4, 2]), ca.asarray([[0.0, 1], [1, 0]])).tolist() == [[0, 4], [2, 0]]
    many = rng.multinomial(10**8, ca.full(100_003, 1 / 100_003, "float32")).get()
    assert many.sum() == 10**8 and stats.chisquare(many).pvalue > 1e-4


@pytest.mark.slow
def test_multivariate_hypergeometric():
    rng = default_rng(5)
    for colors, taken in [(np.array([16, 8, 0, 4, 9]), 12), (np.array([5, 3, 0, 1, 0.5]) * 10**8, 7 * 10**8)]:
        colors = colors.astype(int)
        x = rng.multivariate_hypergeometric(colors, taken, COUNT).get()
        assert (x.sum(-1) == taken).all() and not x[:, 2].any()
        for chosen in ([0], [1], [4], [0, 3]):
            good = int(colors[chosen].sum())
            assert_follows(x[:, chosen].sum(-1), hypergeometric(good, int(colors.sum()) - good, taken).cdf)
    assert rng.multivariate_hypergeometric([], 0, 2).shape == (2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["svd", "cholesky"])
def test_multivariate_normal(method):
    mean = np.array([1, -2, 0])
    x = default_rng(6).multivariate_normal(mean, COVARIANCE, COUNT, method=method).get()
    for way in np.array([*np.eye(3), [1, 1, 0], [1, -2, 3], [0, 1, 1]]):
        assert_follows(x @ way, stats.norm(mean @ way, np.sqrt(way @ COVARIANCE @ way)).cdf)


@pytest.mark.slow
def test_covariances_at_the_edges():
    rng, singular, indefinite = default_rng(7), np.ones((3, 3), "float32"), np.diag([1.0, -1, 1])
    on_device = ca.zeros(3), ca.asarray(singular)
    x = rng.multivariate_normal(*on_device, (4, 5))
    assert x.shape == (4, 5, 3) and float(ca.ptp(x, -1).max()) < 0.01
    with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
        assert ca.isfinite(rng.multivariate_normal([0, 0, 0], indefinite)).all()
    assert ca.isfinite(rng.multivariate_normal([0, 0, 0], ca.asarray(indefinite), check_valid="ignore")).all()
    for cov in (indefinite, ca.asarray(indefinite), ca.asarray(np.triu(singular))):
        with pytest.raises(ValueError, match="positive-semidefinite"):
            rng.multivariate_normal([0, 0, 0], cov, check_valid="raise")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.dirichlet([1, -1]),
        lambda rng: rng.dirichlet([[1, 1]]),
        lambda rng: rng.multinomial(-1, [1]),
        lambda rng: rng.multinomial(1, []),
        lambda rng: rng.multinomial(1, [0.7, 0.7, 0]),
        lambda rng: rng.multinomial(1, [np.nan, 1]),
        lambda rng: rng.multinomial([1, 2], [0.5, 0.5], 3),
        lambda rng: rng.multivariate_hypergeometric([1, 2], 4),
        lambda rng: rng.multivariate_hypergeometric([1, -2], 0),
        lambda rng: rng.multivariate_hypergeometric([1.0, 2.0], 1),
        lambda rng: rng.multivariate_hypergeometric([1, 2], 1.0),
        lambda rng: rng.multivariate_hypergeometric([6 * 10**8] * 2, 1),
        lambda rng: rng.multivariate_hypergeometric([1, 2], 1, method="other"),
        lambda rng: rng.multivariate_normal([0, 0], COVARIANCE),
        lambda rng: rng.multivariate_normal([[0, 0, 0]], COVARIANCE),
        lambda rng: rng.multivariate_normal([0, 0, 0], COVARIANCE, method="other"),
        lambda rng: rng.multivariate_normal([0, 0, 0], COVARIANCE, check_valid="other"),
    ],
)
def test_bad_arguments(draw):
    for rng in (np.random.default_rng(0), default_rng(0)):
        with pytest.raises(ValueError):
            draw(rng)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("dirichlet", ([1.0, -1],)),
        *[("multinomial", (4, p)) for p in ([0.7, 0.7, 0], [-0.1, 0.5, 0.6], [0.5, 0.5, np.nan])],
        ("multinomial", ([4, -2], [0.0, 0, 1])),
        *[("multivariate_hypergeometric", (colors, 4)) for colors in ([1, 2], [9, -1], [6 * 10**8] * 2)],
        *[("multivariate_normal", ([0.0, 0], np.diag([1, bad]).tolist())) for bad in (-1.0, np.nan)],
    ],
)
def test_bad_parameters_on_the_device(name, parameters):
    rng = default_rng(0)
    with pytest.raises(ValueError):
        getattr(rng, name)(*map(ca.asarray, parameters))
    assert rng.__getstate__() == default_rng(0).__getstate__()


@pytest.mark.slow
def test_the_streams_stay():
    rng = default_rng(0)
    np.testing.assert_allclose(rng.dirichlet([0.5, 2, 7]).get(), [0.07641828, 0.17081204, 0.75276967], rtol=1e-5)
    assert rng.multinomial(100, [0.1, 0.2, 0.3, 0.15, 0.25]).tolist() == [11, 18, 29, 20, 22]
    assert rng.multivariate_hypergeometric([16, 8, 4], 12).tolist() == [6, 5, 1]
    np.testing.assert_allclose(rng.multivariate_normal([0, 0], [[2, 1], [1, 2]]).get(), [-0.091233, -0.683851], 1e-4)
    assert rng.permuted(np.arange(6)).tolist() == [2, 5, 4, 1, 3, 0]
    assert rng.spawn(2)[1].integers(1000, size=3).tolist() == [420, 796, 225]


def test_the_hessian_of_a_draw_at_equal_variances():
    def draw(scales):
        return ca.random.default_rng(0).multivariate_normal([0, 0], ca.eye(2) * scales[0] + (1 - ca.eye(2)) * scales[1])

    # The root of [[s, c], [c, s]] has the eigenvalues sqrt(s + c) and sqrt(s - c), with fixed vectors.
    noise, at = draw(ca.asarray([1.0, 0.0])).get(), np.array([1.0, 0.0])
    expected = -np.array([noise, noise[::-1]]) / 4
    for second in (ca.hessian, lambda f: ca.jacrev(ca.jacrev(f))):
        np.testing.assert_allclose(second(lambda scales: draw(scales)[0])(at).get(), expected, rtol=1e-5)
