"""The generator's bits against Random123's test vectors, and its distributions against SciPy's."""

import pickle

import numpy as np
import pytest
from conftest import disguised
from helpers import assert_same
from scipy import stats

import clarrays as ca
from clarrays.random import default_rng

COUNT = 100_003
# From Random123's kat_vectors for philox4x32 with 10 rounds: the counter, the key and the output, as 32-bit words.
VECTORS = [
    ("0 0 0 0", "0 0", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 4, "ffffffff " * 2, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]
FIRST_HALF, SECOND_HALF = (ca.elementwise({"u": f"philox(x, y, z).{half}"}) for half in "xy")


def words(text):
    return np.array([int(word, 16) for word in text.split()], "<u4").view("<u8")


@pytest.mark.parametrize(("counter", "key", "expected"), VECTORS)
def test_published_vectors(counter, key, expected):
    assert [half(*words(counter), *words(key)).item() for half in (FIRST_HALF, SECOND_HALF)] == words(expected).tolist()


def test_draws_follow_the_documented_counters(each_form):
    rng, key = default_rng(5), np.random.SeedSequence(5).generate_state(1, np.uint64)[0]
    bits = [FIRST_HALF(ca.arange(COUNT, dtype="uint64"), draw, key).get() for draw in range(3)]
    assert_same(rng.integers(0, 2**64, COUNT, "uint64"), bits[0])
    assert_same(rng.random(COUNT), (bits[1] >> 11) * 2.0**-53)
    assert_same(rng.random(COUNT, "float32"), np.float32((bits[2] >> 40) * 2.0**-24))


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        (lambda rng: rng.uniform(-1, 3, COUNT), stats.uniform(-1, 4)),
        (lambda rng: rng.standard_normal(COUNT, "float32"), stats.norm()),
        (lambda rng: rng.normal(ca.full(COUNT, 2.0), 3), stats.norm(2, 3)),
        (lambda rng: rng.exponential(2, COUNT), stats.expon(scale=2)),
        # A third of these would come twice as often from a remainder of 64 bits.
        (lambda rng: rng.integers(0, 3 * 2**62, COUNT, "uint64") / 2.0**62, stats.uniform(0, 3)),
    ],
)
def test_continuous_distributions(draw, distribution):
    x = draw(default_rng(1)).get()
    assert stats.kstest(x, distribution.cdf).pvalue > 0.01
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.01


def test_integers():
    rng = default_rng(2)
    values, counts = np.unique(rng.integers(-128, 127, COUNT, "int8", endpoint=True).get(), return_counts=True)
    assert values.tolist() == list(range(-128, 128)) and stats.chisquare(counts).pvalue > 0.01
    columns = rng.integers([1, -5], ca.asarray([3, -2]), (1000, 2)).get()
    assert [np.unique(column).tolist() for column in columns.T] == [[1, 2], [-5, -4, -3]]
    assert rng.integers(7).shape == () and 400 < int(rng.integers(2, size=1000, dtype=bool).sum()) < 600


def test_permutation_and_choice():
    rng, p = default_rng(3), [0.1, 0, 0.6, 0.3]
    order = rng.permutation(5000).get()
    assert sorted(order) == list(range(5000)) and abs(stats.spearmanr(order, np.arange(5000)).statistic) < 0.05
    rows = ca.arange(40).reshape(20, 2)
    rng.shuffle(rows)
    assert sorted(rows.tolist()) == np.arange(40).reshape(20, 2).tolist() != rows.tolist()
    counts = np.bincount(rng.choice(4, COUNT, p=p).get())
    assert counts[1] == 0 and stats.chisquare(counts[[0, 2, 3]], np.multiply([0.1, 0.6, 0.3], COUNT)).pvalue > 0.01
    assert len(set(rng.choice(50, (5, 10), replace=False).get().ravel())) == 50
    assert rng.choice(rows, 3).shape == (3, 2) and rng.choice([7]).item() == 7
    pairs = ca.stack([rng.choice(4, 2, replace=False, p=p) for _ in range(300)]).get()
    assert (pairs[:, 0] != pairs[:, 1]).all() and 1 not in pairs and 150 < (pairs[:, 0] == 2).sum() < 210


def test_permuted():
    rng, host = default_rng(6), np.arange(3000).reshape(1000, 3)
    lines = rng.permuted(host, axis=1).get()
    orders, counts = np.unique(lines % 3, axis=0, return_counts=True)
    assert (np.sort(lines) == host).all() and len(orders) == 6 and stats.chisquare(counts).pvalue > 0.01
    x = ca.asarray(host)
    assert rng.permuted(x, axis=0, out=x) is x and (np.sort(x.get(), 0) == host).all() and (x.get() != host).any()
    whole = rng.permuted(host).get()
    assert (np.sort(whole, None) == host.ravel()).all() and (whole % 3 != host % 3).any()
    with pytest.raises(TypeError, match="cast safely"):
        rng.permuted(x, out=ca.zeros(x.shape, "int8"))


def test_bytes_are_the_words_in_little_endian_order():
    words = default_rng(7).integers(0, 2**64, 2, "uint64").get()
    assert default_rng(7).bytes(13) == words.astype("<u8").tobytes()[:13] and default_rng(7).bytes(0) == b""


def test_spawn():
    rng = default_rng(8)
    children = rng.spawn(2)
    copy = pickle.loads(pickle.dumps(rng))
    family = [rng, *children, *rng.spawn(1), *children[0].spawn(2)]
    draws = np.array([each.random(COUNT).get() for each in family])
    assert abs(np.corrcoef(draws) - np.eye(6)).max() < 0.02
    assert_same(default_rng(8).random(COUNT), draws[0])
    assert_same(copy.spawn(1)[0].random(COUNT), draws[3])


def test_under_jit_each_call_spawns_anew():
    def draw(rng):
        first, second = rng.spawn(2)
        return first.random(3) + first.random(3) - second.spawn(1)[0].random(3)

    eager, traced, jitted = default_rng(9), default_rng(9), ca.jit(draw)
    seeded_inside = ca.jit(lambda: draw(default_rng(9)))
    for _ in range(3):
        assert_same(jitted(traced), draw(eager).get())
        assert_same(seeded_inside(), draw(default_rng(9)).get())


def test_under_jit_each_call_draws_anew():
    def dropout(rng, x):
        return x * (rng.random(x.shape, "float32") < 0.5) + rng.random(x.shape, "float32")

    x, eager, traced = ca.ones(1000, "float32"), default_rng(4), default_rng(4)
    jitted, seeded_inside = ca.jit(dropout), ca.jit(lambda x: dropout(default_rng(4), x))
    for _ in range(3):
        with ca.profile() as p:
            found = jitted(traced, x)
        assert len(p.kernels) == 1
        assert_same(found, dropout(eager, x).get())
        assert_same(seeded_inside(x), dropout(default_rng(4), x).get())
    gradients = (ca.grad(lambda x, f=f, rng=rng: f(rng, x).sum())(x) for f, rng in [(jitted, traced), (dropout, eager)])
    assert ca.array_equal(*gradients)


def test_a_pickle_goes_on_where_it_was():
    rng = default_rng([1, 2])
    rng.random(3)
    assert ca.array_equal(pickle.loads(pickle.dumps(rng)).random(9), rng.random(9))
    assert not ca.array_equal(default_rng().random(9), default_rng().random(9))


def test_the_older_functions_share_a_generator():
    jitted = ca.jit(lambda: ca.random.rand(5))
    for seed in (1, 2):
        ca.random.seed(seed)
        rng = default_rng(seed)
        assert ca.array_equal(jitted(), rng.random(5)) and ca.array_equal(
            ca.random.randn(2, 3), rng.standard_normal((2, 3))
        )
        assert ca.array_equal(ca.random.randint(1e3, size=4), rng.integers(1000, size=4))
        assert ca.array_equal(ca.random.poisson(20, 4), rng.poisson(20, 4))
        assert ca.array_equal(ca.random.random_sample(5), rng.random(5))
    assert -100 <= float(rng.uniform(np.int8(-100), np.int8(100), 1000).min()) < -90


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, ([1, 2], [0.1, 0.2, 0.3])),
        (ValueError, ([1, 2], 0.5, 3)),
        (ValueError, (np.nan, 0.5)),
        (OverflowError, (2**63, 0.5)),
    ],
)
def test_an_error_names_the_distribution(error, arguments):
    with pytest.raises(error, match=r"^binomial: "):
        default_rng(0).binomial(*arguments)


@pytest.mark.parametrize("side", [float, ca.asarray])
def test_the_range_of_uniform(side):
    for high, error in (np.nan, OverflowError), (np.inf, OverflowError), (-1.0, ValueError):
        with pytest.raises(error):
            np.random.default_rng(0).uniform(0, high)
        with pytest.raises(error, match="uniform: high - low"):
            default_rng(0).uniform(0, side(high))


def test_without_float64(basic_device):
    assert default_rng(0).normal(size=3).dtype == default_rng(0).random(3).dtype == "float32"


@pytest.mark.slow
def test_lists_of_floats_need_no_float64():
    rng = default_rng(0, device=disguised(has_float64=False))
    floats = rng.normal([0.5, 2]), rng.dirichlet([0.5, 2]), rng.multivariate_normal([0.5, 2], np.eye(2))
    assert all(x.dtype == "float32" for x in floats) and rng.multinomial(4, [0.5, 0.5]).sum() == 4


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(3, 3),
        lambda rng: rng.integers(0, 300, dtype="uint8"),
        lambda rng: rng.normal(0, ca.asarray([-1.0])),
        lambda rng: rng.normal([0, 0], size=3),
        lambda rng: rng.choice(3, 4, replace=False),
        lambda rng: rng.choice(2, p=[0.5, 0.6]),
        lambda rng: rng.choice(2, 2, replace=False, p=[1, 0]),
        lambda rng: rng.choice(0),
    ],
)
def test_bad_arguments(draw):
    with pytest.raises(ValueError):
        draw(default_rng(0))
