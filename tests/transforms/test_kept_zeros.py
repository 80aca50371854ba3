"""The zeros that a transform keeps in a sparse result, where SciPy drops them, never show."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_same
from sparse_samples import FORMATS, messy, ours, whole

import clarrays as ca
from clarrays import sparse

HOST = np.float32([[1, 5], [0, 7]])
ONES = np.ones((2, 2), "float32")
INFINITE = np.float32([[np.inf, 1], [2, 3]])


def large(a):
    return a * (a > 2)


def under_grad(function):
    """Runs `function` on a differentiated argument."""
    return lambda a: ca.grad(lambda a: (a.sum(), function(a)), has_aux=True)(a)[1]


LOOKS = {
    "data": lambda a: a.data.mean(),
    "indices": lambda a: a.indices,
    "indptr": lambda a: a.indptr,
    "coords": lambda a: ca.stack(a.tocoo().coords),
    "nnz": lambda a: ca.asarray((2 * a).T.nnz),
    "with_data": lambda a: a.with_data(a.data + 1).toarray(),
    "sddmm": lambda a: sparse.sddmm(a, ONES, ONES).toarray(),
    "tree": lambda a: ca.tree.map(lambda x: x + 1, a).toarray(),
    "gradient": lambda a: ca.grad(lambda a: a.sum())(a).toarray(),
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", LOOKS)
def test_a_look_at_the_entries_is_right_or_refused(name):
    def function(a):
        return LOOKS[name](large(a))

    a, jitted = sparse.csr_array(HOST), ca.jit(function)
    expected = LOOKS[name](sparse.csr_array(large(sp.csr_array(HOST)))).get()
    assert_same(under_grad(function)(a), expected)
    assert_same(LOOKS[name](ca.jit(large)(a)), expected)
    assert_same(jitted(3 * a), function(3 * a).get())  # in which nothing is dropped
    with pytest.raises(TypeError, match="keeps its zeros"):
        jitted(a)


def test_the_mean_of_the_data_and_its_gradient():
    a = sparse.csr_array(HOST)
    for function in (large, ca.jit(large)):
        value, gradient = ca.value_and_grad(lambda a, function=function: function(a).data.mean())(a)
        assert (float(value), gradient.data.tolist()) == (6, [0, 0.5, 0.5])
    with pytest.raises(TypeError, match="keeps its zeros"):
        ca.vmap(lambda data: large(a.with_data(data)).data.mean())(ca.stack([3 * a.data, a.data]))
    with pytest.raises(ValueError, match="read-only"):
        under_grad(lambda a: large(a).data.fill(0))(a)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("format", FORMATS)
def test_jit_returns_what_eager_code_stores(format, rng):
    def function(a):
        return -2 * (a * (a > 1)).T / 4

    a = ours(messy(rng, format))
    found, expected = ca.jit(function)(a).get(), function(a).get()
    for name in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))


def test_zeros_of_both_kinds_are_refused_until_all_are_dropped():
    result = ca.jit(lambda a: large(a) * np.float32([[1], [0]]))(sparse.csr_array(HOST))
    assert result.toarray().tolist() == [[0, 5], [0, 0]]
    with pytest.raises(TypeError, match="eliminate_zeros"):
        _ = result.data
    result.eliminate_zeros()
    assert result.data.tolist() == [5]


def test_tangents_and_cotangents_of_a_result_with_zeros():
    a = sparse.csr_array(HOST)
    result, tangent = ca.jvp(large, (a,), (a.with_data(np.float32([1, 0, 1])),))
    assert (result.data.tolist(), tangent.data.tolist()) == ([5, 7], [0, 0, 1])
    result, pullback = ca.vjp(large, a)
    assert pullback(result.with_data(np.float32([2, 3])))[0].data.tolist() == [0, 2, 3]


ARITHMETIC = {
    "over the rows' sums": lambda a: a / a.sum(1)[:, None],
    "times their inverses": lambda a: a * (1 / a.sum(1))[:, None],
    "inverse": lambda a: a**-1.0,
    "root": lambda a: a**0.5,
    "times infinity": lambda a: a * np.inf,
    "over zero": lambda a: a.__itruediv__(ca.float32(0)),
    "vector": lambda a: a @ INFINITE[:, 0],
    "on the right": lambda a: INFINITE @ a,
    "sparse": lambda a: a @ sparse.csr_array(INFINITE) + sparse.csc_array(INFINITE) @ a,
    "kron": lambda a: sparse.kron(a, INFINITE) + sparse.kron(INFINITE, a),
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ARITHMETIC)
def test_kept_zeros_do_not_become_nan(name):
    def function(a):
        result = ARITHMETIC[name](large(a))  # which empties the first row
        return result.toarray() if sparse.issparse(result) else result

    a = sparse.csr_array(np.float32([[1, 1], [3, 4]]))
    expected = function(a).get()
    assert not np.isnan(expected).any()
    for transform in (ca.jit, under_grad):
        assert_same(transform(function)(a), expected, ulps=2)


@pytest.mark.slow
@pytest.mark.parametrize("columns", [1, 40])
@pytest.mark.parametrize(("format", "dtype"), [("csr", "float32"), ("bsr", "float32"), ("csc", "complex64")])
def test_every_product_skips_them(each_form, format, dtype, columns, rng):
    first, second = messy(rng, format, dtype=dtype), messy(rng, format, dtype=dtype)
    is_low = np.arange(first.shape[1]) < 100
    a, b = ours(first), ours(second)
    x = whole(rng, (first.shape[1], columns), dtype)
    expected = (first + second) @ (x * is_low[:, None])
    x[~is_low] = np.nan
    found = ca.jit(lambda a, b, x: (a * is_low + b * is_low) @ x)(a, b, ca.asarray(x))
    assert_same(found, expected)


def test_a_branch_or_a_loop_does_not_show_them():
    a = sparse.csr_array(HOST)
    assert ca.fori_loop(0, 2, lambda i, a: large(a), a).data.tolist() == [5, 7]
    for result in (ca.cond(False, lambda: a, lambda: large(a)), ca.while_loop(lambda a: a.sum() > 12, large, a)):
        with pytest.raises(TypeError, match="zeros"):
            result.data.mean()
        result.eliminate_zeros()
        assert result.data.tolist() == [5, 7]
    with pytest.raises(TypeError, match="zeros"):
        ca.scan(lambda a, _: (large(a), a.data.mean()), a, length=2)
    assert ca.fori_loop(0, 2, lambda i, a: a + a, a).data.tolist() == [4, 20, 28] and a.nnz == 3


def test_jit_tells_an_argument_that_keeps_zeros_from_one_that_stores_them():
    a, mean = sparse.csr_array(HOST), ca.jit(lambda a: a.data.mean())
    kept = ca.fori_loop(0, 1, lambda i, a: large(a), a)
    assert mean(a.with_data(ca.asarray([0, 5, 7], "float32"))).item() == 4
    with pytest.raises(TypeError, match="zeros"):
        mean(kept)
