"""`eigsh` and `svds` against LAPACK and ARPACK, and their gradients against finite differences."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.linalg as reference
from helpers import DATA, sample

import clarrays as ca
from clarrays.sparse import csr_array
from clarrays.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, svds

SIZE, K = 150, 4  # most tests keep to these, and to dense matrices, so that they share a trace


@pytest.fixture(autouse=True)
def _double_precision(request):
    if not ca.default_device().has_float64 and "single" not in request.node.name:
        pytest.skip("needs float64")


def orthonormal(rng, rows, dtype="float64"):
    return np.linalg.qr(sample(rng, (rows, SIZE), dtype))[0]


def with_spectrum(rng, values, dtype="float64"):
    q = orthonormal(rng, SIZE, dtype)
    return ((q * values) @ q.conj().T).astype(dtype)


def padded(*values):
    return np.pad(np.array(values, float), (0, SIZE - len(values)))


def assert_eigenpairs(host, found, expected, tolerance=1e-12):
    values, vectors = (x.get() for x in found)
    assert (values.dtype, vectors.dtype) == (np.finfo(host.dtype).dtype, host.dtype)
    bound = tolerance * abs(host).sum(1).max()
    assert np.abs(values - np.sort(expected)).max() <= bound
    assert np.abs(host @ vectors - vectors * values).max() <= bound
    assert np.abs(vectors.conj().T @ vectors - np.eye(len(values))).max() <= tolerance


def assert_triplets(host, found, expected, tolerance=1e-12):
    u, s, vh = (x.get() for x in found)
    for error in (s - np.sort(expected), host @ vh.conj().T - u * s, host.conj().T @ u - vh.conj().T * s):
        assert np.abs(error).max() <= tolerance * max(expected)
    for rows in (u.T, vh):
        assert np.abs(rows @ rows.conj().T - np.eye(len(s))).max() <= tolerance


def read(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs {name}")
    return scipy.sparse.csr_array(scipy.io.mmread(DATA / name, spmatrix=False), dtype=float)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("which", "places"), [("LM", [0, 1, -2, -1]), ("SA", [0, 1, 2, 3]), ("BE", [0, 1, -2, -1]), ("SM", [0, 1, 2, 3])]
)
def test_each_end_with_its_repeats(which, places, rng):
    values = np.r_[-3, -3, np.linspace(-2.9, 2.9, SIZE - 4), 3.01, 3.01] + 3 * (which == "SM")
    host = with_spectrum(rng, values)
    assert_eigenpairs(host, eigsh(host, K, which=which), values[places])
    if which == "SM":
        with pytest.raises(NotImplementedError, match="both signs"):
            eigsh(host - np.eye(SIZE), K, which=which)


@pytest.mark.slow
def test_running_out_of_directions(rng):
    for values in (np.ones(SIZE), padded(), padded(5, -2), padded(1, 1, 1, 1, 1), padded(1, 1e-7, 1e-14)):
        for host in (np.diag(values), with_spectrum(rng, values), 1e200 * np.diag(values), 1e-200 * np.diag(values)):
            expected = sorted(np.linalg.eigvalsh(host), key=abs)[-K:]
            assert_eigenpairs(host, eigsh(host, K), expected)
    host = np.diag(np.arange(SIZE, dtype=float))
    for v0 in (padded(0, 1), padded()):
        assert_eigenpairs(host, eigsh(host, K, v0=v0), np.arange(SIZE - K, SIZE))


@pytest.mark.slow
def test_no_convergence_is_an_error_with_the_pairs_that_converged(rng):
    host = np.diag(np.r_[np.linspace(0, 1, SIZE - 1), 100])
    with pytest.raises(ArpackNoConvergence) as caught:
        eigsh(host, K, maxiter=1)
    assert_eigenpairs(host, (caught.value.eigenvalues, caught.value.eigenvectors), [100])
    for wrong in (host * np.nan, host + np.eye(SIZE, k=1) / 100):
        with pytest.raises(ArpackNoConvergence, match="finite and Hermitian"):
            eigsh(wrong, K, maxiter=50)


@pytest.mark.slow
def test_single_precision_complex_under_jit_and_vmap(rng, basic_device):
    spectra = np.stack([np.linspace(-1, 2, SIZE), padded(3, 3, 1)])
    hosts = np.stack([with_spectrum(rng, values, "complex64") for values in spectra])
    solve = ca.jit(ca.vmap(lambda a: eigsh(a, K, which="LA")))
    for host, values, *found in zip(hosts, spectra, *solve(hosts), strict=True):
        assert_eigenpairs(host, found, np.sort(values)[-K:], 1e-5)
    with pytest.raises(ArpackNoConvergence):
        solve(hosts * np.float32("nan"))[0].get()


@pytest.mark.slow
def test_a_matrix_no_larger_than_the_basis(rng):
    host = np.diag([-3.0, -1, 0.5, 2, 4]) + 0.1
    assert_eigenpairs(host, eigsh(host, 2, which="SM"), np.linalg.eigvalsh(host)[1:3])


@pytest.mark.slow
def test_a_graph_has_the_eigenvalue_one_for_each_component():
    links = read("cora_graph.mtx")
    scaling = scipy.sparse.diags_array(links.sum(1) ** -0.5)
    host = (scaling @ links @ scaling).tocsr()
    assert_eigenpairs(host, eigsh(host, K, which="LA"), np.ones(K))
    assert_eigenpairs(links, eigsh(links, K, which="LA"), reference.eigsh(links, K, which="LA")[0])


@pytest.mark.slow
def test_svds_keeps_small_values(rng):
    u, v = orthonormal(rng, SIZE + 20), orthonormal(rng, SIZE)
    for values in (np.linspace(2, 1, SIZE), padded(1, 1e-4, 1e-9, 1e-11), padded(2, 2), padded(), padded(1e200, 1e199)):
        host = (u * values) @ v.T
        assert_triplets(host, svds(host, K), values[:K], 1e-13)
    with pytest.raises(ArpackNoConvergence):
        svds(u * np.linspace(2, 1, SIZE), K, maxiter=1)
    assert svds(host, K, return_singular_vectors="u")[2] is None


@pytest.mark.slow
def test_svds_of_a_wide_real_matrix():
    host = read("lp_afiro.mtx")
    assert_triplets(host, svds(host, K), np.linalg.svdvals(host.toarray())[:K])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["eigsh", "svds"])
def test_gradients_of_values_and_vectors(name, rng):
    host, weights = with_spectrum(rng, np.linspace(0.5, 1, SIZE) ** 4), sample(rng, (SIZE, K), "float64")
    direction = with_spectrum(rng, rng.normal(size=SIZE))
    if name == "svds":
        host, weights = orthonormal(rng, SIZE + 20) @ host, sample(rng, (SIZE + 20, K), "float64")
        direction = sample(rng, host.shape, "float64")

    def loss(a):
        values, vectors = eigsh(a, K) if name == "eigsh" else svds(a, K)[1::-1]
        return (values**2).sum() + (vectors**2 * weights).sum()

    expected = float(loss(host + 1e-6 * direction) - loss(host - 1e-6 * direction)) / 2e-6
    assert (ca.grad(loss)(host).get() * direction).sum() == pytest.approx(expected, 1e-6)
    if name == "eigsh":
        tied = with_spectrum(rng, padded(2, 2, 1, 1))
        with pytest.raises(np.linalg.LinAlgError, match="a value is repeated"):
            ca.grad(loss)(tied)
        assert np.trace(ca.grad(lambda a: eigsh(a, K)[0].sum())(tied).get()) == pytest.approx(K)


def test_refusals():
    matrix = csr_array(scipy.sparse.eye_array(SIZE, dtype="float32"))
    for error, message, call in [
        (NotImplementedError, "eigsh: sigma", lambda: eigsh(matrix, sigma=0)),
        (NotImplementedError, "eigsh: M", lambda: eigsh(matrix, M=matrix)),
        (NotImplementedError, "svds: which='SM'", lambda: svds(matrix, which="SM")),
        (NotImplementedError, "svds: solver='lobpcg'", lambda: svds(matrix, solver="lobpcg")),
        (NotImplementedError, "pass rmatvec=", lambda: svds(LinearOperator(matrix.shape, lambda x: x, dtype="f"))),
        (ValueError, "must be square", lambda: eigsh(LinearOperator((9, 8), lambda x: x, dtype="f"))),
        (ValueError, "which must be", lambda: eigsh(matrix, which="LR")),
        (ValueError, "k must be at least 1", lambda: eigsh(matrix, 0)),
        (ValueError, "k must be at most", lambda: svds(matrix, SIZE + 1)),
        (ValueError, "ncv must be greater", lambda: eigsh(matrix, 6, ncv=6)),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.slow
def test_the_largest_value_may_be_at_the_end_that_converges_last():
    diagonal = ca.asarray(np.r_[1, np.linspace(-1.001, -0.5, 1999)])
    values, _ = eigsh(LinearOperator((2000, 2000), lambda v: diagonal * v, dtype="float64"), 1)
    assert values.item() == pytest.approx(-1.001)
