"""`ufunc.at` and `bincount`."""

from contextlib import nullcontext

import numpy as np
import pytest
from helpers import DTYPES, assert_same, check_gradients, compare, sample

import clarrays as ca

OPERATIONS = ["add", "multiply", "maximum", "minimum"]


def at(name):
    def apply(xp, x, index, values):
        getattr(xp, name).at(x, index, values)
        return x

    return apply


def exact_values(rng, name, shape, dtype):
    """Values that combine exactly in any order."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return sample(rng, shape, dtype) | dtype.type(name == "multiply")
    choices = [1, -1, 1j, -1j] if dtype.kind == "c" else [1, -1]
    return (rng.choice(choices, shape) * (1 if name == "multiply" else rng.integers(0, 4, shape))).astype(dtype)


@pytest.mark.sampled(10)
@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_operation_and_dtype(name, dtype, rng):
    x, values = (exact_values(rng, name, count, dtype) for count in (301, 9001))
    compare(at(name), x, rng.integers(-301, 301, 9001), values)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("multiply", "float32"), ("maximum", "int64"), ("minimum", "uint32"), ("add", "float64"), ("add", "int8")],
)
def test_each_kind_of_atomic_under_contention(each_form, name, dtype, rng):
    x, values = (exact_values(rng, name, count, dtype) for count in (7, 100_003))
    compare(at(name), x, rng.integers(0, 7, 100_003), values)


@pytest.mark.sampled(9)
@pytest.mark.parametrize("mode", [nullcontext, ca.deterministic])
@pytest.mark.parametrize("distribution", ["equal", "zipf", "uniform", "sorted"])
@pytest.mark.parametrize(("table", "count"), [((70_001,), 600_011), ((1009, 67), 9001)])
def test_any_distribution(each_form, mode, distribution, table, count, rng):
    uniform = rng.integers(0, table[0], count)
    index = {"equal": uniform * 0 + 5, "zipf": rng.zipf(1.3, count) % table[0], "sorted": np.sort(uniform // 50)}
    x, values = (exact_values(rng, "add", shape, "float32") for shape in (table, (count, *table[1:])))
    with mode():
        compare(at("add"), x, index.get(distribution, uniform), values)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("mode", [nullcontext, ca.deterministic])
def test_any_subscript_of_any_view(mode, rng):
    def use(xp, x, i):
        xp.add.at(x[::-1, :, ::-2], (i[:, None], slice(1, None), i[:3]), x[0, 0, :8])
        xp.subtract.at(x.T, (..., i), 2)
        xp.maximum.at(x, x > 0, 3)
        xp.add.at(x, (1, slice(2)), [[1], [2]])
        xp.add.at(x, [], 1)
        return x

    with mode():
        compare(use, exact_values(rng, "add", (5, 9, 10), "float32"), rng.integers(-5, 5, 100))


def test_many_updates_to_a_small_strided_view(each_form, rng):
    def use(xp, x, index, values):
        xp.add.at(x[::-3], index, values)
        return x

    compare(use, np.ones(99, "float32"), rng.integers(0, 33, 600_011), exact_values(rng, "add", 600_011, "float32"))


def test_64_bit_values_without_64_bit_atomics(basic_device, rng):
    with ca.profile() as p:
        compare(at("add"), np.zeros(1, "uint64"), np.zeros(3, int), np.full(3, 2**40, "uint64"))
        compare(at("maximum"), sample(rng, 37, "int64"), rng.integers(0, 37, 9001), sample(rng, 9001, "int64"))
        compare(lambda xp, x: xp.bincount(x), rng.integers(0, 37, 9001))
    assert not any("atom_" in kernel.source for kernel in p.kernels)


def test_nan_and_signed_zeros(each_form):
    x, index = np.float32([np.nan, 1, -0.0, 2]), np.array([0, 1, 1, 2, 3])
    values = np.float32([1, np.nan, 5, -0.0, np.inf])
    for name in OPERATIONS:
        compare(at(name), x, index, values)
    assert np.signbit(at("add")(ca, ca.asarray(x), index, values).get()[2])


def test_deterministic_results_and_gradients_are_bit_identical(each_form, rng):
    index, values = ca.asarray(rng.integers(0, 37, 200_003)), ca.asarray(sample(rng, 200_003))

    def run():
        gradient = ca.grad(lambda x: (x[index] * values).sum())(ca.ones(37, "float32"))
        return at("add")(ca, gradient, index, values).get().tobytes()

    with ca.deterministic():
        assert len({run() for _ in range(4)}) == 1


@pytest.mark.parametrize("name", OPERATIONS)
def test_gradients(name, rng):
    x, values = sample(rng, (4, 2), "float64"), sample(rng, (7, 2), "float64")
    if name == "multiply":
        values[0] = values[2, 0] = x[1, 1] = 0
    check_gradients(lambda xp, x, v: at(name)(xp, x, [2, 0, 2, 1, 2, 0, 1], v) ** 2, x, values, order=2)


def test_ties_share_a_gradient():
    gradients = ca.grad(lambda x, v: at("maximum")(ca, x, [0, 0], v).sum(), (0, 1))(ca.ones(1), ca.asarray([1.0, 0]))
    assert [gradient.tolist() for gradient in gradients] == [[0.5], [0.5, 0]]


def test_bincount(each_form, rng):
    x, weights = rng.integers(0, 1009, 70_001, "int16"), exact_values(rng, "add", 70_001, "float32")
    compare(lambda xp, x, w: (xp.bincount(x), xp.bincount(x, w, 2000), xp.bincount(x[:0], minlength=2)), x, weights)
    check_gradients(lambda xp, w: xp.bincount([2, 0, 2], w) ** 2, sample(rng, 3, "float64"), order=2)


def test_refusals():
    x = ca.zeros(3, int)
    for call, error in [
        (lambda: ca.add.at(x, [0], 1.5), TypeError),
        (lambda: ca.add.at(x, [0, 1], [1, 2, 3]), ValueError),
        (lambda: ca.add.at([0, 0, 0], [0], 1), TypeError),
        (lambda: ca.bincount([1, -1]), ValueError),
        (lambda: ca.bincount([1.0]), TypeError),
        (lambda: ca.bincount([1], [1, 2]), ValueError),
    ]:
        with pytest.raises(error):
            call()
    assert_same(x, [0, 0, 0])


@pytest.mark.parametrize("name, values", [("add", -1), ("maximum", [-1, 9]), ("minimum", [2**32, 1])])
def test_integers_beyond_the_range_of_the_array(name, values):
    def update(xp, x, values):
        getattr(xp, name).at(x, [0, 1], values)
        return x

    host = np.array([5, 5], "uint32")
    compare(lambda xp, x: update(xp, x, values), host)
    compare(update, host, np.array(values))
