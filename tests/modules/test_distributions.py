"""Each distribution against SciPy's distribution function, and its errors against NumPy's."""

import numpy as np
import pytest
from conftest import disguised
from scipy import special, stats

import clarrays as ca
from clarrays.random import default_rng

COUNT = 100_003
UNLIKELY = 1e-4  # as there are hundreds of comparisons
LEVELS = np.array([0.001, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999])


class Zipf:
    """Cut off at the largest int64, as NumPy's is. SciPy sums its distribution function term by term."""

    def __init__(self, a):
        self.a = a

    def cdf(self, k):
        whole, cut = special.zeta(self.a), special.zeta(self.a, 2.0**63)
        return (whole - special.zeta(self.a, k + 1.0)) / (whole - cut)


class Logseries:
    """Beyond a million terms, the rest of the sum is an integral."""

    def __init__(self, p):
        self.p = p

    def cdf(self, k):
        sums = np.cumsum(stats.logser.pmf(np.arange(10**6), self.p))
        rest = special.exp1(-np.log(self.p) * (k + 0.5)) / -np.log1p(-self.p)
        return np.where(k < 10**6, sums[np.minimum(k, 10**6 - 1).astype(int)], 1 - rest)


def normal_beyond(limit, exact, moments):
    """SciPy's function is too slow or inexact where a count's variance is vast, and there it is normal."""
    return lambda *p: exact(*p) if moments(*p)[1] < limit else stats.norm(moments(*p)[0], moments(*p)[1] ** 0.5)


def hypergeometric(good, bad, taken):
    """From the ratios of successive probabilities, as SciPy's own sum takes minutes for many items."""
    exact = stats.hypergeom(good + bad, good, taken)
    if good + bad < 10_000:
        return exact
    mean, reach = good * taken // (good + bad), 30 + 10 * int((min(good, bad, taken)) ** 0.5)
    k = np.arange(max(mean - reach, 0, taken - bad), min(mean + reach, good, taken) + 1)
    logs = np.cumsum([0, *np.log((good - k) / (k + 1) * ((taken - k) / (bad - taken + k + 1)) + 1e-300)[:-1]])
    masses = np.exp(logs - logs.max())
    return stats.rv_discrete(values=(k, masses / masses.sum())) if len(k) < 3000 else Tabulated(k, masses)


class Tabulated:
    def __init__(self, k, masses):
        self.cdf = lambda x: np.interp(x, k, np.cumsum(masses) / masses.sum())


# The oracle, and then parameters that float32 holds well enough. The first ones are ordinary.
TINY, NEAR_ONE = 2.0**-30, 1 - 2.0**-22
DISTRIBUTIONS = {
    "standard_cauchy": (stats.cauchy, [()]),
    "standard_exponential": (stats.expon, [()]),
    "laplace": (stats.laplace, [(1, 2), (0, 1e-30)]),
    "logistic": (stats.logistic, [(1, 2), (0, 1e30)]),
    "gumbel": (stats.gumbel_r, [(1, 2)]),
    "lognormal": (lambda mean, sigma: stats.lognorm(sigma, scale=np.exp(mean)), [(1, 0.5), (-3, 12)]),
    "rayleigh": (lambda scale: stats.rayleigh(scale=scale), [(3,)]),
    "pareto": (stats.lomax, [(3,), (0.15,), (1e12,)]),
    "power": (stats.powerlaw, [(3,), (0.01,), (1000,)]),
    "weibull": (stats.weibull_min, [(1.5,), (0.1,), (1000,)]),
    "triangular": (lambda a, b, c: stats.triang((b - a) / (c - a), a, c - a), [(-1, 0, 3), (1, 1, 2), (0, 1e30, 1e30)]),
    "wald": (lambda mean, scale: stats.invgauss(mean / scale, scale=scale), [(2, 3), (1e6, 1e-3), (1, 1e6)]),
    "vonmises": (
        lambda mu, kappa: stats.vonmises(kappa) if kappa else stats.uniform(-np.pi, 2 * np.pi),
        [(0, 2), (0, 0), (0, 1e-9), (0, 0.3), (0, 40), (0, 1e7), (0, 1e20)],
    ),
    "standard_gamma": (stats.gamma, [(2.5,), (1e-3,), (0.3,), (0.999,), (1,), (100,), (1e9,)]),
    "gamma": (lambda shape, scale: stats.gamma(shape, scale=scale), [(0.7, 3), (1e9, 2.0**-20)]),
    "beta": (stats.beta, [(2, 3), (0.5, 0.5), (1e-3, 1e-3), (1e-30, 3e-30), (0.05, 1e9), (1e7, 1e7), (4, 0.8)]),
    "chisquare": (stats.chi2, [(3,), (0.01,), (2e9,)]),
    "standard_t": (stats.t, [(4,), (0.1,), (1,), (1e12,), (np.inf,)]),
    "f": (stats.f, [(5, 7), (0.1, 0.2), (1e7, 1e7), (1, 1e9)]),
    "noncentral_chisquare": (stats.ncx2, [(3, 2), (0.3, 2), (1, 100), (0.5, 0), (0.5, 1e8), (1.01, 1e-9), (1e6, 1e6)]),
    "noncentral_f": (stats.ncf, [(3, 7, 2), (0.3, 0.4, 5), (100, 1e4, 1e4)]),
    "poisson": (
        normal_beyond(1e9, stats.poisson, lambda lam: (lam, lam)),
        [(4,), (1e-9,), (0.01,), (15.9,), (16,), (33.3,), (1000.5,), (1e7,), (2.0**40,), (2.0**62,)],
    ),
    "binomial": (
        normal_beyond(1e13, stats.binom, lambda n, p: (n * p, n * p * (1 - p))),
        [
            *[(20, 0.3), (1, 0.5), (31, 0.5), (32, 0.5), (100, 0.8), (1000, 0.017), (10**6, 0.4), (10**12, 0.25)],
            *[(10**12, 2.0**-38), (10**12, TINY), (10**7, NEAR_ONE), (10**12, NEAR_ONE), (2**63 - 1, 0.375)],
        ],
    ),
    "negative_binomial": (stats.nbinom, [(3, 0.4), (1e-3, 0.01), (0.5, TINY), (1e9, 0.5), (1e6, NEAR_ONE)]),
    "geometric": (stats.geom, [(0.3,), (0.999,), (TINY,), (1e-17,)]),
    "hypergeometric": (
        hypergeometric,
        [
            *[(15, 20, 10), (1, 1, 1), (3, 900, 5), (900, 30, 700), (2, 3, 4), (400, 500, 450)],
            *[(10**9 - 1, 10**9 - 1, 10**9), (10**9 - 1, 7, 10**8), (10**8, 10**9 - 1, 3)],
        ],
    ),
    "logseries": (Logseries, [(0.6,), (1e-3,), (0.999,), (NEAR_ONE,)]),
    "zipf": (Zipf, [(2,), (1 + 2.0**-10,), (1.1,), (8,)]),
}
COUNTS = {"poisson", "binomial", "negative_binomial", "geometric", "hypergeometric", "logseries", "zipf"}
QUICK = {"standard_gamma", "beta", "poisson", "binomial", "hypergeometric", "vonmises"}


def assert_follows(x, cdf):
    """Pearson's test, between edges at the sample's quantiles. Floats that under- or overflow join the outer bins."""
    edges = np.unique(np.quantile(x, LEVELS, method="lower"))
    if x.dtype.kind == "f":
        assert not np.isnan(x).any()
        edges = edges[(abs(edges) > 1e-30) & (abs(edges) < 1e35) & (abs(edges - 1) > 1e-6)]
        edges = edges if len(edges) else np.array([0.5], x.dtype)
        exact_edges = edges.astype(float) + np.spacing(abs(edges)).astype(float) / 2
    else:
        exact_edges = edges = np.unique([x.min() - 1, *edges]) if x.min() > 1 else edges
    found = np.bincount(np.searchsorted(edges, x), minlength=len(edges) + 1)
    expected = len(x) * np.diff([0, *cdf(exact_edges), 1])
    is_common = expected > 5
    assert stats.poisson.sf(found[~is_common].sum() - 1, expected[~is_common].sum() + 1e-12) > UNLIKELY
    misfit = ((found - expected)[is_common] ** 2 / expected[is_common]).sum()
    assert stats.chi2.sf(misfit, max(is_common.sum() - 1, 1)) > UNLIKELY


@pytest.fixture(params=["own precision", "float32"])
def each_precision(request):
    if request.param == "float32" and not ca.default_device().has_float64:
        pytest.skip("that is the device's own")
    with ca.use_device(disguised(has_float64=False) if request.param == "float32" else ca.default_device()):
        yield


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in DISTRIBUTIONS]
)
def test_against_scipy(name, each_precision):
    oracle, cases = DISTRIBUTIONS[name]
    rng = default_rng(1)
    for parameters in cases:
        with ca.profile() as profile:
            x = getattr(rng, name)(*parameters, size=COUNT)
        assert len(profile.kernels) == 1 and not profile.transfers
        assert x.dtype == ("int64" if name in COUNTS else ca.zeros(0).dtype)
        try:
            assert_follows(x.get(), oracle(*parameters).cdf)
        except AssertionError as error:
            error.add_note(f"for {parameters}")
            raise
