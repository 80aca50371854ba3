"""`ufunc.reduceat`."""

import math

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca

RISING, OVERLAPPING = [2, 2, 3, 9, 9, 9, 30], [0, 33, 4, 20, 20, 5, 36, 1, 17]


def uneven_starts(rng, length):
    """Runs of tiny segments, some huge ones, repeats and steps back."""
    parts = [np.sort(rng.integers(0, min(length, 900), 300)), rng.integers(0, length, 200), [0, length - 1, 0]]
    return np.concatenate(parts)


def test_segments_of_every_size_sum_exactly(rng, each_form):
    for length in (1, 2, 15, 16, 17, 255, 256, 257, 4096, 70_001):
        x = sample(rng, length, "int64")
        compare(lambda xp, x, starts: xp.add.reduceat(x, starts), x, uneven_starts(rng, length))


def test_any_axis_and_strides(rng, each_form):
    x = sample(rng, (37, 290, 41))
    for axis in (0, 1, -1):
        starts = rng.integers(0, x.shape[axis] // 2, 46)
        for view in (lambda x: x, lambda x: x.T.copy().T[::-1, ::2, ::-2]):
            compare(lambda xp, x, i: xp.maximum.reduceat(view(x), i[::-2], axis), x, starts)  # noqa: B023


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("add", "int8"),
        ("subtract", "float16"),
        ("logical_or", "float32"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("add", "bool"),
                ("add", "complex64"),
                ("add", "float16"),
                ("multiply", "uint8"),
                ("minimum", "complex64"),
                ("fmax", "float32"),
                ("logaddexp", "float32"),
                ("hypot", "int16"),
                ("gcd", "int32"),
                ("bitwise_xor", "uint16"),
                ("divide", "float32"),
                ("nextafter", "float16"),
                ("not_equal", "bool"),
            ]
        ),
    ],
)
def test_ufuncs_and_dtypes(name, dtype, rng):
    x = sample(rng, 37, dtype)
    compare(lambda xp, x: getattr(xp, name).reduceat(x, OVERLAPPING), x, ulps=8 * (name != "nextafter"), scale=1)


def test_floats_are_accurate_and_a_nan_stays_in_its_segment(rng):
    x = rng.uniform(1, 2, 3_000_001).astype("float32")
    x[:3] = 1e30, np.nan, np.inf
    starts = [0, 1, 2, 3, 10, 2_999_990]
    exact = [math.fsum(part.tolist()) for part in np.split(x, starts[1:])]
    assert_same(ca.add.reduceat(x, starts), np.float32(exact), ulps=4)


def test_out_dtype_and_numpys_own_method():
    x, out = ca.arange(8), ca.zeros(2, "float32")
    assert np.add.reduceat(x, [0, 4], out=out) is out and out.tolist() == [6, 22]
    assert ca.add.reduceat(x, [0, 4], dtype="int8").dtype == "int8"
    assert ca.add.reduceat(x, []).shape == (0,) and ca.add.reduceat(ca.zeros((0, 3)), [1], 1).shape == (0, 1)
    assert ca.elementwise({"i": "10 * x + y"}).reduceat(x, [1, 5]).tolist() == [1234, 567]


def test_bad_arguments():
    x = ca.arange(5.0)
    for starts, wrong in [([0, 5], 5), ([-1, 2], -1)]:
        for call in (ca.add.reduceat, ca.jit(lambda x, i: ca.add.reduceat(x, i + 0))):
            for indices in (np.array(starts), ca.asarray(starts)):
                with pytest.raises(IndexError, match=f"add.reduceat: index {wrong} "):
                    call(x, indices)
    for error, call in [
        (IndexError, lambda: ca.add.reduceat(x[:0], [0])),
        (TypeError, lambda: ca.add.reduceat(x, ca.asarray([1.0]))),
        (TypeError, lambda: ca.add.reduceat(x[0], [0])),
        (TypeError, lambda: ca.less.reduceat(x, [0])),
        (TypeError, lambda: ca.ldexp.reduceat(ca.arange(3), [0])),
        (TypeError, lambda: ca.grad(lambda x: ca.subtract.reduceat(x, [0]).sum())(x)),
        (ValueError, lambda: ca.add.reduceat(x, [[0]])),
        (ValueError, lambda: ca.power.reduceat([2, -1, -2], [0, 2])),
        (ValueError, lambda: ca.sin.reduceat(x, [0])),
    ]:
        with pytest.raises(error):
            call()


@pytest.mark.parametrize("starts", [RISING, pytest.param(OVERLAPPING, marks=pytest.mark.slow)])
def test_gradient_of_a_sum(starts, rng):
    x = sample(rng, (37, 2), "float64")
    check_gradients(lambda xp, x: xp.add.reduceat(x, xp.asarray(starts)) ** 2, x, order=2)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maximum", "multiply", "logaddexp"])
def test_other_gradients(name, rng):
    check_gradients(lambda xp, x: getattr(xp, name).reduceat(x, OVERLAPPING), sample(rng, 37, "float64"))


@pytest.mark.slow
def test_an_overflow_across_segments_leaves_the_gradient_finite():
    gradient = ca.grad(lambda x: ca.multiply.reduceat(x, np.arange(0, 32, 2)).sum())(ca.full(32, 2.0**20, "float32"))
    assert gradient.tolist() == [2.0**20] * 32


@pytest.mark.slow
def test_under_transforms(rng):
    x, starts = sample(rng, (3, 37)), np.array([RISING, OVERLAPPING[:7], RISING[::-1]])
    expected = np.stack([np.add.reduceat(line, own) for line, own in zip(x, starts, strict=True)])
    counts = np.stack([np.add.reduceat(np.eye(37, dtype="float32"), own).sum(0) for own in starts])

    def sums(x, starts):
        return ca.add.reduceat(x, starts)

    assert_same(ca.jit(ca.vmap(sums))(x, starts), expected, ulps=8, scale=4)
    assert_same(ca.vmap(sums, (None, 0))(ca.asarray(x[1]), starts)[1], expected[1], ulps=8, scale=4)
    assert_same(ca.grad(lambda x: ca.vmap(sums)(x, starts).sum())(x), counts)
    gradient = ca.jit(ca.grad(lambda x, starts: sums(x, starts).sum()))
    assert_same(ca.vmap(gradient)(x, starts), counts)
    for row in (0, 1):
        assert_same(gradient(x[row], starts[row]), counts[row])
    assert_same(ca.jvp(lambda x: sums(x, starts[1]), (x[0],), (x[1],))[1], expected[1], ulps=8, scale=4)


@pytest.mark.slow
def test_several_in_one_jitted_function(rng, each_form):
    def several(xp, x):
        return [getattr(xp, name).reduceat(x, OVERLAPPING) for name in ("add", "maximum", "subtract")]

    x = sample(rng, 300, "int64")
    for ours, theirs in zip(ca.jit(lambda x: several(ca, x))(x), several(np, x), strict=True):
        assert_same(ours, theirs)


def test_wide_indices(rng, wide_indices):
    compare(lambda xp, x, starts: xp.add.reduceat(x, starts), sample(rng, 1000, "int64"), uneven_starts(rng, 1000))
