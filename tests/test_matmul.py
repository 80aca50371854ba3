import numpy as np
import pytest
from helpers import check_gradients, compare, sample


@pytest.mark.parametrize(("m", "k", "n"), [(301, 203, 517), (1, 7, 1), (128, 8, 256), (3, 0, 2)])
def test_products(each_form, m, k, n, rng):
    a, b = (rng.integers(-4, 5, shape).astype("float32") for shape in [(m, k), (k, n)])
    compare(lambda xp, a, b: (a @ b, b.T @ a.T, a[::-1] @ xp.asfortranarray(b)), a, b)


def test_gradients(rng):
    check_gradients(
        lambda xp, a, b: np.matmul(a, b) ** 2, sample(rng, (2, 3, 4), "float64"), sample(rng, 4, "float64"), order=2
    )
