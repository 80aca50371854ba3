"""Distributions under the transforms, and their gradients against SciPy's quantiles and known means."""

import numpy as np
import pytest
from scipy import special, stats

import clarrays as ca
from clarrays.random import default_rng

COUNT = 20_011
slow = pytest.mark.slow


def mixed(rng, x, rate):
    counts = rng.poisson(rate * x)
    return rng.gamma(x, rate) + rng.binomial(counts, 0.5) + rng.dirichlet(x)


@slow
def test_jit_draws_what_eager_code_does():
    x, eager, traced, jitted = ca.asarray([0.5, 2, 30]), default_rng(1), default_rng(1), ca.jit(mixed)
    for rate in (1.5, 2.5, 0.25):
        np.testing.assert_allclose(jitted(traced, x, rate).get(), mixed(eager, x, rate).get(), rtol=1e-6)
    for function in (mixed, jitted):
        with pytest.raises(ValueError, match="lam must be >= 0"):
            function(traced, x, -1.0)
    with pytest.raises(ValueError, match="scale must be >= 0"):
        jitted(traced, 0 * x, -1.0)


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "transform",
    [
        ca.jit,
        ca.vmap,
        lambda f: ca.grad(lambda p: (f(p) * p).sum()),
        lambda f: lambda p: ca.scan(lambda c, x: (c, f(x)), 0, p),
    ],
    ids=["jit", "vmap", "grad", "scan"],
)
def test_a_bad_parameter_on_the_device_is_refused(transform):
    rng = default_rng(1)
    draw, p = transform(lambda p: rng.binomial(10, p)), ca.full(300, 0.5, "float32")
    draw(p)
    p[-1] = 1.5
    with pytest.raises(ValueError, match="binomial: p must be"):
        draw(p)


@pytest.mark.slow
def test_an_idle_example_raises_nothing():
    rng = default_rng(1)
    draw = ca.vmap(lambda p: ca.cond(p <= 1, lambda: rng.binomial(10, p), lambda: ca.full((), 7)))
    assert draw(ca.asarray([1, 1.5, 0], "float32")).tolist() == [10, 7, 0]


def test_a_draw_fuses_and_takes_each_calls_parameter():
    rng = default_rng(2)
    jitted = ca.jit(lambda shape: 2 * rng.gamma(shape, size=COUNT) + 1)
    for shape in (2.0, 50.0):
        with ca.profile() as profile:
            x = jitted(shape)
        assert len(profile.kernels) == 1 and stats.kstest(x.get(), stats.gamma(shape, 1, 2).cdf).pvalue > 1e-3


def test_each_example_and_each_step_draws_its_own():
    rng, shapes = default_rng(3), ca.full(3000, 2.5)
    batched = ca.vmap(rng.standard_gamma)(shapes)
    looped = ca.scan(lambda carry, shape: (carry, rng.standard_gamma(shape)), 0, shapes)[1]
    for x in (batched, looped):
        assert stats.kstest(x.get(), stats.gamma(2.5).cdf).pvalue > 1e-3


@slow
def test_vectors_in_batches_and_loops():
    rng, p = default_rng(4), ca.asarray(np.tile([0.25, 0.25, 0.5], (2000, 1)))

    def draws(p):
        colors = (p * 8).astype(int)
        vectors = rng.multinomial(8, p), rng.multivariate_hypergeometric(colors, 4), rng.dirichlet(p)
        return ca.stack([*vectors, rng.multivariate_normal(p, ca.diag(p)), rng.permuted(p)])

    means = np.array([[2, 2, 4], [1, 1, 2], [0.25, 0.25, 0.5], [0.25, 0.25, 0.5], [1 / 3] * 3])
    for x in (ca.vmap(draws)(p), ca.scan(lambda carry, p: (carry, draws(p)), 0, p)[1]):
        assert (abs(x.mean(0).get() - means) < 4 * x.std(0).get() / np.sqrt(len(x))).all()


# Those whose gradient holds the value itself at its quantile.
QUANTILES = [
    ("standard_gamma", stats.gamma, (2.5,)),
    ("standard_gamma", stats.gamma, (0.05,)),
    ("standard_gamma", stats.gamma, (1000,)),
    ("gamma", lambda shape, scale: stats.gamma(shape, scale=scale), (0.7, 3)),
    ("chisquare", stats.chi2, (3,)),
    ("normal", stats.norm, (1, 2)),
    ("uniform", lambda low, high: stats.uniform(low, high - low), (1, 4)),
    ("exponential", lambda scale: stats.expon(scale=scale), (2,)),
    ("laplace", stats.laplace, (1, 2)),
    ("logistic", stats.logistic, (1, 2)),
    ("gumbel", stats.gumbel_r, (1, 2)),
    ("lognormal", lambda mean, sigma: stats.lognorm(sigma, scale=np.exp(mean)), (1, 0.5)),
    ("rayleigh", lambda scale: stats.rayleigh(scale=scale), (3,)),
    ("pareto", stats.lomax, (3,)),
    ("power", stats.powerlaw, (3,)),
    ("weibull", stats.weibull_min, (1.5,)),
    ("triangular", lambda a, b, c: stats.triang((b - a) / (c - a), a, c - a), (-1, 0.5, 3)),
]


@pytest.mark.parametrize(
    ("name", "oracle", "parameters"),
    [pytest.param(*case, marks=[] if case[0] == "standard_gamma" else [slow]) for case in QUANTILES],
)
def test_gradients_follow_the_quantiles(name, oracle, parameters):
    arrays = [ca.full(301, x, float) for x in parameters]
    x, pull = ca.vjp(getattr(default_rng(5), name), *arrays)
    levels, tolerance = oracle(*parameters).cdf(x.get()), 1e-5 if x.dtype == "float64" else 1e-3
    for gradient, step in zip(pull(ca.ones_like(x)), np.diag(parameters) * 1e-6, strict=True):
        expected = (oracle(*parameters + step).ppf(levels) - oracle(*parameters - step).ppf(levels)) / (2 * step.sum())
        np.testing.assert_allclose(gradient.get(), expected, rtol=tolerance, atol=1e-30 if x.min() > 0 else tolerance)


def log_mean(df):
    """Of a chi-square value over its degrees of freedom."""
    return special.digamma(df / 2) - np.log(df / 2)


@slow
@pytest.mark.parametrize(
    ("draw", "mean", "parameters"),
    [
        (lambda rng, p: rng.beta(p[0], p[1]), lambda a, b: a / (a + b), (2, 3)),
        (lambda rng, p: rng.beta(p[0], p[1]), lambda a, b: a / (a + b), (0.01, 0.02)),
        (lambda rng, p: rng.dirichlet(p)[0], lambda a, b, c: a / (a + b + c), (0.5, 2, 4)),
        (lambda rng, p: rng.dirichlet(p)[0], lambda a, b, c: a / (a + b + c), (0.01, 0.02, 0.01)),
        (lambda rng, p: ca.log(rng.f(p[0], p[1])), lambda a, b: log_mean(a) - log_mean(b), (3, 5)),
        (lambda rng, p: ca.log(rng.standard_t(p[0]) ** 2), lambda df: -log_mean(df), (3,)),
        # At the identity, where eigenvectors have no gradient.
        (
            lambda rng, p: rng.multivariate_normal(p[:2], p[2:].reshape(2, 2)).sum() ** 2,
            lambda a, b, *cov: (a + b) ** 2 + sum(cov),
            (1, 2, 1, 0, 0, 1),
        ),
    ],
)
def test_gradients_are_unbiased(draw, mean, parameters):
    rng, steps = default_rng(6), 1e-6 * np.eye(len(parameters))
    found = ca.vmap(ca.grad(lambda p: draw(rng, p)))(ca.asarray(np.tile(parameters, (COUNT, 1)), float)).get()
    expected = [(mean(*parameters + step) - mean(*parameters - step)) / 2e-6 for step in steps]
    assert (abs(found.mean(0) - expected) < 4 * found.std(0) / np.sqrt(COUNT)).all()
    assert (found.std(0) / np.sqrt(COUNT) < 0.1 * np.abs(expected)).all()


def in_a_loop(draw):
    return lambda a: ca.fori_loop(0, 3, lambda i, total: total + draw(a), ca.zeros(5))


def in_a_batch(draw):
    return lambda a: ca.vmap(draw)(ca.stack([a, 2 * a]))


@slow
@pytest.mark.parametrize("transform", [ca.jit, ca.checkpoint, in_a_loop, in_a_batch])
def test_a_gradient_draws_the_same_bits_again(transform):
    """A gamma value is linear in its scale, and forward mode must agree for the shape."""

    def total(a):
        rng = default_rng(7)
        return transform(lambda a: rng.gamma(a[0], a[1], 5))(a).sum()

    a = ca.asarray([0.8, 3.0])
    value, gradient = ca.value_and_grad(total)(a)
    np.testing.assert_allclose(3 * float(gradient[1]), float(value), rtol=1e-5)
    np.testing.assert_allclose(float(ca.jvp(total, (a,), (ca.ones(2),))[1]), float(gradient.sum()), rtol=1e-5)


@slow
def test_tiny_shapes_have_finite_gradients(basic_device):
    rng = default_rng(8)
    for draw in (rng.standard_gamma, lambda a: rng.beta(a, a), lambda a: rng.dirichlet(a, 50) ** 2):
        assert ca.isfinite(ca.grad(lambda a, draw=draw: draw(a).sum())(ca.geomspace(1e-30, 1e-2, 999))).all()


def test_what_has_no_gradient_says_so():
    rng, x = default_rng(9), ca.asarray(2.0)
    with pytest.raises(TypeError, match="wald has no gradient for mean"):
        ca.grad(lambda mean: rng.wald(mean, 1))(x)
    with pytest.raises(TypeError, match="gamma_gradient has no gradient"):
        ca.grad(ca.grad(rng.standard_gamma))(x)
    assert float(ca.grad(lambda lam: rng.poisson(lam) * 1.0 + lam)(x)) == 1


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
def test_a_body_that_seeds_the_shared_generator_repeats_its_numbers(wrap):
    def seeded(x):
        ca.random.seed(0)
        return x + ca.random.random(4)

    x, batched = ca.zeros((3, 4)), wrap(ca.vmap(seeded))
    for _ in range(3):
        assert batched(x).tolist() == [seeded(x[0]).tolist()] * 3
    assert len(set(ca.vmap(lambda x: x + ca.random.random(4))(x)[:, 0].tolist())) == 3
