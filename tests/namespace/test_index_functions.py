"""`take`, `put`, `nonzero`, joining, padding and their relatives."""

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca

ORDER = np.array([[2, 0, -1, 0], [1, 1, 3, -4], [0, 3, 2, 1]])


def written(function):
    def apply(xp, x):
        function(xp, x)
        return x

    return apply


# Functions of a 3 × 4 array.
FUNCTIONS = [
    lambda xp, x: x.take([[0, -1], [5, 5]]),
    lambda xp, x: x.T.take([7, -2, 7]),
    lambda xp, x: x.take(ORDER, 1),
    lambda xp, x: x.take(1, 0),
    lambda xp, x: x.take([-7, 9], 0, mode="wrap"),
    lambda xp, x: x.take([-7, 9], -1, mode="clip"),
    lambda xp, x: x.take([], 1),
    lambda xp, x: x.take([True, False], 0, out=x[1:]),
    lambda xp, x: xp.take_along_axis(x, ORDER, 1),
    lambda xp, x: xp.take_along_axis(x[:1], ORDER),
    lambda xp, x: xp.take_along_axis(x, ORDER[:1, :1], 0),
    lambda xp, x: xp.take_along_axis(x.T, ORDER[0], None),
    written(lambda xp, x: x.put([1, -1, 1, 5, 6], x[0, :2] * 2)),
    written(lambda xp, x: x.T.put([1, 20], [7, 8, 9], mode="wrap")),
    written(lambda xp, x: xp.put(x, 30, 0.5, mode="clip")),
    written(lambda xp, x: xp.put_along_axis(x, ORDER, x * x, 1)),
    written(lambda xp, x: xp.put_along_axis(x, ORDER[:1], x[:, :1] * 2, 1)),
    lambda xp, x: x.compress([0, 1, 1], 1),
    lambda xp, x: xp.compress([True, False, True], x.T),
    lambda xp, x: x[xp.ix_([2, 0], [True, False, True, True])],
    lambda xp, x: x.diagonal(1),
    lambda xp, x: xp.diagonal(x.reshape(2, 3, 2), -1, 2, 0),
    lambda xp, x: x.diagonal(9),
    lambda xp, x: xp.concatenate([x, x[:, :0], x.T[:3] * 2, np.ones((3, 1), int)], -1),
    lambda xp, x: xp.concatenate((x.T, x[0]), None),
    lambda xp, x: xp.concatenate([x[1:], x[:1]], out=x * 2),
    lambda xp, x: xp.stack([x, x[::-1]], -1),
    lambda xp, x: xp.stack(xp.split(x, 2, 1)[::-1]),
    lambda xp, x: xp.concatenate(xp.split(x, [3, 1, 9], 1) + xp.array_split(x, 3, 1)[:2], 1),
    lambda xp, x: xp.flip(x) + xp.flip(x, -1),
    lambda xp, x: xp.roll(x, 5) + xp.roll(x, (1, -6), (0, 1)) + xp.roll(x, 1, (1, 1)),
    lambda xp, x: xp.pad(x, ((1, 0), (2, 3)), constant_values=((1, 2), (3, 4))),
    *(
        lambda xp, x, mode=mode: xp.pad(x, ((1, 8), (9, 2)), mode)
        for mode in ("edge", "wrap", "reflect", "symmetric", "maximum", "mean", "linear_ramp")
    ),
    lambda xp, x: xp.pad(x, 9, "reflect", reflect_type="odd") + xp.pad(x, [9], "symmetric", reflect_type="odd"),
    lambda xp, x: xp.pad(x[:1], (2, 1), "reflect") + xp.pad(x[:1], (2, 1), "minimum", stat_length=2),
    lambda xp, x: xp.pad(x, 2, "linear_ramp", end_values=(1, -3)),
]


@pytest.mark.sampled(12)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_and_gradients(function, rng):
    host = sample(rng, (3, 4), "float64")
    compare(function, host, ulps=8, scale=1)
    check_gradients(lambda xp, x: function(xp, x) ** 2, host, order=2, tolerance=1e-5)


@pytest.mark.parametrize("shape", [(300_007,), (131, 67, 5), (0, 3), (1,)])
@pytest.mark.parametrize("density", [0, 0.3, 1])
def test_finding_true_elements(each_form, shape, density, rng):
    host = (rng.random(shape) < density) * np.float32(2.5)
    compare(lambda xp, x: (*x.nonzero(), *xp.where(x.T[::-1]), xp.argwhere(x), xp.flatnonzero(x)), host)


def test_along_axis_at_size(each_form, rng):
    host, order = sample(rng, (131, 517)), np.argsort(rng.random((131, 517)))

    def use(xp, x, order):
        restored = xp.empty_like(x)
        xp.put_along_axis(restored, order, xp.take_along_axis(x, order, 1), 1)
        return restored, xp.take_along_axis(x, order % 131, 0)

    compare(use, host, order)


def test_joining_a_thousand_arrays(rng):
    hosts = [sample(rng, (int(rows), 3)) for rows in rng.integers(0, 9, 1000)]
    assert_same(ca.concatenate([ca.asarray(host) for host in hosts]), np.concatenate(hosts))
    gradient = ca.grad(lambda x: ca.stack([x * place for place in range(1000)]).sum())(ca.ones(2))
    assert_same(gradient, [499_500.0] * 2)


def test_padding_integers():
    host = np.arange(12).reshape(3, 4) ** 2
    compare(
        lambda xp, x: (xp.pad(x, 2, "mean"), xp.pad(x, 3, "linear_ramp"), xp.pad(x[:0], 1), xp.pad(x[0, 0], 1)), host
    )


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda xp, x: x.take([6]), IndexError),
        (lambda xp, x: x[:0].take([0], mode="wrap"), IndexError),
        (lambda xp, x: x.take(xp.ones(1)), TypeError),
        (lambda xp, x: x.take([0], mode="nearest"), ValueError),
        (lambda xp, x: x.put([6], 1), IndexError),
        (lambda xp, x: xp.take_along_axis(x, xp.zeros(2, int), 1), ValueError),
        (lambda xp, x: xp.take_along_axis(x, xp.zeros((3, 1), int), 1), IndexError),
        (lambda xp, x: xp.put_along_axis(x, xp.full((2, 1), 3), 1, 1), IndexError),
        (lambda xp, x: x.compress([0, 0, 1], 0), IndexError),
        (lambda xp, x: xp.nonzero(x.sum()), ValueError),
        (lambda xp, x: xp.concatenate([]), ValueError),
        (lambda xp, x: xp.concatenate([x, x.T]), ValueError),
        (lambda xp, x: xp.concatenate([x], dtype=int), TypeError),
        (lambda xp, x: xp.stack([x, x[0]]), ValueError),
        (lambda xp, x: xp.split(x, 2, 1), ValueError),
        (lambda xp, x: xp.pad(x, -1), ValueError),
        (lambda xp, x: xp.pad(x, 1.5), TypeError),
        (lambda xp, x: xp.pad(x[:0], 1, "edge"), ValueError),
        (lambda xp, x: xp.pad(x, 1, "edge", constant_values=1), ValueError),
        (lambda xp, x: x[0].diagonal(), ValueError),
    ],
)
def test_errors_are_numpys(call, error):
    for xp in (np, ca):
        with pytest.raises(error):
            call(xp, xp.zeros((2, 3)))


def test_put_method_takes_numpys_keywords():
    expected, x = np.arange(5), ca.arange(5)
    for array in (expected, x):
        array.put(indices=[0, 7], values=[8, 9], mode="wrap")
    np.testing.assert_array_equal(x.get(), expected)
