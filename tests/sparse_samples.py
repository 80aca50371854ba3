"""Untidy SciPy arrays for the tests of sparse algebra, and how ours are compared with them."""

import numpy as np
import scipy.sparse as sp
from helpers import assert_same

import clarrays as ca
from clarrays import sparse

FORMATS = ["csr", "csc", "coo", "bsr"]
SHAPE = 402, 306


def whole(rng, shape, dtype="float32"):
    """Values whose sums are exact in any order."""
    values = rng.integers(-2, 3, shape) + (1j * rng.integers(-2, 3, shape) if np.dtype(dtype).kind == "c" else 0)
    return values.astype(dtype)


def messy(rng, format="csr", shape=SHAPE, dtype="float32", mean=7):
    """SciPy's array, with empty rows, one long row, unsorted and duplicate entries, and explicit zeros."""
    block = (3, 2) if format == "bsr" else ()
    rows, columns = (shape[0] // 3, shape[1] // 2) if block else shape[:: -1 if format == "csc" else 1]
    lengths = rng.integers(0, 2 * mean, rows) * (rng.random(rows) < 0.9)
    lengths[rows // 2] += columns
    indptr = np.append(0, lengths.cumsum()).astype("int32")
    data, indices = whole(rng, (indptr[-1], *block), dtype), rng.integers(0, columns, indptr[-1], "int32")
    if format == "coo":
        return sp.coo_array((data, (rng.permutation(np.repeat(np.arange(rows), lengths)), indices)), shape=shape)
    return getattr(sp, f"{format}_array")((data, indices, indptr), shape=shape)


def ours(host):
    return getattr(sparse, f"{host.format}_array")(host) if sp.issparse(host) else host


def assert_alike(actual, expected, ulps=0, scale=0):
    """Both sparse or both dense, with the same elements. A sparse one is also valid by SciPy's checks."""
    assert sparse.issparse(actual) == sp.issparse(expected)
    if not sp.issparse(expected):
        return assert_same(actual, expected, ulps, scale)
    assert isinstance(actual.data, ca.CLArray)
    back = actual.get()
    back.tocsr().check_format()
    assert_same(ca.asarray(back.toarray()), expected.toarray(), ulps, scale)
