import numpy as np
import pytest
from helpers import DTYPES, assert_same, check_gradients, compare, sample

import clarrays as ca


@pytest.mark.sampled(16)
@pytest.mark.parametrize("shape", [(2_000_003, 1), (1031, 517), (3, 70_001), (70_001, 3), (9001, 37), (1, 1), (0, 4)])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_large_shapes(each_form, shape, axis, rng):
    compare(lambda xp, x: (x.cumsum(axis), x[::-1].T.cumsum(axis)), sample(rng, shape, "int32"))


@pytest.mark.sampled(3)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype, rng):
    host = rng.choice([-1, 1, 1], (5, 301, 3)).astype(dtype)
    compare(lambda xp, x: (x.cumsum(1), x.cumprod(1)), host)


def test_wide_elements_and_products_in_groups(each_form, rng):
    compare(lambda xp, z: z.cumprod(), rng.choice([1, -1, 1j], 300_007))


def test_long_float_sums_stay_accurate(each_form, rng):
    host = rng.random(3_000_017, "float32")
    exact = host.cumsum(dtype="float64")
    assert np.abs(ca.cumsum(host).get() / exact - 1).max() <= np.abs(host.cumsum() / exact - 1).max()


def test_options():
    compare(lambda xp, x: (x.cumsum(dtype="int8"), xp.cumsum(x, 0, out=x), xp.cumsum(x[0])), np.full(9, 100))
    assert_same(ca.cumsum([1, np.inf, -np.inf, 1]), [1, np.inf, np.nan, np.nan])


def test_gradients(rng):
    host = sample(rng, (3, 11), "float64")
    host[1, 4] = host[2, 0] = host[2, 7] = 0
    check_gradients(lambda xp, x: x.cumsum(0) * x.cumsum()[:11], host, order=2)
    check_gradients(lambda xp, x: x.cumprod(1) + x.cumprod(0), host, order=2)
    check_gradients(lambda xp, z: z.cumprod(), sample(rng, 6, "complex128"))
