"""Loops, branches and checkpoints, against the Python code that they stand for."""

import dataclasses

import numpy as np
import pytest
from helpers import Tally, assert_same, sample

import clarrays as ca

either_way = pytest.mark.parametrize("wrap", [lambda f: f, ca.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True, params=["whole", pytest.param("stepwise", marks=pytest.mark.slow)])
def _each_way_to_run_a_loop(request):
    if request.param == "stepwise":
        request.getfixturevalue("stepwise_loops")


@pytest.mark.sampled(2)
@either_way
@pytest.mark.parametrize("length", [0, 1, 2, 301, 514])
def test_scan_has_the_values_of_the_loop_and_traces_once(length, wrap):
    rng, calls = np.random.default_rng(0), []
    xs, w, init = sample(rng, (length, 3)), sample(rng, (3, 3)) / 4, sample(rng, (2, 3))

    def run(xp, scan, xs, w, init):
        def step(carry, x):
            calls.append(xp)
            return {"b": carry["a"], "a": xp.tanh(x @ w + carry["b"] * 0.5)}, (carry["a"], x.sum())

        return scan(step, {"a": init[0], "b": init[1]}, xs)

    def scan(f, carry, xs):
        ys = np.empty((length, 3), "float32"), np.empty(length, "float32")
        for i, x in enumerate(xs):
            carry, (ys[0][i], ys[1][i]) = f(carry, x)
        return carry, ys

    function, expected = wrap(lambda *arrays: run(ca, ca.scan, *arrays)), run(np, scan, xs, w, init)
    for found, wanted in zip(*map(ca.tree.leaves, (function(*map(ca.asarray, (xs, w, init))), expected)), strict=True):
        assert_same(found, wanted, ulps=16, scale=1)
    assert calls.count(ca) == 1


@pytest.mark.sampled(1)
@either_way
def test_a_body_writes_to_its_carry_and_to_captured_arrays(wrap):
    x, sums, init = ca.arange(1.0, 8.0), ca.zeros(9), ca.zeros(2)

    def step(i, carry):
        carry += x[i]
        ca.multiply(carry[1], 2, out=carry[1, ...])
        sums[2:][i] = carry[0]
        return carry

    assert wrap(lambda: ca.fori_loop(1, 4, step, init))().tolist() == [9, 36]
    assert sums.tolist() == [0, 0, 0, 2, 5, 9, 0, 0, 0]
    assert init.tolist() == [0, 0]


def test_a_step_is_one_launch_and_the_length_builds_nothing():
    def run(length):
        return ca.scan(lambda x, _: (ca.cos(x) * 0.5 + x[::-1] * 0.1, x), ca.ones(50), length=length)

    run(11)
    with ca.profile() as profile:
        run(201)
    assert not profile.compiles
    assert not profile.transfers
    assert len(profile.kernels) <= 201 + 3


def test_indices_made_from_the_counter_are_checked_before_any_write():
    x = ca.zeros(5)

    def step(i, _):
        x[i + 1] = 1

    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        ca.fori_loop(0, 5, step, None)
    assert not x.any()


@either_way
def test_no_write_follows_an_index_that_fails(wrap):
    seen, links = ca.zeros(4, int), ca.asarray([2, 9, 1, 0])

    def step(place, _):
        seen[place] += 1
        return links[place], None

    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        wrap(lambda: ca.scan(step, 0, length=7))()
    assert seen.tolist() == [1, 1, 1, 0]


@either_way
def test_a_number_in_the_carry_takes_the_loops_precision(wrap):
    x = ca.arange(4, dtype=ca.float32)
    for start in (0, 0.0):
        assert_same(wrap(lambda s: ca.scan(lambda total, item: (total + item, None), s, x)[0])(start), np.float32(6))
        assert_same(wrap(lambda s: ca.fori_loop(0, 4, lambda i, total: total + x[i], s))(start), np.float32(6))
    assert_same(wrap(lambda: ca.fori_loop(0, 4, lambda i, total: total + i, 0))(), np.int64(6))


def test_a_float_argument_needs_no_new_trace():
    calls = Tally()

    @ca.jit
    def decay(x, rate):
        print(file=calls)
        return ca.grad(lambda x: ca.fori_loop(0, 3, lambda _, x: x * (1 - rate), x).sum())(x)

    assert [decay(ca.ones(1, ca.float32), rate).item() for rate in (0.5, 0.25)] == [0.5**3, 0.75**3]
    assert calls.pairs == 1


@dataclasses.dataclass
class State:
    position: object
    speeds: object


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda s: State(s.position, {"x": s.speeds["x"][1:]}),
            r"carry\.speeds\['x'\] starts as float32 of shape \(3,\)",
        ),
        (lambda s: State(s.position > 0, s.speeds), r"carry\.position .* returns bool"),
        (lambda s: State(s.position, {"y": s.position}), r"carry\.speeds must be a dict with the keys \['x'\]"),
        (lambda s: State([s.position], s.speeds), r"carry\.position must be a single value"),
        (lambda s: None, "must be a State"),
    ],
)
def test_a_changed_carry_is_named(change, message):
    init = State(ca.ones(2, ca.float32), {"x": ca.ones(3, ca.float32)})
    with pytest.raises(TypeError, match=message):
        ca.scan(lambda s, _: (change(s), None), init, length=2)
    with pytest.raises(TypeError, match=message):
        ca.while_loop(lambda s: s.position[0] < 0, change, init)


def test_other_refusals():
    x = ca.ones(3)
    for call, error, message in [
        (lambda: ca.scan(lambda c, _: (c, None), 0), ValueError, "number of steps"),
        (lambda: ca.scan(lambda c, _: (c, None), 0, (x, x[1:])), ValueError, r"xs\[1\]"),
        (lambda: ca.scan(lambda c, _: c, x, x), TypeError, "must return a pair"),
        (lambda: ca.fori_loop(0, 2.0, lambda i, c: c, x), TypeError, "integers"),
        (lambda: ca.fori_loop(0, 2, lambda i, c: c if i else -c, x), TypeError, "on the host"),
        (lambda: ca.while_loop(lambda c: c < 2, lambda c: c + 1, x), TypeError, "single value"),
        (lambda: ca.cond(True, lambda: {"a": x}, lambda: {"a": x[1:]}), TypeError, r"result\['a'\] is"),
        (lambda: ca.cond(True, lambda: x, lambda: (x, x)), TypeError, "single value"),
        (lambda: ca.grad(lambda y: ca.while_loop(lambda c: c < 9, ca.square, y))(2.0), TypeError, "use jvp"),
    ]:
        with pytest.raises(error, match=message):
            call()


@either_way
def test_a_condition_costs_one_read_and_only_its_branch_writes(wrap):
    counts = ca.zeros(2, int)

    def count(which, x):
        counts[which] += 1
        return x * 2 if which else 0.5

    choose = wrap(lambda x: ca.cond(x > 0, lambda x: count(1, x), lambda x: count(0, x), x))
    for x, expected in [(3, 6), (-1, 0.5), (2, 4)]:
        given = ca.asarray(x, ca.float32)
        with ca.profile() as profile:
            found = choose(given)
        assert [transfer.nbytes for transfer in profile.transfers] == [1]
        assert_same(found, np.float32(expected))
    assert counts.tolist() == [1, 2]


@pytest.mark.slow
@either_way
def test_examples_end_apart_and_idle_ones_raise_nothing(wrap):
    x = ca.arange(1.0, 5.0)

    def total(start):
        return ca.while_loop(lambda s: s[0] < 4, lambda s: (s[0] + 1, s[1] + x[s[0]]), (start, 0.0))[1]

    starts = ca.asarray([0, 3, 4, 70])
    assert wrap(ca.vmap(total))(starts).tolist() == [10, 4, 0, 0]
    assert wrap(ca.vmap(lambda n: ca.fori_loop(n, 4, lambda i, s: s + x[i], 0.0)))(starts).tolist() == [10, 4, 0, 0]
    guarded = wrap(ca.vmap(lambda i: ca.cond(i < 4, lambda: x[i], lambda: -1)))
    assert guarded(starts).tolist() == [1, 4, -1, -1]
    assert guarded(starts + 9).tolist() == [-1] * 4


@pytest.mark.slow
@pytest.mark.parametrize("x", [[4.0, -1.0, 0.0], [-2.0, -1.0, 0.0]])
def test_a_branch_that_is_not_taken_puts_no_nan_in_a_gradient(x):
    def root(x, w):
        return ca.cond(x > 0, lambda: ca.sqrt(x * w), lambda: x)

    for_x, for_w = ca.grad(lambda x, w: ca.vmap(root, (0, None))(x, w).sum(), (0, 1))(ca.asarray(x), 1.0)
    assert (for_x.tolist(), float(for_w)) == (([0.25, 1, 1], 1) if x[0] > 0 else ([1, 1, 1], 0))


@pytest.mark.sampled(1)
@either_way
def test_each_step_draws_its_own_numbers(wrap):
    rng = ca.random.default_rng(0)

    def draws(_):
        inner = ca.scan(lambda _, __: (None, ca.scan(lambda _, __: (None, rng.random(2)), None, length=4)[1]), None, _)
        found = ca.zeros((3, 2))

        def store(i):
            found[i] = rng.random(2)
            return i + 1

        ca.while_loop(lambda i: i < 3, store, 0)
        return ca.concatenate([inner[1].ravel(), found.ravel()])

    function = wrap(ca.vmap(draws))
    values = np.concatenate([function(ca.zeros((2, 3))).get() for _ in range(2)])
    assert len(np.unique(values)) == values.size == 120


@pytest.mark.sampled(1)
@either_way
def test_a_gradient_sees_the_numbers_that_were_drawn(wrap):
    rng = ca.random.default_rng(0)

    def noisy(x):
        return ca.fori_loop(0, 3, lambda _, x: ca.checkpoint(lambda x: x * rng.random(4))(x), x).sum()

    value, gradient = wrap(ca.value_and_grad(noisy))(ca.ones(4))
    assert float(gradient.sum()) == pytest.approx(float(value), rel=1e-5)


def peak_of(function, *arguments):
    ca.free_cached_memory()
    with ca.profile() as profile:
        result = function(*arguments)
    return result, profile.peak_bytes


def advance(x, _=None):
    return ca.sin(x) + 0.01 * x, None


def by_scans(x, wrap):
    block = wrap(lambda x, _: (ca.scan(advance, x, length=16)[0], None))
    return ca.scan(block, x, length=16)[0].sum()


def unrolled(x, wrap):
    def block(x):
        for _ in range(16):
            x = advance(x)[0]
        return x

    for _ in range(16):
        x = wrap(block)(x)
    return x.sum()


@pytest.mark.slow
@either_way
@pytest.mark.parametrize("loss", [by_scans, unrolled])
def test_checkpoints_hold_the_root_of_the_number_of_states(loss, wrap):
    host = np.linspace(0.1, 1, 1 << 16, dtype="float32")
    x, expected, state = ca.asarray(host), np.ones(host.size), host.astype(float)
    for _ in range(256):
        expected, state = expected * (np.cos(state) + 0.01), np.sin(state) + 0.01 * state
    gradient, peak = peak_of(wrap(ca.grad(lambda x: loss(x, ca.checkpoint))), x)
    np.testing.assert_allclose(gradient.get(), expected, rtol=1e-3)
    assert peak < (2 * 16 + 10) * x.nbytes


@pytest.mark.slow
@either_way
def test_the_gradient_of_a_loop_stores_neither_weights_nor_buffers_for_each_step(wrap):
    def loss(w):
        def step(i, rows):
            rows[i + 1] = ca.tanh(rows[i] @ ca.exp(w).T / 300)
            return rows

        return ca.fori_loop(0, 299, step, ca.ones((300, 300), ca.float32)).sum()

    w = ca.zeros((300, 300), ca.float32)
    gradient, peak = peak_of(wrap(ca.grad(loss)), w)
    assert ca.isfinite(gradient).all()
    assert peak < 20 * w.nbytes


@pytest.mark.sampled(1)
@either_way
def test_a_checkpoint_returns_the_views_that_its_function_does(wrap):
    def views(x):
        y = (x * 2).T
        return x[1], y, y[0]

    def loss(f, x):
        of_argument, y, of_y = f(x)
        of_argument *= 2
        of_y *= 3
        y.T.reshape(-1)[1] = 0  # a view only if `y` keeps its order in memory
        return (x * x).sum() + (y * y).sum()

    x = ca.arange(1.0, 5.0).reshape(2, 2)
    found, expected = (wrap(ca.value_and_grad(loss, 1))(f, x) for f in (ca.checkpoint(views), views))
    assert [part.tolist() for part in found] == [part.tolist() for part in expected]


def test_a_rule_in_a_loop_may_keep_a_float_but_not_close_over_the_carry():
    def scaled(x, factor):
        f = ca.custom_vjp(lambda x: x * factor)
        f.defvjp(lambda x: (x * factor, None), lambda _, g: (g * factor,))
        return f(x), factor + 1

    with pytest.raises(TypeError, match="pass it as an argument"):
        ca.grad(lambda x: ca.fori_loop(0, 2, lambda i, carry: scaled(*carry), (x, 2.0))[0])(1.0)
    times = ca.custom_vjp(lambda x, factor: x * factor)
    times.defvjp(lambda x, factor: (x * factor, factor), lambda factor, g: (2 * g * factor, None))
    slope = ca.jit(ca.grad(lambda x, factor: ca.fori_loop(0, 2, lambda i, c: times(c, factor), x)))
    assert [float(slope(ca.ones(()), factor)) for factor in (1.0, 2.0)] == [4, 16]


def test_a_refusal_in_a_body_says_where_it_is():
    x = ca.arange(3.0)
    with pytest.raises(TypeError, match=r"^loops, cond and checkpoint: line"):
        ca.scan(lambda carry, row: (carry if row else -carry, None), 1.0, x)
    with pytest.raises(TypeError, match="returned from a checkpoint"):
        ca.grad(lambda x: ca.checkpoint(lambda: x[x > 0])().sum())(x)


def test_a_branch_that_is_not_taken_leaves_its_operands_alone():
    def advance(state):
        state["count"] += 1
        state["x"] = state["x"] * 2
        return state

    state, host = {"count": 0, "x": ca.ones(())}, np.zeros(2, "float32")
    for pred, expected in [(False, [0, 1]), (True, [1, 2])]:
        assert [int(x) for x in ca.cond(pred, advance, lambda state: state, state).values()] == expected
    with pytest.raises(ValueError, match="read-only"):
        ca.cond(False, lambda x: x.fill(1), lambda x: None, host)
    assert not host.any()
