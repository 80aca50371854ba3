"""Random programs, with views and writes, under each transform and under nestings of them.

The oracle is NumPy: a Python loop for `vmap` and `scan`, an `if` for `cond`, and central differences for derivatives.
"""

import numpy as np
import pytest
from random_programs import SHAPE, random_program

import clarrays as ca


def program_of(seed, length=5):
    """A function of two arrays of SHAPE, which leaves them alone and returns a third."""
    program = random_program(seed, length)

    def function(xp, a, b):
        last, other, read = program(xp, a.copy(), b.copy())
        return xp.tanh(last + other * 0.3 + read * 0.2)

    return function


# Each takes such a function and returns another.


def jitted(f):
    return lambda xp, a, b: f(np, a, b) if xp is np else ca.jit(lambda a, b: f(ca, a, b))(a, b)


def checkpointed(f):
    return lambda xp, a, b: f(np, a, b) if xp is np else ca.checkpoint(lambda a: f(ca, a, b))(a)


def mapped(f):
    def function(xp, a, b):
        stack = xp.stack([a, a * b, -0.5 * a], axis=1)
        if xp is np:
            return np.stack([f(np, stack[:, i], b) for i in range(3)], axis=-1) @ [0.5, 0.3, 0.2]
        return ca.vmap(lambda a, b: f(ca, a, b), (1, None), -1)(stack, b) @ ca.asarray([0.5, 0.3, 0.2])

    return function


def scanned(f):
    def function(xp, a, b):
        total, weights = xp.zeros(SHAPE), xp.asarray([0.9, -0.7, 0.5])

        def step(carry, weight):
            carry[2:] *= weight
            total[:, 1:] += carry[:, :-1] * 0.1
            return f(xp, carry, b), carry[0]

        if xp is ca:
            carry, ys = ca.scan(step, a, weights, reverse=True)
        else:
            carry, ys = a.copy(), np.empty((3, SHAPE[1]))
            for i in (2, 1, 0):
                carry, ys[i] = step(carry, weights[i])
        return carry * 0.5 + total + ys[1] * 0.2

    return function


def counted(f):
    def function(xp, a, b):
        def step(i, carry):
            carry[i + 1] = f(xp, carry, b)[i]
            return carry

        return ca.fori_loop(3, 5, step, a) if xp is ca else step(4, step(3, a.copy()))

    return function


def branched(f):
    def function(xp, a, b):
        def otherwise(a):
            a[::2] *= b[1::2]
            return xp.sin(a)

        own, branches = a.copy(), (lambda a: f(xp, a, b), otherwise)
        result = ca.cond(a[0, 0] > 0, *branches, own) if xp is ca else branches[not a[0, 0] > 0](own)
        return result + 0.1 * own

    return function


def repeated(f):
    def function(xp, a, b):
        def goes_on(state):
            return state[0] < 1.1

        def step(state):
            return state[0] + 0.7, f(xp, state[1], b)

        state = xp.tanh(a[0, 0]), a
        if xp is ca:
            return ca.while_loop(goes_on, step, state)[1]
        while goes_on(state):
            state = step(state)
        return state[1]

    return function


def inputs(seed):
    return np.random.default_rng(seed).uniform(-1, 1, (5, *SHAPE))


def slope(function, a, b, da, db):
    return (function(a + 1e-6 * da, b + 1e-6 * db) - function(a - 1e-6 * da, b - 1e-6 * db)) / 2e-6


def check(f, seed, modes):
    a, b, da, db, weights = inputs(seed)
    x, y, dx, dy, w = map(ca.asarray, (a, b, da, db, weights))
    expected = slope(lambda a, b: f(np, a, b), a, b, da, db)

    def ours(x, y):
        return f(ca, x, y)

    gradient = ca.grad(lambda x, y: (ours(x, y) * w).sum(), (0, 1))
    if "value" in modes:
        np.testing.assert_allclose(ours(x, y).get(), f(np, a, b), rtol=1e-9, atol=1e-9)
    if "jvp" in modes:
        np.testing.assert_allclose(ca.jvp(ours, (x, y), (dx, dy))[1].get(), expected, rtol=1e-5, atol=1e-6)
    for mode, function in [("grad", gradient), ("jit of grad", ca.jit(gradient))]:
        if mode in modes:
            gx, gy = function(x, y)
            assert float((gx * dx + gy * dy).sum()) == pytest.approx((expected * weights).sum(), rel=1e-5, abs=1e-5)
    if "vmap of grad" in modes:
        for found, own in zip(ca.vmap(gradient, (0, None))(ca.stack([x, -x]), y)[1], (x, -x), strict=True):
            np.testing.assert_allclose(found.get(), gradient(own, y)[1].get(), rtol=1e-8, atol=1e-9)
    if "second" in modes:
        curvature = slope(lambda a, b: gradient(ca.asarray(a), ca.asarray(b))[0].get(), a, b, da, db)
        forwards = ca.jvp(gradient, (x, y), (dx, dy))[1][0]
        backwards = ca.vjp(gradient, x, y)[1]((dx, dy))[0]
        for found in (forwards, backwards):
            np.testing.assert_allclose(found.get(), curvature, rtol=1e-4, atol=1e-5)
    np.testing.assert_array_equal(x.get(), a)


WRAPPERS = [mapped, scanned, counted, branched, checkpointed, jitted, repeated]
ALL_MODES = ["value", "jvp", "grad", "jit of grad", "vmap of grad", "second"]


def nesting(wrappers, seed, length):
    f = program_of(seed, length)
    for wrapper in reversed(wrappers):
        f = wrapper(f)
    return f


def modes_for(wrappers, modes):
    return [mode for mode in modes if repeated not in wrappers or mode in ("value", "jvp")]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(12))
def test_a_batch_and_a_tangent_of_a_program(seed):
    check(mapped(program_of(seed, 8)), seed, ["value", "jvp"])


@pytest.mark.sampled(1)
@pytest.mark.parametrize("wrapper", [scanned, counted, branched, checkpointed, repeated], ids=lambda f: f.__name__)
def test_each_kind_of_body_in_both_modes(wrapper):
    seed = WRAPPERS.index(wrapper)
    check(nesting([wrapper], seed, 3), seed, modes_for([wrapper], ["value", "jvp", "grad"]))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_nestings_in_any_order(seed):
    rng = np.random.default_rng(seed)
    wrappers = [WRAPPERS[which] for which in rng.integers(len(WRAPPERS), size=3)]
    check(nesting(wrappers, seed, 2), seed, modes_for(wrappers, ["value", *rng.choice(ALL_MODES[1:], 1)]))
