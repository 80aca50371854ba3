import copy
import gc
import operator

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import DATA, assert_same, check_gradients, sample

import clarrays as ca
from clarrays import sparse


def whole(rng, shape, dtype="float32"):
    values = rng.integers(-2, 3, shape) + (1j * rng.integers(-2, 3, shape) if np.dtype(dtype).kind == "c" else 0)
    return values.astype(dtype)


def messy(rng, rows, columns, block=None, dtype="float32", mean=9, longest=0, index="int32"):
    """With empty rows, unsorted and duplicate columns and explicit zeros, and whole values that sum exactly."""
    lengths = rng.integers(0, 2 * mean, rows) * (rng.random(rows) < 0.9)
    lengths[rows // 2 : rows // 2 + 2] += longest
    indptr = np.append(0, lengths.cumsum()).astype(index)
    parts = whole(rng, (indptr[-1], *(block or ())), dtype), rng.integers(0, columns, indptr[-1], index), indptr
    height, width = block or (1, 1)
    return (sp.bsr_array if block else sp.csr_array)(parts, shape=(rows * height, columns * width))


def ours(host):
    return (sparse.bsr_array if host.format == "bsr" else sparse.csr_array)(host)


@pytest.mark.sampled(6)
@pytest.mark.parametrize("columns", [1, 7, 136])
@pytest.mark.parametrize("longest", [0, 3001])
@pytest.mark.parametrize("block", [None, (4, 4), (3, 2), (32, 8)])
def test_every_layout(each_form, block, longest, columns, rng):
    host = messy(rng, 1031 if block is None else 67, 203, block, longest=longest)
    x = whole(rng, (host.shape[1], columns))
    x[5, -1], x[7, 0] = np.inf, np.nan  # they must land where SciPy's do
    with np.errstate(invalid="ignore"):
        assert_same(ours(host) @ x, host @ x)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("values", "dense"),
    [("float64", "float32"), ("complex64", "complex64"), ("float32", "complex128"), ("int32", "int32")],
)
def test_dtypes(each_form, values, dense, rng):
    host, x = messy(rng, 301, 203, dtype=values, longest=700, index="int64"), whole(rng, (203, 10), dense)
    assert_same(ours(host) @ x, host @ x)


@pytest.mark.slow
def test_64_bit_indices(each_form, wide_indices, rng):
    host, x = messy(rng, 301, 203, longest=700), whole(rng, (203, 12))
    assert_same(ours(host) @ x, host @ x)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("block", [None, (3, 2)])
def test_either_side_any_strides_and_out(each_form, block, rng):
    host = messy(rng, 67, 41, block)
    matrix, (rows, columns) = ours(host), host.shape
    wide = whole(rng, (40, rows + columns))
    for view in (lambda x: x[::-2, 1:], lambda x: x[3, ::-1]):
        x, device = view(wide), view(ca.asarray(wide))
        assert_same(matrix @ device[..., :columns].T, host @ x[..., :columns].T)
        assert_same(device[..., :rows] @ matrix, x[..., :rows] @ host)
    assert_same(wide[:, :rows] @ copy.deepcopy(matrix), wide[:, :rows] @ host)
    assert_same(ca.matmul(wide[:, :rows], host), wide[:, :rows] @ host)
    x, out = ca.asarray(wide[:, :columns].T.copy()), ca.ones((40, rows), "float64").T[::-1]
    matrix @ x
    with ca.profile() as p:
        assert ca.matmul(matrix, x, out=out) is out
    assert p.peak_bytes == 0
    assert_same(out, (host @ x.get()).astype("float64"))
    assert_same(sparse.matmul(out.T, matrix, out=ca.empty((40, columns))), out.get().T @ host)


def test_an_out_that_is_the_operand(rng):
    host, x = messy(rng, 301, 301), whole(rng, (301, 7))
    device = ca.asarray(x)
    assert_same(ca.matmul(ours(host), device, out=device), host @ x)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("block", [None, (3, 2), (16, 4)])
@pytest.mark.parametrize("rows_of_data", [1, 37])
def test_sparse_dense_and_its_padded_form(each_form, block, rows_of_data, rng):
    host = messy(rng, 37, 29, block, mean=30)
    data = whole(rng, (rows_of_data, host.shape[1]))
    padded = sparse.pad_sparse_matrix(host, 32)
    assert not (np.diff(padded.indptr.get()) % 32).any()
    assert_same(sparse.sparse_dense(data, host.data, host.indices, host.indptr), data @ host.T)
    assert_same(sparse.sparse_dense_padded(data, padded.data, padded.indices, padded.indptr), data @ host.T)
    assert_same(sparse.sparse_dense_padded(data, host.data, host.indices, host.indptr, sparse_lhs=True), host @ data.T)


def test_padding_defaults_to_the_simd_width():
    padded = sparse.pad_sparse_matrix(sparse.csr_array(np.eye(3)))
    assert_same(padded.toarray(), np.eye(3))
    assert padded.nnz == 3 * ca.default_device()._capabilities.simd_width


@pytest.mark.sampled(1)
@pytest.mark.parametrize("block", [None, (3, 2)])
def test_conversions(block, rng):
    host = messy(rng, 66, 42, block)
    matrix, dense = ours(host), host.toarray()
    with ca.profile() as p:
        results = [matrix, matrix.T.T, matrix.tocsr(), matrix.tobsr((2, 6)), 2 * -matrix / -2, matrix.astype("float64")]
    assert all(transfer.nbytes <= 32 for transfer in p.transfers)
    coo = host.tocoo()
    results += [sparse.csr_array(dense), sparse.bsr_array(ca.asarray(dense), blocksize=(3, 3)), sparse.csr_array(coo)]
    results += [sparse.csr_array((coo.data, coo.coords), shape=host.shape), sparse.bsr_array(sp.lil_matrix(dense))]
    for result in results:
        assert_same(result.toarray(), dense.astype(result.dtype))
        back = result.get()
        assert (back.format, back.nnz) == (result.format, result.nnz)
        np.testing.assert_array_equal(back.toarray(), dense)
    assert results[3].blocksize == (2, 6)
    assert_same(matrix.T.toarray(), dense.T)


def test_known_edge_cases():
    assert_same(sparse.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 3, 3]), shape=(2, 2)) @ [10.0, 100], [420.0, 0])
    assert_same(sparse.csr_array((2, 0)) @ ca.ones((0, 1)), np.zeros((2, 1)))
    assert_same(ca.ones((3, 2)) @ sparse.bsr_array((2, 4), blocksize=(1, 2)), np.zeros((3, 4)))
    assert_same(sparse.csr_array(np.zeros((0, 2))) @ ca.ones(2), np.zeros(0))
    assert_same(sparse.csr_array(np.eye(2)) @ ca.ones((2, 0)), np.zeros((2, 0)))
    far = sparse.csr_array(([3.0], [2**31 + 1], [0, 1]))
    assert (far.shape, far.indices.tolist()) == ((1, 2**31 + 2), [2**31 + 1])
    assert_same(far @ ca.broadcast_to(2.0, 2**31 + 2), [6.0])


def test_the_analysis_is_kept_and_changes_are_seen(rng):
    host, x = messy(rng, 301, 301, longest=700), ca.asarray(whole(rng, (7, 301)))
    matrix, (data, indices, indptr) = ours(host), map(ca.asarray, (host.data, host.indices, host.indptr))

    def products():
        return matrix @ x.T, x @ matrix, sparse.sparse_dense(x, data, indices, indptr)

    before = [product.get() for product in products()]
    matrix.data *= 2
    data[...] = matrix.data
    with ca.profile() as p:
        after = products()
    assert (p.transfers, p.compiles) == ([], 0)
    for new, old in zip(after, before, strict=True):
        assert_same(new, 2 * old)
    with pytest.raises(ValueError, match="read-only"):
        matrix.indices[0] = 1
    for array in (indices, indptr):
        array[1] -= 10**6
        with pytest.raises(ValueError, match="sparse: "):
            products()
        array[1] += 10**6


def test_a_matrix_frees_its_memory(rng):
    gc.collect()
    before = ca.memory_info()["used"]
    matrix = ours(messy(rng, 301, 301, longest=700))
    ca.ones(301, "float32") @ matrix @ matrix.T
    del matrix
    assert ca.memory_info()["used"] == before


@pytest.mark.sampled(1)
@pytest.mark.parametrize("block", [None, (2, 3)])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradients(block, dtype, rng):
    host = messy(rng, 4, 3, block, dtype, mean=2)
    kind = type(host).__name__

    def program(xp, data, x):
        matrix = getattr(sp if xp is np else sparse, kind)((data, host.indices, host.indptr), shape=host.shape)
        return (matrix @ x).T @ matrix + (matrix @ x[:, 0]).sum() + matrix.T.toarray().sum(1)

    data, x = sample(rng, host.data.shape, dtype), sample(rng, (host.shape[1], 2), dtype)
    check_gradients(program, data, x, order=2 if dtype == "float64" else 1, tolerance=1e-5)


@pytest.mark.parametrize("block", [None, (3, 2)])
def test_sddmm_and_the_gradient_of_a_sparse_argument(each_form, block, rng):
    host = messy(rng, 131, 67, block)
    a, b = whole(rng, (host.shape[0], 150)), whole(rng, (150, host.shape[1]))
    height, width = block or (1, 1)
    blocks = (a @ b).reshape(131, height, 67, width).swapaxes(1, 2)
    expected = blocks[np.repeat(np.arange(131), np.diff(host.indptr)), host.indices].reshape(host.data.shape)
    assert_same(sparse.sddmm(host, a, b).data, expected)
    assert_same(ca.grad(lambda matrix: (matrix @ b.T * a).sum())(ours(host)).data, expected)


@pytest.mark.slow
def test_nothing_is_made_dense(rng):
    size = 100_003
    matrix, x = ours(messy(rng, size, size, mean=2)), ca.ones((size, 4), "float32")
    with ca.profile() as p:
        ca.grad(lambda matrix, x: (x.T @ matrix @ (matrix @ x)).sum(), (0, 1))(matrix, x)
    assert p.peak_bytes < 100 * matrix.nnz + 10 * x.nbytes


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sparse.csr_array(([1.0, 2], [0, 1], [0, 2]), shape=(4, 4)), "row pointer indptr has length 2"),
        (lambda: sparse.csr_array(([1.0, 2], [0, 1], [0, 2, 1, 2])), "falls after row 1"),
        (lambda: sparse.csr_array(([1.0, 2], [0, 1], [1, 2])), "starts at 1"),
        (lambda: sparse.csr_array(([1.0, 2], [0, 1], [0, 3])), "ends at 3"),
        (
            lambda: sparse.csr_array(([1.0, 2], ca.asarray([0, 4]), [0, 2]), shape=(1, 4)),
            "column index 4 is out of range",
        ),
        (lambda: sparse.csr_array(([1.0, 2], [0, -1], [0, 2])), "column index -1"),
        (lambda: sparse.csr_array(([1.0], [0, 1], [0, 2])), "does not match indices"),
        (lambda: sparse.csr_array(([1.0], [0.5], [0, 1])), "integers"),
        (lambda: sparse.csr_array(([1.0], ([3], [0])), shape=(2, 2)), "row index 3"),
        (lambda: sparse.csr_array(np.ones(3)), "matrix"),
        (lambda: sparse.bsr_array(np.ones((4, 4)), blocksize=(3, 2)), "whole number of blocks"),
        (lambda: sparse.csr_array(np.eye(2)) @ np.ones(3), "mismatched shapes"),
        (lambda: np.ones((2, 3)) @ sparse.csr_array(np.eye(2)), "mismatched shapes"),
        (lambda: ca.matmul(sparse.csr_array(np.eye(2)), np.ones(2), out=ca.ones(3)), "output has shape"),
        (lambda: sparse.sparse_dense(np.ones((2, 3)), [1.0], [3], [0, 1]), "column index 3"),
        (lambda: sparse.sddmm(np.eye(2), np.ones((2, 3)), np.ones((3, 3))), "mismatched shapes"),
        (lambda: sparse.pad_sparse_matrix(np.eye(2), 0), "at least 1"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("path", sorted(DATA.glob("*.mtx")), ids=lambda path: path.stem)
def test_real_matrices(path, rng):
    host = sp.csr_array(scipy.io.mmread(path, spmatrix=False))
    matrix = sparse.csr_array(host)
    x, y = sample(rng, (host.shape[1], 10), "float64"), sample(rng, host.shape[0], "float64")
    scale = 2 * max(abs(host).sum(axis).max() for axis in (0, 1))
    assert_same(matrix @ x, host @ x, ulps=4, scale=scale)
    assert_same(y @ matrix, y @ host, ulps=4, scale=scale)


@pytest.mark.parametrize("block", [None, (2, 2)])
def test_scaling_in_place(rng, block):
    host = messy(rng, 4, 5, block)
    a = alias = ours(host)
    data = a.data
    a *= 3
    a /= 2
    assert a is alias
    np.testing.assert_array_equal(data.get(), host.data * 1.5)
    whole_numbers = ours(host.astype("int32"))
    with pytest.raises(TypeError):
        whole_numbers /= 2
    assert whole_numbers.dtype == np.int32


def test_comparisons_truth_and_length_never_go_by_identity():
    a = ours(sp.csr_array(np.eye(2, dtype="float32")))
    for compare in (operator.eq, operator.le, operator.ge):
        for other in (a, a.copy(), 0):
            for pair in ((a, other), (other, a)):
                with pytest.raises(TypeError, match="toarray"):
                    compare(*pair)
    assert a not in [None]
    for function, error in [(bool, ValueError), (len, TypeError)]:
        for each in (a, a.get()):
            with pytest.raises(error):
                function(each)
    for host in (sp.csr_array(np.float32([[0]])), sp.csr_array(np.float32([[2]]))):
        assert bool(ours(host)) == bool(host)
