"""pandas' containers are host data."""

import operator

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same

import clarrays as ca

HOST, X = np.float32([2, 3]), np.float32([4, 3])
KINDS = [pd.Series, pd.Index, pd.array, lambda x: pd.DataFrame([x, x])]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("function", [operator.mul, operator.sub, operator.lt, operator.eq, np.subtract, np.maximum])
def test_the_result_stays_on_the_device(function, kind):
    theirs, x = kind(HOST), ca.asarray(X)
    assert_same(function(x, theirs), function(X, np.asarray(theirs)))
    if kind is not pd.Index or not isinstance(function, np.ufunc):  # an Index keeps those calls for itself
        assert_same(function(theirs, x), function(np.asarray(theirs), X))


def test_products_masks_and_updates():
    series, frame, x = pd.Series(HOST), pd.DataFrame([HOST, X]), ca.asarray(X)
    assert_same(x @ frame, X @ frame.to_numpy())
    assert_same(ca.matmul(frame, x), frame.to_numpy() @ X)
    assert_same((series > 2) & (x > 2), (HOST > 2) & (X > 2))
    x *= series
    assert_same(x, X * HOST)
    matrix = ca.sparse.csr_array(np.diag(X))
    assert_same((series * matrix).toarray(), np.diag(X * HOST))
    assert_same(matrix @ series, X * HOST)


@pytest.mark.parametrize("transform", [lambda f: f, ca.jit])
def test_gradients(transform):
    series = pd.Series(HOST)
    assert_same(transform(ca.grad(lambda x: (x * series + series * x).sum()))(ca.asarray(X)), 2 * HOST)
