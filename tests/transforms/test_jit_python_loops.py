"""Plain `for` loops under `jit`: those that are rolled back into loops, and those that run unfused."""

import random

import numpy as np
import pytest

import clarrays as ca
from clarrays._transforms.jit.long_traces import compiling, unfused

TURNS = 210
slow = pytest.mark.slow


def assert_like_numpy(function, *shapes, most_kernels=None, dt=0.01):
    """`function(xp, dt, *arrays)` returns arrays, and may write to its arguments. One trace serves both calls."""
    jitted, rng = ca.jit(lambda *arguments: function(ca, *arguments)), np.random.default_rng(0)
    for step in (dt, 2 * dt):
        hosts = [rng.random(shape, np.float32) for shape in shapes]
        arrays = list(map(ca.asarray, hosts))
        with ca.profile() as p:
            found = jitted(step, *arrays)
        for actual, expected in zip([*found, *arrays], [*function(np, step, *hosts), *hosts], strict=True):
            assert actual.dtype == expected.dtype
            np.testing.assert_allclose(actual.get(), expected, rtol=1e-4, atol=1e-5)
        assert most_kernels is None or len(p.kernels) <= most_kernels


def heat(xp, dt, u):
    for _ in range(TURNS):
        u[1:-1] += dt * (u[2:] - 2 * u[1:-1] + u[:-2])
    return ()


def recurrence(xp, dt, x):
    y = xp.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = 0.9 * y[i - 1] + dt * x[i]
    return (y,)


def forced(xp, dt, x):
    t = 0.0
    for i in range(TURNS):
        x, t = x + dt * xp.sin(t - x) + 0.001 * (-1) ** i, t + dt
    return (x,)


def leapfrog(xp, dt, x):
    before = x * 0.99
    for _ in range(TURNS):
        before, x = x, 0.5 * (x + before) - dt * x * x
    return before, x


def swapped_buffers(xp, dt, u, v):
    for _ in range(TURNS):
        v[1:-1] = 0.5 * (u[2:] + u[:-2])
        u, v = v, u
    return ()


def history(xp, dt, x):
    states = []
    for _ in range(TURNS):
        x = x - dt * x * x
        states.append(x)
    return (xp.stack(states, axis=1),)


def snapshots(xp, dt, x):
    kept = []
    for i in range(TURNS):
        x = x - dt * x * x
        if i % 70 == 3:
            kept.append(x)
    return x, *kept


def rows(xp, dt, a, w):
    out = xp.empty_like(a)
    for i in range(len(a)):
        out[i] = xp.tanh(w @ a[-1 - i])
    return (out,)


def table_of_states(xp, dt, u):
    for n in range(len(u) - 1):
        u[n + 1, 1:-1] = u[n, 1:-1] + dt * (u[n, 2:] - u[n, :-2])
    return ()


def nest(xp, dt, a, b):
    for i in range(1, len(a)):
        b[i] *= 0.5
        for j in range(1, a.shape[1]):
            a[i, j] = 0.4 * (a[i - 1, j] + a[i, j - 1]) + 0.01 * i
            b[i] += dt * a[i, j]
    return ()


def interrupted(xp, dt, x):
    for i in range(3 * TURNS):
        x = x - dt * x * x
        if i == 100:
            first = x
        if i == 300:
            x = x[::-1] + first
        if i > 400:
            x += dt * first
    return x, first


@pytest.mark.parametrize(
    ("function", "shapes", "most_kernels"),
    [
        (heat, [77], 2),
        (recurrence, [TURNS], 4),
        pytest.param(forced, [1001], 6, marks=slow),
        pytest.param(leapfrog, [77], 6, marks=slow),
        pytest.param(swapped_buffers, [77, 77], None, marks=slow),
        pytest.param(history, [7], 8, marks=slow),
        pytest.param(snapshots, [7], 8, marks=slow),
        pytest.param(rows, [(TURNS, 7), (7, 7)], 6, marks=slow),
        pytest.param(nest, [(70, 21), 70], 12, marks=slow),
        pytest.param(interrupted, [7], 20, marks=slow),
    ],
)
def test_a_loop_is_rolled(function, shapes, most_kernels):
    assert_like_numpy(function, *shapes, most_kernels=most_kernels)


def test_a_team_shares_a_moving_slice(each_form):
    assert_like_numpy(table_of_states, (TURNS, 301), most_kernels=2)


@slow
def test_a_triangular_loop_runs_eager_codes_kernels():
    def substitute(xp, dt, a, x):
        for i in range(1, len(x)):
            old = x[i]
            x[i] = dt
            x[i] = (old + (a[i, :i] * x[:i]).sum() * x[i]) / 2
        return ()

    assert_like_numpy(substitute, (40, 40), 40)
    with ca.profile() as p:
        ca.jit(substitute)(ca, 0.01, ca.ones((40, 40), "float32"), ca.ones(40, "float32"))
    assert p.kernels and not any(run.name.startswith("fused") for run in p.kernels)


@slow
def test_draws_are_those_of_eager_code():
    def walk(rng, x):
        for _ in range(TURNS):
            x = x * 3 + rng.integers(0, 1000, x.shape)
        return x

    ours, theirs, jitted, x = ca.random.default_rng(1), ca.random.default_rng(1), ca.jit(walk), ca.arange(77)
    for _ in range(2):
        with ca.profile() as p:
            found = jitted(ours, x)
        assert len(p.kernels) < 10
        assert found.tolist() == walk(theirs, x).tolist()


@slow
def test_a_gradient_is_rolled_both_ways():
    def loss(xp, x, forces):
        for force in forces:
            x = x + 0.01 * xp.sin(x) * force
        return (x * x).sum()

    rng = np.random.default_rng(0)
    x, forces, direction = rng.random(7), rng.random((TURNS, 7)), rng.random((TURNS, 7))
    with ca.profile() as p:
        slope = ca.jit(ca.grad(lambda forces, x: loss(ca, x, forces)))(forces.astype("f"), x.astype("f"))
    difference = (loss(np, x, forces + 1e-6 * direction) - loss(np, x, forces - 1e-6 * direction)) / 2e-6
    assert len(p.kernels) < 16
    assert (slope.get() * direction).sum() == pytest.approx(difference, rel=1e-4)


@slow
def test_a_bad_index_in_a_rolled_loop_is_refused():
    @ca.jit
    def chase(table, at):
        for _ in range(TURNS):
            at = table[at] + 1
        return at

    assert chase(ca.arange(300), ca.arange(3)).tolist() == [TURNS, TURNS + 1, TURNS + 2]
    with pytest.raises(IndexError, match="300"):
        chase(ca.arange(300), ca.arange(3) + 100)


def random_program(seed):
    """Its loops alias arrays, let temporaries escape, and break their own pattern now and then."""
    rng, names = random.Random(seed), ["x", "y", "z"]

    def index():
        return rng.choice(["i", "i + 1", "n - i", "7 * i % n", "i // 2", "3"])

    def scalar():
        return rng.choice(
            ["0.3", "dt", "(dt * 0.5)", "(0.01 * i)", f"u[{index()}]", f"xp.cos(0.1 * {rng.choice(names)}.sum())"]
        )

    def vector(depth=0):
        if depth < 2 and rng.random() < 0.5:
            form = rng.choice(["({0} * 0.5 + {1} * 0.25)", "xp.sin({0} - {1})", "({0} * {2})", "xp.roll({0}, 1)"])
            return form.format(vector(depth + 1), vector(depth + 1), scalar())
        at = index()
        return rng.choice([*names, f"a[{at}]", f"a[{at}, ::-1]", f"u[{at} : {at} + 5]", "kept[-2]"])

    def statement():
        x, y, at, value = *rng.sample(names, 2), index(), vector()
        forms = [f"{x} = 0.9 * {value}", f"{x} = {value}", f"{x} *= 0.5; {x} += 0.3 * {value}", f"{x}, {y} = {y}, {x}"]
        forms += [f"{x}[1:] = {value}[:-1]", f"a[{at}] = {value}", f"u[{at}] = {scalar()}", f"kept.append({value})"]
        return rng.choice(["", "", "", "", "if i % 2: ", "if i == 20: "]) + rng.choice(forms)

    lines = ["def program(xp, dt, a, u, x):", " n, y, z = 70, x * 2, x + 1", " kept = [y, z]", " for i in range(n):"]
    lines += ["  " + statement() for _ in range(5)] + [" return x, y, z, kept[len(kept) // 2], sum(kept[::-1])"]
    exec("\n".join(lines), namespace := {})
    return namespace["program"]


@slow
@pytest.mark.parametrize("seed", range(4))
def test_random_rolled_loops(seed, monkeypatch):
    monkeypatch.setattr(compiling, "_LONG_TRACE", 0)
    assert_like_numpy(random_program(seed), (80, 5), 80, 5)


@slow
@pytest.mark.parametrize("seed", range(30))
def test_random_unfused_loops(seed, monkeypatch):
    monkeypatch.setattr(compiling, "_LONG_TRACE", 10**9)
    monkeypatch.setattr(unfused, "_MOST_FUSED", -1000)
    assert_like_numpy(random_program(seed), (80, 5), 80, 5)
