"""A Python number in a loop or a branch behaves as it does in Python's own: it has no dtype until it meets an array."""

import numpy as np
import pytest

import clarrays as ca
from tests.helpers import assert_same

BF16 = ca.bfloat16


def in_python(lower, upper, body, carry):
    for i in range(lower, upper):
        carry = body(i, carry)
    return carry


def by_scan(lower, upper, body, init):
    return ca.scan(lambda c, i: (body(i, c), None), init, ca.arange(lower, upper))[0]


def by_while(lower, upper, body, init):
    return ca.while_loop(lambda c: c[0] < upper, lambda c: (c[0] + 1, body(*c)), (lower, init))[1]


def jitted(lower, upper, body, init):
    return ca.jit(lambda init: ca.fori_loop(lower, upper, body, init))(init)


def assert_as_in_python(loop, steps, body, init):
    expected = in_python(0, steps, lambda _, c: body(np, *c), init)
    given = tuple(ca.asarray(x) if isinstance(x, np.ndarray) else x for x in init)
    for ours, theirs in zip(loop(0, steps, lambda _, c: body(ca, *c), given), expected, strict=True):
        assert_same(ours, theirs, ulps=4)


@pytest.mark.parametrize("loop", [ca.fori_loop, by_scan, by_while, jitted])
def test_a_number_keeps_its_precision_beside_a_narrow_array(loop):
    t, x = loop(0, 1000, lambda _, c: (c[0] + 0.01, c[1]), (0.0, ca.ones(3, BF16)))
    assert (t.item(), t.dtype) == (pytest.approx(10, rel=1e-4), ca.asarray(0.0).dtype)
    assert x.dtype == (x * t).dtype == BF16


BODIES = {
    "a factor": (lambda xp, t, x: (t + 0.25, x * t), (0.5, np.ones(3, "float16"))),
    "narrowed": (lambda xp, t, x: (t + x[0], x), (0.5, np.ones(3, "float16"))),
    "narrowed from an int": (lambda xp, t, x: (t + x[0], x), (0, np.ones(3, "float16"))),
    "int to float": (lambda xp, t, x: (t + 0.1, x + t), (0, np.ones(3, "float16"))),
    "a divisor": (lambda xp, n, x: (n + 1, x / n), (1, np.ones(3, "float16"))),
    "complex": (lambda xp, w, x: (w * (0.6 + 0.8j), x * w + abs(w) * w.real), (1j, np.ones(3, "complex64"))),
    "a small integer": (lambda xp, n, x: (n + 1, x + n), (1, np.ones(3, "uint8"))),
    "a large integer": (lambda xp, n, x, b: (n + 1, x, x < n), (254, np.full(3, 9, "uint8"), np.zeros(3, bool))),
    "passed along": (lambda xp, a, b, c, d, x: (x[0], a, b, c, x), (0, 0, 0, 0, np.ones(3, "float16"))),
    "reset": (lambda xp, t, x: (0.1, x * t), (2, np.ones(3, "float16"))),
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", BODIES)
def test_a_loop_promotes_as_pythons_does(name):
    assert_as_in_python(ca.fori_loop, 4, *BODIES[name])


@pytest.mark.parametrize(
    "function",
    [
        ca.sin,
        lambda t: t**2 / 3,
        lambda t: ca.where(t > 1, t, 0.5),
        lambda t: ca.clip(t, 0, 1),
        lambda t: t.copy() * (t > 0),
        lambda t: ca.cond(t > 1, lambda: t, lambda: 2),
        lambda t: ca.cond(t > 1, lambda: 0.1, lambda: 2.0),
        lambda t: ca.fori_loop(0, 2, lambda _, c: c * 2, t),
        lambda t: ca.checkpoint(ca.exp)(t),
    ],
)
def test_a_function_of_a_number_widens_no_array(function):
    t, x = ca.fori_loop(0, 0, lambda _, c: (function(c[0]), c[1] * function(c[0])), (0.0, ca.ones(3, BF16)))
    assert (t.dtype, x.dtype) == (ca.asarray(0.0).dtype, BF16)


def test_a_branch_gives_a_number_the_dtype_of_the_others_array():
    x, tenth = ca.ones(3, "float16"), ca.cond(True, lambda: 0.1, lambda: 1)
    assert_same(tenth, 0.1)
    assert_same(ca.cond(x[0] > 0, lambda: tenth, lambda: x[0]), np.float16(0.1))


def test_an_integer_is_not_cut_down_to_the_array_beside_it():
    n, x = ca.cond(True, lambda: 300, lambda: 0), ca.asarray([100, 200], "uint8")
    assert_same(ca.minimum(x, n), np.uint8([100, 200]))
    assert_same(x % n, np.uint8([100, 200]))
    assert_same(ca.asarray([n, x[0]]), [300, 100])
    assert_same(ca.searchsorted(x, n), 2)
    assert_same(ca.vmap(lambda y: ca.minimum(y, n))(x), np.uint8([100, 200]))


def test_an_array_made_of_a_number_has_its_full_width():
    if not ca.default_device().has_float64:
        pytest.skip("needs float64")
    with pytest.raises(TypeError, match=r"carry\[1\] starts as float32 .* returns float64"):
        ca.fori_loop(0, 2, lambda _, c: (c[0], c[1] * ca.full(3, c[0])), (0.0, ca.ones(3, "float32")))


def test_numbers_under_transforms():
    def run(loop, x):
        return loop(0, 3, lambda _, c: (c[0] + 0.25, c[1] * c[0]), (0.5, x))[1]

    x, factor = np.float32([1, 2]), run(in_python, 1)
    f, ours = lambda x: run(ca.fori_loop, x), ca.asarray(x)
    assert_same(ca.vmap(f)(ours), x * factor)
    assert_same(ca.jvp(f, [ours], [ours])[1], x * factor)
    assert_same(ca.grad(lambda x: f(x).sum())(ours), np.full(2, factor, "float32"))


def test_numbers_that_differ_by_example():
    def halvings(x):
        n, _ = ca.while_loop(lambda c: c[1] > 1, lambda c: (c[0] + 1.0, c[1] / 2), (0.0, x))
        return x * n

    assert_same(ca.vmap(halvings)(ca.asarray([1, 2, 8], "float32")), np.float32([0, 2, 24]))
