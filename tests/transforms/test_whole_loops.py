"""Loops that become one kernel, against the Python loops that they stand for."""

import _thread
import threading
from functools import partial

import numpy as np
import pytest
from helpers import assert_same, check_gradients, sample
from random_loops import PYTHON, random_loop

import clarrays as ca
from clarrays._loop_kernels import portions
from clarrays._transforms.control_flow.drafts import _holder


def whole(function, *hosts, most_launches=18):
    """Its results, if all its loops are single kernels."""
    arrays = list(map(ca.asarray, hosts))
    with ca.profile() as p:
        results = function(*arrays)
    assert not p.stepwise_loops
    assert len(p.kernels) <= most_launches
    return results


def assert_as_python(function, *hosts, ulps=64, **options):
    expected = function(PYTHON, *(x.copy() for x in hosts))
    results = whole(ca.jit(partial(function, ca)), *hosts, **options)
    for ours, theirs in zip(ca.tree.leaves(results), ca.tree.leaves(expected), strict=True):
        assert_same(ours, theirs, ulps, scale=1)


def for_both(function):
    """For `check_gradients`, which passes NumPy itself."""
    return lambda xp, *arrays: function(PYTHON if xp is np else xp, *arrays)


@pytest.fixture
def short_launches(monkeypatch):
    _holder.cache_clear()
    monkeypatch.setattr(portions, "_MOST_WORK_OF_AN_ITEM", 2000)
    monkeypatch.setattr(portions, "_MOST_WORK_ON_A_GPU", 2000)
    monkeypatch.setattr(portions, "_MOST_WORK_ON_A_CORE", 2000)
    yield
    _holder.cache_clear()


RANDOM = [
    (3, (67,), 5),
    (21, (2, 19), 24),
    (33, (37,), 300),
    (14, (), 100),
    (5, (3,), 3),
    (39, (37,), 5),
    (19, (3,), 24),
]


@pytest.mark.sampled(2)
@pytest.mark.parametrize(("seed", "lanes", "length"), RANDOM)
def test_a_random_body_gives_the_values_of_the_python_loop(seed, lanes, length):
    function, hosts = random_loop(seed, lanes, length)
    assert_as_python(function, *hosts, ulps=4096, most_launches=30)


@pytest.mark.slow
@pytest.mark.usefixtures("stepwise_loops")
def test_a_random_body_gives_them_step_by_step_too():
    function, hosts = random_loop(17, (3,), 5)
    assert_same(function(ca, *map(ca.asarray, hosts)), function(PYTHON, *hosts), ulps=4096, scale=1)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "lanes", "length"), [(12, (37,), 5), (16, (3,), 5), (1, (), 24)])
def test_a_random_body_has_the_gradients_of_the_python_loop(seed, lanes, length):
    function, hosts = random_loop(seed, lanes, length)
    check_gradients(for_both(function), *hosts, tolerance=1e-5)


def oscillators(xp, states, damping):
    def step(y, _):
        return y + 0.01 * xp.stack([y[:, 1], damping * (1 - y[:, 0] ** 2) * y[:, 1] - y[:, 0]], axis=1), (y**2).mean()

    return xp.scan(step, states, xp.arange(301))


def rod(xp, heat):
    def step(u, _):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u - 0.01 * u.mean(), u.argmax()

    return xp.scan(step, heat, xp.arange(37))


def escape_time(xp, point):
    return xp.while_loop(lambda s: (abs(s[0]) < 2) & (s[1] < 90), lambda s: (s[0] * 1.1 + point, s[1] + 1), (point, 0))[
        1
    ]


def test_lanes_that_are_batched_by_hand_are_found(rng, each_form):
    assert_as_python(oscillators, sample(rng, (333, 2)), np.array(0.5, "float32"), ulps=256)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("shape", [(3, 701), (5, 40)])
def test_each_example_of_a_coupled_state_is_a_lane(shape, rng, each_form):
    assert_as_python(lambda xp, heat: xp.vmap(partial(rod, xp))(heat), sample(rng, shape, "float64"), ulps=256)


def test_each_lane_of_a_while_loop_ends_by_itself(rng, each_form):
    points = sample(rng, 333, "float64") / 50
    assert_as_python(lambda xp, x: xp.vmap(partial(escape_time, xp))(x), points)
    on_device = ca.asarray(points)
    with ca.profile() as p:
        ca.vmap(partial(escape_time, ca))(on_device)
    assert sum(x.direction == "to_host" for x in p.transfers) == 1


@pytest.mark.usefixtures("short_launches")
@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit], ids=["eager", "jit"])
def test_a_launch_hands_its_state_to_the_next(wrap, rng):
    states, points = sample(rng, (333, 2)), sample(rng, 333, "float64") / 50

    def run(xp, states, damping, points):
        return oscillators(xp, states, damping), xp.vmap(partial(escape_time, xp))(points)

    hosts = states, np.array(0.5, "float32"), points
    with ca.profile() as p:
        results = wrap(partial(run, ca))(*map(ca.asarray, hosts))
    assert min(sum(x.name == name for x in p.kernels) for name in ("loop", "each_example")) > 10
    for ours, theirs in zip(ca.tree.leaves(results), ca.tree.leaves(run(PYTHON, *hosts)), strict=True):
        assert_same(ours, theirs, 256, scale=1)


def test_ctrl_c_ends_an_endless_loop():
    def count(limit):
        return ca.while_loop(lambda x: x != limit, lambda x: x + 2, ca.zeros((), int))

    assert count(ca.asarray(10)) == 10
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        count(ca.asarray(11))
    assert count(ca.asarray(12)) == 12


def test_an_inner_loop_that_outlasts_a_launch_is_finished_step_by_step(monkeypatch):
    monkeypatch.setattr(portions, "_MOST_WORK_OF_AN_ITEM", 20_000)

    def step(total, limit):
        return total + ca.while_loop(lambda x: x < limit, lambda x: x + 3, 0 * limit), None

    with ca.profile() as p:
        assert ca.scan(step, 0, ca.asarray([4, 300_001, 2]))[0] == 6 + 300_003 + 3
    assert "inner loop" in p.stepwise_loops[0]


def test_a_bad_index_leaves_what_the_python_loop_would():
    table, places = ca.zeros((3, 50)), ca.asarray([[0, 7, 9, 3], [1, 2, 50, 4], [49, -1, 5, 6]])

    def fill(row, places):
        def step(i, count):
            row[places[i]] += count
            return count + 1

        return ca.fori_loop(0, 4, step, 1.0)

    with pytest.raises(IndexError, match="index 50 is out of bounds"):
        ca.vmap(fill)(table, places)
    assert (table[:, 3:7] == 0).all()
    places[1, 2], table[...], expected = 40, 0, np.zeros((3, 50))
    whole(lambda: ca.vmap(fill)(table, places))
    np.add.at(expected, (np.arange(3)[:, None], places.get()), np.arange(1.0, 5))
    assert_same(table, expected)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "complex64"])
def test_values_and_random_streams_are_those_of_the_steps(dtype, request):
    def walks():
        rng = ca.random.default_rng(3)

        def step(x, _):
            x = (x * 3 // 4 if dtype == "int8" else x * 0.7) + (rng.random(3, ca.float32) * 90).astype(dtype)
            return x[::-1], rng.integers(1 << 40)

        return ca.vmap(lambda x: ca.scan(step, x, length=9))(ca.ones((77, 3), dtype))

    results = whole(walks)
    request.getfixturevalue("stepwise_loops")
    for ours, theirs in zip(results, walks(), strict=True):
        assert_same(ours, theirs.get())


def test_a_shared_parameter_is_summed_in_each_lane(rng):
    def loss(xp, states, p):
        def step(y, t):
            return y + 0.1 * xp.sin(y[:, ::-1] * xp.exp(p[0] * t)) + p[1], 0

        return xp.scan(step, states, xp.linspace(0, 1, 20))[0]

    hosts = sample(rng, (333, 2), "float64"), sample(rng, 2, "float64")
    check_gradients(for_both(loss), *hosts)
    whole(ca.jit(ca.grad(lambda *arrays: loss(ca, *arrays).sum(), 1)), *hosts)


def test_a_sum_over_the_lanes_may_have_an_infinite_factor():
    def step(carry, weight):
        return (carry[0] * 2, carry[1] + weight * carry[0].sum()), None

    start = ca.asarray(np.tile([5.0, 0], 500)), 0.0
    assert whole(lambda weights: ca.scan(step, start, weights)[0][1], np.array([1.0, 2])) == 12_500
    assert ca.scan(step, start, ca.asarray([1, np.inf]))[0][1] == np.inf


@pytest.mark.parametrize("least", [1, -1], ids=["one sign", "both signs"])
def test_a_carried_sum_over_the_lanes_does_not_drift(least):
    def step(carry, _):
        return (carry[0] * 1, carry[1] + carry[0].sum()), None

    terms = ca.asarray(np.tile([0.7, 0.3, least], 2048), "float32")
    with ca.profile() as p:
        total = ca.scan(step, (terms, ca.zeros((), "float32")), length=300)[0][1]
    assert float(total) == pytest.approx(300 * float(terms.sum()), rel=1e-5)
    assert bool(p.stepwise_loops) == (least < 0)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("size", [65, 64])
def test_a_shared_gradient_counts_only_the_steps_that_each_example_takes(size):
    def total(xp, p):
        def one(x):
            start = x, xp.zeros(size)
            x, w = xp.while_loop(lambda c: c[0] > 0.3, lambda c: (c[0] * p, c[1] + c[0] + p), start, max_steps=10)
            return x + w.sum()

        return xp.vmap(one)(xp.arange(1.0, 6))

    check_gradients(for_both(total), np.array(0.5))


@pytest.mark.slow
@pytest.mark.usefixtures("stepwise_loops")
def test_an_example_that_has_ended_puts_no_nan_in_a_gradient():
    def roots(xp, starts, p):
        return xp.vmap(lambda x: xp.while_loop(lambda x: x > 1, lambda x: xp.sqrt(x - 1) * p, x, max_steps=10))(starts)

    check_gradients(for_both(roots), np.array([1.5, 50, 0.5]), np.array(1.0))


def test_a_condition_that_no_step_changes_is_still_each_lanes_own(rng):
    def run(xp, x, k):
        return xp.scan(lambda x, _: (xp.cond(k > 0, lambda: x * 0.5, lambda: x + 1), 0), x, xp.arange(30))[0]

    assert_as_python(lambda xp, *arrays: xp.vmap(partial(run, xp))(*arrays), sample(rng, 333), sample(rng, 333))


def test_a_temporary_may_be_written_in_parts(rng, each_form):
    def run(xp, xs):
        def step(carry, x):
            pair, place = xp.empty(2, x.dtype), (x > 0).astype(int)
            pair[place], pair[1 - place] = carry, x
            return pair[0] - pair[1] * xp.ones(0).prod().astype(x.dtype) / 2, carry

        return xp.scan(step, xs[0], xs)

    assert_as_python(run, sample(rng, 37))


def test_a_singular_matrix_is_refused_and_a_nearly_singular_one_is_not():
    def run(a):
        return ca.scan(lambda x, a: (ca.linalg.solve(a, x), None), ca.ones(2), a)[0]

    regular, nearly = np.array([[1.0, 2], [3, 4]]), np.array([[2, 3], [10, 15 + 2.0**-45]])
    assert_same(whole(run, np.stack([regular] * 2)), np.linalg.solve(regular @ regular, np.ones(2)), ulps=16)
    assert ca.isfinite(run(ca.asarray([regular, nearly]))).all()
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        run(ca.asarray([regular, [[2, 3], [10, 15]]]))


def test_a_bound_gives_a_while_loop_a_gradient(rng):
    def root(xp, a, power):
        def step(x):
            return xp.cond(x > 2, lambda: x / 2, lambda: x - (x**power - a) / (power * x ** (power - 1)))

        return xp.while_loop(lambda x: abs(x**power - a) > 1e-13, step, a + 1, max_steps=12)

    def roots(xp, a, power):
        return xp.vmap(lambda a: root(xp, a, power))(a)

    hosts = rng.uniform(1, 3, 67), np.array(2.5)
    check_gradients(for_both(roots), *hosts)
    whole(ca.jit(ca.grad(lambda *arrays: roots(ca, *arrays).sum(), (0, 1))), *hosts)


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit], ids=["eager", "jit"])
def test_a_bound_that_cuts_a_loop_short_is_an_error(wrap):
    count = wrap(lambda limit, most: ca.while_loop(lambda x: x < limit, lambda x: x + 1, 0 * limit, max_steps=most))
    assert (count(ca.asarray(5), 5), count(ca.asarray(0), 0)) == (5, 0)
    with pytest.raises(RuntimeError, match="max_steps=5"):
        count(ca.asarray(6), 5)
    with pytest.raises(ValueError, match="negative"):
        count(ca.asarray(6), -1)


def test_many_small_operations_under_vmap_are_one_kernel(rng):
    def turned(xp, angles, scale):
        x = xp.ones(2, "float32")
        for i in range(30):
            c, s = xp.cos(angles[i % 5] * scale), xp.sin(angles[i % 5] * scale)
            x = xp.stack([xp.stack([c, -s]), xp.stack([s, c])]) @ x
        return x

    angles = sample(rng, (333, 5))
    function = ca.jit(lambda angles, scale: ca.vmap(lambda own: turned(ca, own, scale))(angles))
    for scale in (0.5, 0.25):
        expected = np.stack([turned(np, own, scale) for own in angles])
        assert_same(whole(partial(function, scale=scale), angles, most_launches=1), expected, ulps=64, scale=1)


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit], ids=["eager", "jit"])
def test_a_profile_says_why_a_loop_ran_step_by_step(wrap):
    with ca.profile() as p:
        wrap(lambda x: ca.fori_loop(0, 2, lambda i, x: ca.sort(-x), x))(ca.ones(5, "float32"))
    assert "a loop ran step by step, as sort of float32 (5,) needs a kernel of its own" in str(p)


@pytest.mark.slow
@pytest.mark.usefixtures("short_launches", "wide_indices")
def test_indices_of_64_bits(rng, each_form):
    assert_as_python(rod, sample(rng, 40, "float64"), ulps=256, most_launches=50)


def test_a_field_with_a_short_axis_is_one_kernel(rng):
    def relaxed(xp, f):
        density, flow = f.sum(axis=0), (f * xp.arange(5, dtype=f.dtype)[:, None, None]).sum(axis=0)
        return f + 0.3 * (flow / (1 + density**2) - f) * f.max(axis=0)

    assert_as_python(relaxed, sample(rng, (5, 131, 203)), most_launches=1)
