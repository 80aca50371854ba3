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


# The oracle, and then parameters. The first ones are ordinary.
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
        [(4,), (1e-9,), (0.01,), (15.9,), (16,), (33.3,), (1000.5,), (1e7,), (1e12,), (9e18,)],
    ),
    "binomial": (
        normal_beyond(1e13, stats.binom, lambda n, p: (n * p, n * p * (1 - p))),
        [
            *[(20, 0.3), (1, 0.5), (31, 0.5), (32, 0.5), (100, 0.8), (1000, 0.017), (10**6, 0.4), (10**12, 0.3)],
            *[(10**12, 3e-12), (10**12, TINY), (10**7, NEAR_ONE), (10**12, 1 - 1e-12), (2**63 - 1, 0.7)],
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


@pytest.mark.sampled(5)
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("poisson", (3,)), ("poisson", (15,)), ("poisson", (17,)), ("binomial", (40, 0.25)), ("binomial", (90, 0.75))],
)
def test_every_count_has_its_probability_far_into_the_tails(name, parameters):
    found = ca.bincount(getattr(default_rng(2), name)(*parameters, size=3_000_000), minlength=100).get()
    expected = found.sum() * DISTRIBUTIONS[name][0](*parameters).pmf(np.arange(100))
    assert (np.minimum(stats.poisson.cdf(found, expected), stats.poisson.sf(found - 1, expected)) > UNLIKELY / 10).all()


@pytest.mark.parametrize("lam", [1e-9, 0.5, 15])
def test_inversion_keeps_its_digits_for_the_rarest_counts(lam):
    invert = ca.elementwise({"f": "inverted_count_random((ulong)(x * 18446744073709551616.0), (Masses){-y, y, 1, 0})"})
    tails = np.geomspace(1e-18, 0.99, 500, dtype="float32")
    counts = invert(ca.asarray(tails), np.float32(lam)).get()
    assert (stats.poisson.sf(counts, lam) < 1.001 * tails).all()
    assert (stats.poisson.sf(counts - 1, lam) > 0.999 * tails).all()


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("poisson", (1e17,)), ("binomial", (10**18, 0.5)), pytest.param("geometric", (1e-17,), marks=pytest.mark.slow)],
)
def test_the_last_digits_of_vast_counts_are_random(name, parameters, each_precision):
    x = getattr(default_rng(3), name)(*parameters, size=COUNT).get()
    assert stats.chisquare(np.bincount(x % 256)).pvalue > UNLIKELY


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *[("gamma", (0, 1)), ("gamma", (2, 0)), ("gamma", (np.inf, 1)), ("gamma", (np.nan, 1)), ("weibull", (0,))],
        *[("poisson", (0,)), ("binomial", (0, 0.5)), ("binomial", (7, 0)), ("binomial", (2**62 + 1, 1))],
        *[("negative_binomial", (3, 1)), ("geometric", (1,)), ("geometric", (1e-30,)), ("logseries", (0,))],
        *[("hypergeometric", (0, 0, 0)), ("hypergeometric", (5, 0, 3)), ("hypergeometric", (5, 4, 9))],
        *[("zipf", (np.inf,)), ("zipf", (2000,)), ("laplace", (3, 0)), ("wald", (2, np.inf)), ("pareto", (np.inf,))],
    ],
)
def test_certain_outcomes_are_numpys(name, parameters, each_precision):
    expected = getattr(np.random.default_rng(0), name)(*parameters, size=1000)
    np.testing.assert_array_equal(getattr(default_rng(0), name)(*parameters, size=1000).get(), expected)


@pytest.mark.slow
def test_angles_wrap_round():
    x = default_rng(4).vonmises(3 + 4 * np.pi, 2, COUNT).get()
    assert abs(x).max() <= np.float32(np.pi)
    assert_follows((x - 3 + np.pi) % (2 * np.pi) - np.pi, stats.vonmises(2).cdf)


def numpys_error(name, parameters):
    try:
        getattr(np.random.default_rng(0), name)(*parameters)
    except (ValueError, TypeError, OverflowError) as error:
        return type(error)


def with_one_replaced(parameters, values):
    return [(*parameters[:i], x, *parameters[i + 1 :]) for i in range(len(parameters)) for x in values]


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_bad_parameters_on_the_host_raise_numpys_errors(name):
    rng, values = default_rng(0), [-1, 0, 1, 2.5, 10**10, 1e30, np.nan, np.inf, -np.inf, 1j, [2, -1], [1.5], [np.nan]]
    for parameters in with_one_replaced(DISTRIBUTIONS[name][1][0], values):
        if error := numpys_error(name, parameters):
            with pytest.raises(error):
                getattr(rng, name)(*parameters)
    assert rng.__getstate__() == default_rng(0).__getstate__()


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("beta", "binomial") else [pytest.mark.slow])
        for name, (_, cases) in DISTRIBUTIONS.items()
        if cases[0]
    ],
)
def test_parameters_on_the_device(name):
    """They are refused where NumPy refuses them, and else give what scalars would give."""
    good = DISTRIBUTIONS[name][1][0]
    whole = {"binomial": 1, "hypergeometric": 3}.get(name, 0)  # how many of the parameters are integers

    def columns(last):
        rows = zip(*[good] * 3000, last, strict=True)
        return [ca.asarray(column, int if i < whole else float) for i, column in enumerate(rows)]

    for row in with_one_replaced(good, [-1, 0, 1, 2, 10**10, 1e30, np.nan, np.inf, -np.inf]):
        rng = default_rng(5)
        if not all(isinstance(x, int) for x in row[:whole]):
            continue
        if numpys_error(name, row):
            with pytest.raises(ValueError, match=f"^{name}: "):
                getattr(rng, name)(*columns(row))
            assert rng.__getstate__() == default_rng(5).__getstate__()
        else:
            x = getattr(rng, name)(*columns(row)).get()
            np.testing.assert_array_equal(x[:-1], getattr(default_rng(5), name)(*good, size=3000).get())
            assert np.isinf(row).any() or np.isnan(x[-1]) == np.isnan(row).any(), row
            assert name not in COUNTS or x[-1] >= 0, row


def test_an_array_is_checked_again_only_after_a_write():
    rng, p = default_rng(5), ca.full(3001, 0.5)
    rng.binomial(10, p)
    with ca.profile() as profile:
        rng.binomial(10, p)
    assert len(profile.kernels) == 1 and not profile.transfers
    p[-1] = bad = 1 + (1e-9 if p.dtype == "float64" else 2**-23)
    rng.binomial(10, p[:-1])
    with pytest.raises(ValueError, match=f"binomial: p must be >= 0 and <= 1, not {bad}"):
        rng.binomial(10, p)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *[("beta", (1e-50, 1)), ("beta", ([1, 1e-40], 1)), ("beta", (1e50, 1e60)), ("geometric", (1e-50,))],
        *[("zipf", (1 + 1e-9,)), ("logseries", (1 - 1e-9,)), ("triangular", (1, 1, 1 + 1e-9))],
        ("dirichlet", ([1e-50, 1e-50],)),
    ],
)
def test_parameters_that_float32_takes_out_of_range(name, parameters, basic_device):
    for draw in (getattr(default_rng(0), name), ca.jit(lambda *given: getattr(default_rng(0), name)(*given))):
        with pytest.raises(ValueError, match="in float32"):
            draw(*parameters)


@pytest.mark.slow
def test_the_kernels_form_changes_no_value():
    parameters = np.geomspace(0.01, 1e4, 3003, dtype="float32")
    own, other = (default_rng(7, device=x) for x in (None, disguised(is_serial=False, compute_units=4)))
    for name in ("standard_gamma", "poisson"):
        np.testing.assert_array_equal(*(getattr(rng, name)(parameters).get() for rng in (own, other)))


def test_sizes_and_outputs():
    rng = default_rng(6)
    assert rng.poisson().shape == () and rng.poisson(2, (0, 3)).shape == (0, 3)
    assert rng.binomial([[5], [7]], np.float32([0.1, 0.2, 0.3]), (4, 2, 3)).shape == (4, 2, 3)
    out = ca.zeros((6, 2), "float32")
    default_rng(6).standard_gamma(2, dtype="float32", out=out[:, 1])
    assert ca.array_equal(out[:, 1], default_rng(6).standard_gamma(2, 6, "float32")) and not out[:, 0].any()
    with pytest.raises(ValueError, match="do not broadcast to size"):
        rng.gamma([[1], [2]], size=2)
    with pytest.raises(TypeError, match="must hold integers"):
        rng.binomial(ca.ones(2), 0.5)


# The sum of the sizes of the first 50 values from seed 0. Programs rely on their streams, so these must never change.
STREAMS = {
    "standard_cauchy": 74.73946, "standard_exponential": 49.59106, "laplace": 96.1033, "logistic": 111.9544,
    "gumbel": 99.48553, "lognormal": 142.7841, "rayleigh": 194.198, "pareto": 23.74204, "power": 37.26345,
    "weibull": 46.18733, "triangular": 34.26469, "wald": 127.5547, "vonmises": 32.49664, "standard_gamma": 147.4846,
    "gamma": 103.857, "beta": 22.95549, "chisquare": 183.86, "standard_t": 38.13738, "f": 86.0117,
    "noncentral_chisquare": 324.4508, "noncentral_f": 141.9052, "poisson": 207, "binomial": 312,
    "negative_binomial": 226, "geometric": 163, "hypergeometric": 201, "logseries": 74, "zipf": 130,
}  # fmt: skip


@pytest.mark.slow
def test_the_streams_stay(each_precision):
    found = {
        name: abs(getattr(default_rng(0), name)(*cases[0], size=50).get()).sum()
        for name, (_, cases) in DISTRIBUTIONS.items()
    }
    assert found == pytest.approx(STREAMS, rel=1e-5)
    assert default_rng(0).poisson(1000.5, 50).get().sum() == 50303
    assert default_rng(0).binomial(100, 0.8, 50).get().sum() == 3967
