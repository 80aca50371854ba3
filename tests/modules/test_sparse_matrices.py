"""The sparse matrices, whose `*` is the matrix product, against SciPy's."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_same

import clarrays as ca
from clarrays import sparse

pytestmark = pytest.mark.slow
X = np.array([1.0, -2.0, 4.0])
EXPRESSIONS = """
    A; I; sp.eye(3, 4, 1); A * x; x * A; A * host; host * A; A * 2; 2 * A; A * A; A * A**0; A**1; A**3;
    A.power(2); (I - A / 2) * x; (A @ A).T * x; A.tocoo(); A.tocsc() + A; A[1:]; A[1, 0]; A.sum(); A != I;
    sp.kron(A, I); sp.kron(A, B); B; B * A; A * B; A + B; B + A; B @ A; B < A; sp.csr_matrix(B) * x;
    A.multiply(A); A[-1]; A[0, :] * x; A[:, 1]; A.tocsc()[1]; A[0, [0, 1]]; A[[2, 0], 1]; list(A)[2];
    sp.csr_matrix(x); sp.coo_matrix([1.0, 0.0]); scipys + B; scipys - B; scipy.sparse.csr_array(scipys) - A
"""


def names(sp, xp):
    A = sp.diags([1.0, -2.0, 3.0], [-1, 0, 1], (3, 3), "csr")
    hosts = {"host": X, "scipy": scipy, "scipys": scipy.sparse.diags(X, format="csr")}
    return {"sp": sp, "A": A, "I": sp.identity(3), "B": sp.csr_array(A), "x": xp.asarray(X), **hosts}


@pytest.mark.parametrize("expression", [x.strip() for x in EXPRESSIONS.split(";")])
def test_as_in_scipy(expression):
    ours, theirs = eval(expression, names(sparse, ca)), eval(expression, names(scipy.sparse, np))
    if scipy.sparse.issparse(theirs):
        assert type(ours).__name__ == type(ours.get()).__name__
        assert scipy.sparse.isspmatrix(ours.get()) == scipy.sparse.isspmatrix(theirs)
        ours, theirs = ours.toarray(), theirs.toarray()
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "expression", ["A.todense()", "A.sum(1)", "A.mean(0)", "A + x", "x - A", "A > x", "A[[0], [1]]"]
)
def test_what_would_be_a_numpy_matrix_is_refused(expression):
    with pytest.raises(TypeError, match="toarray"):
        eval(expression, names(sparse, ca))


def test_bad_powers_and_shapes():
    for expression in "A**-1", "A**0.5", "A[1:]**2", "A * x[1:]", "A[3]", "A[:, -4]":
        with pytest.raises(Exception) as theirs:
            eval(expression, names(scipy.sparse, np))
        with pytest.raises(theirs.type):
            eval(expression, names(sparse, ca))


def test_transforms_and_pickles_keep_the_kind():
    A, x = names(sparse, ca)["A"], ca.asarray(X)
    product = ca.jit(lambda A, x: A * x)
    assert_same(product(pickle.loads(pickle.dumps(A)), x), A.get() * X)
    assert_same(product(sparse.csr_array(A), x).toarray(), A.get().toarray() * X)
    assert_same(ca.grad(lambda d: (sparse.diags(d) * x).sum())(x), X)
