"""Sparse algebra under `grad`, `jit`, `vmap`, `jvp` and loops."""

import gc

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_same, check_gradients, sample
from sparse_samples import FORMATS, assert_alike, messy, ours, whole

import clarrays as ca
from clarrays import sparse
from clarrays._sparse import multiplication


def with_same_pattern(host, data):
    if host.format == "coo":
        return (data, host.coords), host.shape
    return (data, host.indices, host.indptr), host.shape


def everything(xp, a, b, x):
    square = (
        a @ b.T + xp.diags_array([x[:5] ** 2, x[:6]], offsets=[1, 0], shape=(6, 6)) - xp.eye_array(6, dtype=x.dtype)
    )
    rows = square.tocsr()[[4, 0, 4]][:, 1::2]
    parts = [rows, (a - b).multiply(a), a.multiply(x[:4]).conj(), b**2, xp.kron(a, rows).tocsc()]
    total = sum((part.toarray() ** 2).sum() for part in parts)
    return square.diagonal(1).sum() + square.sum(0) * a.mean(1) + total / 100 + x @ square


@pytest.mark.parametrize(("format", "dtype"), [*((format, "float64") for format in FORMATS), ("csr", "complex128")])
@pytest.mark.slow
def test_gradients(format, dtype, rng):
    hosts = [messy(rng, each, (6, 4), mean=1) for each in (format, "csc")]

    def program(xp, first, second, x):
        xp = sp if xp is np else sparse
        a, b = (
            getattr(xp, f"{host.format}_array")(*with_same_pattern(host.copy(), data.copy()))
            for host, data in zip(hosts, [first, second], strict=True)
        )
        return everything(xp, a, b, x)

    values = [sample(rng, host.data.shape, dtype) for host in hosts]
    check_gradients(program, *values, sample(rng, 6, dtype), order=2 if format == "coo" else 1, tolerance=1e-5)


@pytest.mark.parametrize("format", FORMATS)
def test_a_result_that_cancels_still_has_a_gradient(format):
    a = sparse.csr_array(np.float32([[1, 0], [2, 3]])).asformat(format)
    b = a.copy()
    assert (a - b).nnz == 0
    gradient = ca.grad(lambda a: (a - b).sum())(a)
    assert (gradient.format, gradient.data.ravel().tolist()) == (format, [1, 1, 1])
    assert ca.grad(lambda x: sparse.diags_array(x).sum())(ca.zeros(2, "float32")).tolist() == [1, 1]


@pytest.mark.parametrize("format", ["coo", "bsr"])
@pytest.mark.slow
def test_jit_vmap_and_jvp_trace_only_the_values(format, rng):
    a, b, x = messy(rng, format, (6, 4), mean=1), messy(rng, "csr", (6, 4), mean=1), whole(rng, 6)
    matrix, other, vector = ours(a), ours(b), ca.asarray(x)

    def program(matrix):
        return everything(sparse, matrix, other, vector)

    jitted = ca.jit(program)
    expected = [everything(sp, (factor * a).copy(), b.copy(), x).astype("float32") for factor in (1, -2)]
    scale = np.abs(expected).max()
    for _ in range(2):  # the first call changes `other`, whose duplicates it sums in place
        assert_same(jitted(matrix), expected[0], ulps=16, scale=scale)
    with ca.profile() as p:
        second = jitted(-2 * matrix)
    assert_same(second, expected[1], ulps=16, scale=scale)
    assert not p.transfers
    stack = ca.stack([matrix.data, -2 * matrix.data])
    assert_same(ca.vmap(lambda data: program(matrix.with_data(data)))(stack), np.stack(expected), ulps=16, scale=scale)
    slope = ca.jvp(lambda matrix: program(matrix).sum(), (matrix,), (matrix,))[1]
    gradient = ca.grad(lambda matrix: program(matrix).sum())(matrix)
    assert_same(slope, (gradient.data * matrix.data).sum().get(), ulps=64, scale=scale)


def test_jit_follows_index_arrays(rng):
    rows, columns, data = ca.asarray([0, 2, 2]), ca.asarray([1, 0, 0]), ca.asarray(np.float32([1, 2, 3]))
    assembled = ca.jit(lambda data, picks: sparse.csr_array((data, (rows, columns)), shape=(3, 2))[picks])
    picks = ca.asarray([2, 0])
    assert assembled(data, picks).toarray().tolist() == [[5, 0], [0, 1]]
    assert assembled(data, picks)._pattern is assembled(2 * data, picks)._pattern
    columns[2] = 1
    assert assembled(data, picks).toarray().tolist() == [[2, 3], [0, 1]]
    picks[0] = 1
    assert assembled(data, picks).toarray().tolist() == [[0, 0], [0, 1]]


@pytest.mark.slow
def test_jit_keeps_the_patterns_of_intermediate_results():
    host = np.float32([[1, 0], [2, 3]])
    matrix = sparse.csr_array(host)
    jitted = ca.jit(lambda a: (a[::-1] + sparse.csr_array(host.T) - a).diagonal())
    jitted(matrix)
    gc.collect()
    with ca.profile() as p:
        result = jitted(2 * matrix)
    assert not p.transfers
    assert result.tolist() == [3, -3]


def test_a_sparse_array_is_a_carry(rng):
    host = messy(rng)
    host.sum_duplicates()
    step = ours(host)
    assert_alike(ca.fori_loop(0, 3, lambda i, a: a + step.multiply(step > 0), step), host + 3 * host.maximum(0))


@pytest.mark.slow
def test_what_needs_the_values_is_refused_under_jit(rng):
    matrix = ours(messy(rng, shape=(6, 4)))
    before = matrix.toarray().get()
    for name, message in [("eliminate_zeros", "depends on the stored values"), ("sum_duplicates", "from outside")]:
        with pytest.raises(TypeError, match=message):
            ca.jit(lambda name=name: getattr(matrix, name)())()
    assert_same(matrix.toarray(), before)
    with pytest.raises(TypeError, match="keeps its zeros"):
        ca.jit(lambda a: (a != a).nnz == 0)(matrix)
    above = ca.jit(lambda limit: (matrix > limit).toarray())
    for convert in (float, ca.asarray):
        assert_same(above(convert(1.5)), before > 1.5)
        with pytest.raises(TypeError, match="every zero"):
            above(convert(-1.5))


@pytest.mark.slow
def test_chunks_under_the_other_transforms(rng, monkeypatch):
    monkeypatch.setattr(multiplication, "_CHUNK_VALUES", 2**7)
    dense = whole(rng, (6, 6)) + 3
    matrix = sparse.csr_array(dense)

    def trace(data):
        return (matrix.with_data(data) @ matrix.with_data(data)).trace()

    assert_same(ca.jit(ca.grad(trace))(matrix.data), 2 * dense.T.ravel())
    assert_same(ca.jvp(trace, (matrix.data,), (matrix.data,))[1], 2 * (dense @ dense).trace())
