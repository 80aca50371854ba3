"""Sparse algebra gives SciPy's results, and makes nothing dense."""

import gc
import operator
import pickle
import warnings

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from helpers import DATA, assert_same
from sparse_samples import FORMATS, SHAPE, assert_alike, messy, ours, whole

import clarrays as ca
from clarrays import sparse
from clarrays._sparse import multiplication

EACH_FORMAT = [*FORMATS[:3], pytest.param("bsr", marks=pytest.mark.slow)]  # blocks need kernels of their own


def compare(function, *hosts, exactly=False):
    """`exactly` asks for SciPy's format too, and for as many stored values."""
    with np.errstate(all="ignore"):
        expected = function(*(host.copy() for host in hosts))
    operands = list(map(ours, hosts))
    actual = function(*operands)
    assert_alike(actual, expected)
    if exactly:
        assert (actual.format, actual.nnz) == (expected.format, expected.nnz)
    return actual


@pytest.mark.sampled(3)
@pytest.mark.parametrize("second", EACH_FORMAT)
@pytest.mark.parametrize("first", EACH_FORMAT)
def test_two_sparse_operands(first, second, rng):
    a, b = messy(rng, first), messy(rng, second)
    for function in (operator.add, operator.sub, operator.mul, operator.ne, operator.lt, lambda a, b: a.maximum(b)):
        compare(function, a, b, exactly="bsr" not in (first, second))
    compare(lambda a, b: a @ b.T, a, b, exactly="bsr" not in (first, second))


@pytest.mark.parametrize("format", EACH_FORMAT)
def test_conversions(format, rng):
    host = messy(rng, format)
    matrix = ours(host)
    assert (matrix.format, matrix.shape, matrix.nnz) == (format, host.shape, host.nnz)
    assert_same(matrix.toarray(), host.toarray())
    assert_alike(matrix.T, host.T)
    for other in FORMATS:
        kind = getattr(sparse, f"{other}_array")
        coo = host.tocoo()
        made = [matrix.asformat(other), kind(host), kind(host.toarray()), kind((coo.data, coo.coords), shape=SHAPE)]
        for result in [*made, pickle.loads(pickle.dumps(made[0]))]:
            assert type(result) is kind
            assert_alike(result, host)
        assert_alike(kind(SHAPE, dtype="float32"), 0 * host)
        if "bsr" not in (format, other):
            assert made[0].nnz == host.asformat(other).nnz
    assert matrix.asformat(format) is matrix.asformat(None) is matrix
    assert_alike(matrix.tobsr((2, 3)), host)
    for found, expected in zip(matrix.tocoo().coords, host.tocoo().coords, strict=True):
        assert found.tolist() == expected.tolist()
    for found, expected in zip(matrix.nonzero(), host.nonzero(), strict=True):
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize("format", FORMATS)
def test_results_do_not_share_the_values(format):
    a = sparse.csr_array(np.eye(4, dtype="float32")).asformat(format)
    results = [a + 0, a.conj(), abs(a), a[:], a[:, :], a.transpose(copy=True), a.asformat(format, copy=True)]
    results += [a @ sparse.eye_array(4, dtype="float32"), a.tocsr().tocoo(), a.tocoo().tocsr(), a.tocsr().tocsc()]
    a.data[...] = 7
    for result in results:
        assert_same(result.toarray(), np.eye(4, dtype="float32"))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("format", EACH_FORMAT)
def test_dense_and_scalar_operands(format, rng):
    host, dense = messy(rng, format), whole(rng, SHAPE)
    powers = np.float32(2) ** dense
    for index in (np.s_[:], np.s_[0], np.s_[:1], np.s_[:, :1], np.s_[:1, :1]):
        for function in (operator.mul, operator.add, operator.sub, operator.lt, operator.eq):
            expected = function(host.copy(), dense[index]), function(dense[index], host.copy())
            for other in (dense[index], ca.asarray(dense[index])):
                assert_alike(function(ours(host), other), expected[0])
                assert_alike(function(other, ours(host)), expected[1])
        compare(operator.truediv, host, powers[index])
    for function in (lambda a: a > 1, lambda a: a != 0, lambda a: a == 2, lambda a: a <= -1, lambda a: a.minimum(1)):
        compare(function, host, exactly=format != "bsr")
    for function in (abs, lambda a: a**2, lambda a: 0 - a + 0, lambda a: sum([a, a]), lambda a: a.dot(2)):
        compare(function, host)
    compare(lambda a, x: a.dot(x), host, dense[0])
    compare(lambda a, x: x @ a, host, dense[:, :5].T)
    assert_alike(ours(host) > ca.asarray(1), host > 1)
    assert_alike(host - ours(host * 3) + host, -host)


def test_sparse_operands_broadcast_in_a_product(rng):
    host, dense = messy(rng), whole(rng, SHAPE)
    row, column = host[[201]], host[:, [7]]
    for pair in [(host, row), (column, host), (row, column), (column, row), (row, dense), (column, dense[0])]:
        compare(lambda a, b: a.multiply(b), *pair)


@pytest.mark.parametrize("format", EACH_FORMAT)
def test_reductions(format, rng):
    host = messy(rng, format)
    matrix, dense = ours(host), host.toarray()
    for axis in (None, 0, 1, -1, (0, 1)):
        assert_same(matrix.sum(axis), dense.sum(axis))
        assert_same(matrix.mean(axis), dense.mean(axis), ulps=4)
        assert_same(matrix.count_nonzero(axis), np.count_nonzero(dense, axis))
    for k in (0, 5, -7, 305, -401, 306, -(2**40)):
        assert_same(matrix.diagonal(k), host.diagonal(k) if abs(k) < 2**31 else dense[0, :0])
    assert_same(matrix.trace(1), dense.trace(1))
    assert_same(matrix.max(), dense.max())
    assert_same(abs(matrix).min(), np.float32(0))
    assert_same(type(matrix)(np.float32([[3, 2]])).min(), np.float32(2))
    out = ca.empty(SHAPE[0], "int32")
    assert matrix.sum(1, out=out) is out
    assert_same(out, dense.sum(1).astype("int32"))


@pytest.mark.parametrize("format", EACH_FORMAT)
def test_tidying_in_place(format, rng):
    host = messy(rng, format)
    matrix, dense = ours(host), host.toarray()
    for step in ("eliminate_zeros", "sum_duplicates", "eliminate_zeros"):
        assert getattr(matrix, step)() is getattr(host, step)()
        assert_same(matrix.data, host.data)
        assert_same(matrix.toarray(), dense)
    assert matrix.has_canonical_format
    assert not ours(messy(rng, format)).has_canonical_format


@pytest.mark.sampled(2)
@pytest.mark.parametrize("format", EACH_FORMAT)
def test_subscripts(format, rng):
    host = messy(rng, format)
    matrix, dense = ours(host), host.toarray()
    rows, columns, mask = rng.integers(-402, 402, 1001), rng.integers(-306, 306, 1001), rng.random(402) < 0.3
    slices = np.s_[5:300], np.s_[::-3], np.s_[7:7], np.s_[-9:999], np.s_[3 :: 10**30], np.s_[-999::-1]
    keys = [*slices, *((..., each) for each in slices), rows, (slice(None), columns), mask, [], [3], np.s_[::2, 9:1:-1]]
    for key in [*keys, np.ix_(rows[:50], columns[:70]), (mask, slice(4, 99))]:
        assert_alike(matrix[key], sp.csr_array(dense[key]))
        assert matrix[key].format == format.replace("bsr", "csr")
    assert_alike(matrix[ca.asarray(rows)], sp.csr_array(dense[rows]))
    for key in [(201, 5), (-1, -1), (rows, columns), (201, np.arange(306)), (mask, 3), host.nonzero()]:
        assert_same(matrix[key], dense[key])


@pytest.mark.parametrize(
    "key",
    [[4], [-5], np.s_[:, [3]], (4, 0), (0, -4), [True], [0.5], None, (0, 0, 0), [[0]], ([0, 1], [0, 1, 2]), "a"],
    ids=str,
)
def test_bad_subscripts(key):
    with pytest.raises(IndexError):
        sparse.csr_array(np.ones((4, 3), "float32"))[key]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"), [("bool", "bool"), ("int8", "int8"), ("int32", "float32"), ("complex64", "float64")]
)
def test_dtypes(first, second, rng):
    a, b = messy(rng, dtype=first), messy(rng, "coo", dtype=second)
    a.data *= a.dtype.type(60)
    for function in (operator.add, operator.sub, operator.mul, operator.gt, lambda a, b: a @ b.T):
        compare(function, a, b, exactly=True)
    for function in (abs, lambda a: a.conj(), lambda a: a.real, lambda a: a.diagonal(), lambda a: a != 0j):
        assert_alike(function(ours(a)), function(a.copy()), ulps=2)
    for axis in (None, 0):
        assert_same(ours(a).sum(axis), a.toarray().sum(axis))
        assert_same(ours(a).mean(axis), a.toarray().mean(axis), ulps=4)


def test_infinities_and_nan_land_where_scipys_do(rng):
    a, b = messy(rng), messy(rng)
    for host in (a, b):
        host.sum_duplicates()
        host.data[rng.integers(0, host.nnz, 60)] = [np.inf, -np.inf, np.nan] * 20
    for function in (operator.add, operator.mul, operator.ne, operator.gt, lambda a, b: a @ b.T):
        compare(function, a, b, exactly=True)
    compare(operator.mul, a, np.full(SHAPE[1], np.inf, "float32"))
    for function in (lambda a: a.sum(0), lambda a: a.diagonal(), lambda a: a < np.nan, lambda a: a.max()):
        compare(function, a)


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 3)])
@pytest.mark.parametrize("format", FORMATS)
def test_empty_matrices(format, shape):
    a, dense = getattr(sparse, f"{format}_array")(shape, dtype="float32"), np.zeros(shape, "float32")
    for function in (lambda a: a + a.copy(), lambda a: a @ a.T, lambda a: a * dense, lambda a: a[::2, []], abs):
        assert_same(function(a).toarray(), function(dense))
    for function in (lambda a: a.sum(), lambda a: a.sum(0), lambda a: a.sum(1), lambda a: a.diagonal()):
        assert_same(function(a), function(dense))
    assert_same(sparse.kron(a, a).toarray(), np.kron(dense, dense))
    assert_same((a + sparse.eye_array(*shape, dtype="float32")).toarray(), np.eye(*shape, dtype="float32"))
    a.sum_duplicates()
    a.eliminate_zeros()
    assert (a != a).nnz == a.tocsc().nnz == a.tocoo().nnz == 0


@pytest.mark.parametrize("size", [100_003, 2**62])
@pytest.mark.slow
def test_positions_beyond_32_bits(size, rng):
    """With the smaller size, only row × width overflows."""
    shape, columns = (100_003, size), rng.integers(size - 50, size, (2, 3001))
    a, b = (sp.csr_array((whole(rng, 3001), (rng.integers(99_900, 100_003, 3001), j)), shape=shape) for j in columns)
    left = sp.csr_array((whole(rng, 999), rng.integers(99_900, 100_003, (2, 999))), shape=(100_003, 100_003))

    def ends(matrix):  # SciPy needs memory for each column
        matrix = matrix.tocoo()
        return sp.csr_array((matrix.data, (matrix.row - 99_900, matrix.col - (size - 50))), shape=(103, 50)).toarray()

    np.testing.assert_array_equal(ends((ours(a) + ours(b)).get()), ends(a) + ends(b))
    np.testing.assert_array_equal(ends((ours(left) @ ours(a)).get()), left[99_900:, 99_900:] @ ends(a))
    assert_same(ours(a)[-103:, -50:].toarray(), ends(a))
    assert_same(ours(a)[-103:, [-1, size - 7]].toarray(), ends(a)[:, [-1, -7]])


def test_coordinates_need_no_memory_for_empty_rows():
    far = sparse.coo_array((np.float32([1, 2, 3]), ([99_999, 5, 99_999], [7, 99_998, 7])), shape=(100_000, 100_000))
    huge = sparse.kron(far, far)
    huge.sum_duplicates()
    assert (huge.shape, huge.data.tolist(), float(abs(huge.T).sum())) == ((10**10, 10**10), [4, 8, 8, 16], 36)
    assert (huge.row[-1].item(), huge.col[0].item()) == (10**10 - 1, 99_998 * 100_001)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("format", [None, *FORMATS])
def test_diagonals_and_kron(format, rng):
    values = whole(rng, 1001)
    programs = [
        lambda xp: xp.eye_array(1001, format=format),
        lambda xp: xp.eye_array(5, 9, k=-2, dtype="int32", format=format),
        lambda xp: xp.eye_array(5, k=5, format=format),
        lambda xp: xp.diags_array(values, offsets=-2, format=format),
        lambda xp: xp.diags_array([values, 2 * values, [3]], offsets=[1, -7, 0], dtype="float32", format=format),
        lambda xp: xp.diags_array([1, -2, 1], offsets=[-1, 0, 1], shape=(7, 9), format=format),
        lambda xp: xp.diags_array([1, 2], dtype=None, format=format),
        lambda xp: xp.kron(xp.eye_array(2, 3, dtype="float32"), values[:12].reshape(3, 4), format=format),
    ]
    for program in programs:
        with warnings.catch_warnings(action="ignore"):
            assert_alike(program(sparse), program(sp))
        assert format in (None, program(sparse).format)
    a, b = messy(rng, format or "csr", (30, 22), mean=2), messy(rng, "csc", (17, 23), mean=2)
    assert_alike(sparse.kron(ours(a), b, format), sp.kron(a, b))


def test_scaling_by_a_diagonal_keeps_the_pattern(rng):
    host, left, right = messy(rng), whole(rng, 402) + 3, whole(rng, 306) + 3
    host.sum_duplicates()
    host.eliminate_zeros()
    matrix = ours(host)
    scaled = sparse.diags_array(left) @ matrix @ sparse.diags_array(right)
    assert_alike(scaled, sp.diags_array(left) @ host @ sp.diags_array(right))
    for result in (scaled, matrix * right, abs(matrix), matrix**2, matrix + scaled, matrix * scaled):
        assert result._pattern is matrix._pattern


@pytest.mark.parametrize("format", ["csr", pytest.param("bsr", marks=pytest.mark.slow)])
def test_a_product_with_many_terms_is_made_in_chunks(format, rng, monkeypatch):
    monkeypatch.setattr(multiplication, "_CHUNK_VALUES", 2**14)
    a, b = messy(rng, format, (96, 96), mean=150), messy(rng, format, (96, 96), mean=150)
    left, right, weights = ours(a), ours(b), whole(rng, (96, 96))
    terms = int((a.toarray() != 0).sum(0) @ (b.toarray() != 0).sum(1))
    with ca.profile() as p:
        product = left @ right
        gradients = ca.grad(lambda a, b: ((a @ b) * weights).sum(), (0, 1))(left, right)
    assert p.peak_bytes < 12 * terms
    assert_alike(product, a @ b)
    for gradient, dense in zip(gradients, [weights @ b.T, a.T @ weights], strict=True):
        entries = gradient.tocoo()
        assert_same(entries.data, dense[entries.row.get(), entries.col.get()])


@pytest.mark.slow
def test_nothing_is_made_dense_and_nothing_is_kept(rng):
    gc.collect()
    size = 100_003
    a, b = (ours(sp.random_array((size, size), density=3 / size, dtype="float32", rng=rng)) for _ in range(2))
    x = ca.ones(size, "float32")

    def program():
        c = (a @ b + a.T - sparse.diags_array(x)).multiply(x[:, None])
        return (
            c[::2].sum(0),
            c.diagonal(),
            (c > 0.5).nnz,
            ca.grad(lambda x: (a * x).sum())(x),
            c[:, ca.arange(0, size, 3)].tocsc().nnz,
        )

    program()
    before = ca.memory_info()["used"]
    with ca.profile() as p:
        program()
    assert p.peak_bytes < 500 * a.nnz
    assert all(transfer.nbytes <= 64 for transfer in p.transfers)
    assert ca.memory_info()["used"] == before


def test_a_repeated_operation_is_analysed_once(rng):
    a, b = ours(messy(rng)), ours(messy(rng, "coo"))
    for host in (a, b):
        host.data = ca.ones_like(host.data)
    for function in (operator.add, lambda a, b: a @ b.T, lambda a, b: a[3:90], lambda a, b: a.tobsr((2, 2))):
        first = function(a, b)
        assert function(2 * a, b)._pattern is first._pattern


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: a + 1, NotImplementedError, "would fill"),
        (lambda a: 1 - a, NotImplementedError, "would fill"),
        (lambda a: a**0, NotImplementedError, "would fill"),
        (lambda a: a**a, NotImplementedError, "scalar"),
        (lambda a: a[0], NotImplementedError, r"a\[\[i\]\]"),
        (lambda a: a.max(0), NotImplementedError, "axis"),
        (lambda a: a == a, TypeError, "`!=`"),
        (lambda a: a <= a, TypeError, "`>`"),
        (lambda a: a < 1, TypeError, "`>=`"),
        (lambda a: a != np.nan, TypeError, "every zero"),
        (lambda a: a.maximum(1), TypeError, "every zero"),
        (lambda a: a / a, TypeError, "NaN"),
        (lambda a: a + "1", TypeError, "unsupported"),
        (lambda a: list(a), TypeError, "not iterable"),
        (lambda a: ca.matmul(a, a.T, out=ca.ones((2, 2))), TypeError, "out"),
        (lambda a: a + a.T, ValueError, "different shapes"),
        (lambda a: a * np.ones(2), ValueError, "broadcast"),
        (lambda a: a[:1] + np.ones((2, 3)), ValueError, "broadcast"),
        (lambda a: a @ a, ValueError, "mismatched shapes"),
        (lambda a: a.sum(2), ValueError, "axis 2"),
        (lambda a: a.asformat("dia"), ValueError, "'dia'"),
        (lambda a: sparse.csc_array(([1.0], [2], [0, 1]), shape=(2, 1)), ValueError, "row index 2"),
        (lambda a: sparse.csc_array(([1.0], [0], [0, 1]), shape=(1, 2)), ValueError, "column pointer"),
        (lambda a: sparse.coo_array(([1.0], ([0], [-1]))), ValueError, "column index -1"),
        (lambda a: sparse.coo_array(([1.0], ([0], [0], [0]))), ValueError, "not 3 arrays"),
        (lambda a: ca.grad(lambda zero: (a + zero).sum())(ca.zeros((), "float32")), NotImplementedError, "would fill"),
        (lambda a: sparse.eye_array(-1), ValueError, "negative"),
        (lambda a: sparse.eye_array(2, k=3), ValueError, "offset 3"),
        (lambda a: sparse.diags_array([[1, 2]], offsets=[0, 1]), ValueError, "each offset"),
        (lambda a: sparse.diags_array([1, 2], offsets=[0, 0]), ValueError, "must differ"),
        (lambda a: sparse.diags_array([1, 2], shape=(3, 3)), ValueError, "needs 3 values"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(sparse.csr_array(np.ones((2, 3), "float32")))


def test_missing_names_get_a_hint():
    with pytest.raises(AttributeError, match=r"hstack is not there yet, though scipy\.sparse has it"):
        _ = sparse.hstack
    with pytest.raises(AttributeError, match="has no attribute"):
        _ = sparse.no_such_name
    for format in FORMATS:
        with pytest.raises(AttributeError, match=rf"{format}_array\.tolil is not there yet, though scipy\.sparse"):
            _ = sparse.eye_array(2, format=format).tolil


def test_issparse():
    assert all(map(sparse.issparse, [sparse.eye_array(2, format="coo"), sp.eye_array(2)]))
    assert not any(map(sparse.issparse, [ca.ones(2), np.ones(2), None, sparse.csr_array]))


@pytest.mark.parametrize("format", ["csc", "coo"])
@pytest.mark.slow
def test_the_functions_of_products_take_every_format(format, rng):
    host, a, b = messy(rng, format), whole(rng, (402, 5)), whole(rng, (5, 306))
    sampled = sparse.sddmm(ours(host), a, b)
    assert sampled.format == format
    assert_same(sampled.data, (a @ b)[host.tocoo().coords])
    assert_alike(sparse.pad_sparse_matrix(ours(host), 4), host)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(DATA.glob("*.mtx")), ids=lambda path: path.stem)
def test_real_matrices(path, rng):
    host = scipy.io.mmread(path, spmatrix=False).astype("float64")
    matrix, rows = sparse.coo_array(host).tocsr(), rng.integers(0, host.shape[0], 500)
    host = host.tocsr()
    programs = [
        lambda a: a.T @ a,
        lambda a: a[rows] - a[rows[::-1]],
        lambda a: a.multiply(a > 0.5),
        lambda a: a.multiply(1 / (1 + abs(a).sum(1))[:, None]),
    ]
    for program in programs:
        actual, expected = program(matrix).get(), program(host)
        assert abs(actual - expected).max() <= 16 * np.finfo(actual.dtype).eps * abs(expected).max()
    assert_same(matrix.diagonal(), host.diagonal())
    assert (matrix != matrix[::-1]).nnz == (host != host[::-1]).nnz


def test_assignment_names_a_remedy():
    a = sparse.eye_array(2, dtype="float32")
    with pytest.raises(TypeError, match="change its data"):
        a[0, 0] = 1


def test_a_sparse_mask_selects_elements(rng):
    a = messy(rng)
    assert_same(ours(a)[ours(a) > 1], a.toarray()[a.toarray() > 1])
    with pytest.raises(IndexError, match="does not match"):
        ours(a)[ours(a)[:2] > 1]


def test_an_edge_listed_twice_is_scaled_once():
    edges = sparse.coo_array(([True, True], ([0, 0], [1, 1])))
    assert (edges * np.float32([2, 3])).toarray().tolist() == [[0, 3]]
