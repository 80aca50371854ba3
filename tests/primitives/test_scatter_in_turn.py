"""`at` of the ufuncs that apply their updates one after the other."""

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca
from clarrays._runtime import pacing

pytestmark = pytest.mark.slow


def applied(name):
    def function(xp, x, indices, *values):
        x = x.copy()
        getattr(xp, name).at(x, indices, *values)
        return x

    return function


@pytest.mark.parametrize(
    ("name", "dtype", "of_values"),
    [
        ("remainder", "float16", "float64"),  # rounded at each step
        ("bitwise_xor", "uint8", "int64"),
        ("greater", "float64", "float64"),
        ("negative", "float64", None),
    ],
)
def test_as_in_numpy(name, dtype, of_values, rng):
    values = [sample(rng, 700, of_values)] if of_values else []
    compare(applied(name), sample(rng, 90, dtype), rng.integers(-90, 80, 700), *values)


def test_slices_and_long_runs(each_form, rng, monkeypatch):
    monkeypatch.setattr(pacing, "steps_at_once", lambda *_: 7)
    x, indices, values = sample(rng, (5, 3), "float64"), rng.integers(0, 4, 41), rng.uniform(0.5, 2, (41, 1))
    compare(applied("divide"), x, indices, values)
    compare(lambda xp, x: [applied("divide")(xp, x, key, 3) for key in (np.s_[1:], [], (0, 1))], x)


def test_transforms(rng):
    x, indices, values = (
        rng.uniform(0.5, 2, (2, 4)),
        np.array([[2, 0, 2, 2, 1], [3, 3, 0, 1, 3]]),
        rng.uniform(0.5, 2, 5),
    )
    power = applied("power")
    expected = [power(np, *pair, values) for pair in zip(x, indices, strict=True)]
    assert_same(ca.jit(ca.vmap(lambda x, i: power(ca, x, i, values)))(x, indices), expected, ulps=64)
    check_gradients(lambda xp, x, v: power(xp, x, indices[0], v), x[0], values)


def test_refusals():
    x = ca.arange(3)
    for error, call in [
        (ValueError, lambda: ca.power.at(x, [1, 2], [2, -1])),
        (IndexError, lambda: ca.bitwise_or.at(x, [0, 3], 4)),
        (TypeError, lambda: ca.bitwise_or.at(x, [0], 1.5)),
        (ValueError, lambda: ca.bitwise_or.at(x, [0])),
        (ValueError, lambda: ca.negative.at(x, [1], 1)),
        (ValueError, lambda: ca.divmod.at(x, [1], 1)),
    ]:
        with pytest.raises(error):
            call()
    assert x.tolist() == [0, 1, 2]
