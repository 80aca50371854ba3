"""`poly1d` against NumPy's."""

import pickle

import numpy as np
import pytest
from helpers import assert_same, check_gradients

import clarrays as ca

pytestmark = pytest.mark.slow
P, Q, X = np.array([0, 2, -1, 0.5, 3]), np.array([1.0, -4.0]), np.array([0.5, 2.0, -1.0, 3.0])
EXPRESSIONS = """
    p; p(x); p(2.0); p(q); p + q; 1 + p; p - q; [1, 2] - p; p - p; p * q; 2 * p; p * x; x * p; p / 2; p / q; -p;
    p.deriv(); p.deriv(5); p.integ(2, [1, 2]); p.coeffs; p[1]; p[9]; list(p); xp.asarray(p); xp.poly1d(x, True);
    xp.poly1d([]); xp.polyval(p, x); xp.polyval(x, q); xp.polyadd(p, x); xp.polysub(x, p); xp.polymul(p, q);
    xp.polydiv(p, q); xp.polyder(p, 2); xp.polyint(p); p.order; len(p); p == p + 0; p != q; p == 3; str(p); repr(p);
    str(xp.poly1d(q, variable="z")); q**3; q**0; q.roots;
    np.polyder(p); np.polyadd(x, p); np.polydiv(p, q); np.polyval(p, x); np.concatenate([x, p]);
    repr(np.poly1d(q))
"""


def assert_alike(ours, theirs):
    if isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(theirs, np.poly1d):
        assert isinstance(ours, ca.poly1d)
        assert_same(ours.coeffs, theirs.coeffs.astype(ours.coeffs.dtype), ulps=16)
    elif isinstance(theirs, np.ndarray | np.floating):
        assert_same(ours, theirs, ulps=16)
    else:
        assert ours == theirs


@pytest.mark.parametrize("expression", [x.strip() for x in EXPRESSIONS.split(";")])
def test_as_in_numpy(expression):
    def value(xp):
        p, q = xp.poly1d(xp.asarray(P)), xp.poly1d(Q)
        return eval(expression, {"np": np, "xp": xp, "p": p, "q": q, "x": xp.asarray(X)})

    assert_alike(value(ca), value(np))


def test_transforms():
    check_gradients(lambda xp, c, x: (xp.poly1d(c) * xp.poly1d([0, 1, 2])).deriv()(x), P[1:], X)
    p = ca.poly1d(P)
    assert_alike(ca.grad(lambda p: p(2.0))(p), np.poly1d([8.0, 4, 2, 1]))
    assert_alike(ca.jit(lambda p: p.deriv())(p), np.poly1d(P).deriv())
    assert_same(ca.vmap(lambda c: ca.poly1d(c)(2.0))(np.stack([X, P[1:]])), [np.polyval(X, 2), np.polyval(P, 2)])
    assert ca.jit(lambda x: x * ca.poly1d([0, 0, 1, 2]).order)(X).tolist() == X.tolist()
    with pytest.raises(ValueError, match="leading coefficient"):
        ca.jit(lambda c: p / ca.poly1d(c))(P)[0].coeffs.get()


def test_jit_sees_changes_to_a_captured_polynomial():
    ours, theirs = ca.poly1d(Q), np.poly1d(Q.copy())
    evaluate = ca.jit(lambda x: ours(x))
    for power in 0, 0, 0, 3:
        ours[power] = theirs[power] = theirs[0] + 1
        assert_same(evaluate(X), theirs(X))
    assert pickle.loads(pickle.dumps(ours)) == ours


def test_refusals():
    p = ca.poly1d(Q)
    for call in lambda: p**-1, lambda: p**0.5, lambda: ca.poly1d([[1, 2]]), lambda: p.__setitem__(-1, 2):
        with pytest.raises(ValueError, match="poly1d"):
            call()
