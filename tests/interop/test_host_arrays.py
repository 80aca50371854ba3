"""NumPy's arrays as outputs, `asnumpy`, `testing`, and pyopencl's arrays as inputs."""

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from helpers import assert_same

import clarrays as ca
from clarrays.testing import assert_allclose, assert_array_equal, assert_equal, assert_raises

pytestmark = pytest.mark.slow
X = np.float32([[1, 2], [3, 5]])


@pytest.mark.parametrize(
    "statement",
    [
        "h += x",
        "h[::-1, 0] *= x[0]",
        "h @= x",
        "h[0] @= x",
        "assert xp.add(x, x, out=h, where=x > 2) is h",
        "assert np.divmod(x, 2, out=(None, h))[1] is h",
        "np.sum(x, 0, out=h[0])",
        "xp.concatenate([x[1], x[0]], out=h.reshape(4))",
        "np.add.at(h, [0, 0], x)",
        "np.copyto(h, x)",
    ],
)
def test_a_numpy_array_is_updated_in_place(statement):
    ours, theirs = ({"np": np, "xp": xp, "x": xp.asarray(X), "h": X.T.copy()} for xp in (ca, np))
    host = ours["h"]
    exec(statement, ours)
    exec(statement, theirs)
    assert ours["h"] is host
    np.testing.assert_array_equal(host, theirs["h"], strict=True)


@pytest.mark.parametrize("transform", [ca.jit, ca.grad, ca.vmap, lambda f: lambda x: ca.jvp(f, (x,), (x,))])
def test_transforms_refuse_it(transform):
    host = X.copy()

    def f(x):
        total = host
        total += x
        return x.sum()

    with pytest.raises(TypeError, match="writes to a NumPy array"):
        transform(f)(ca.asarray(X))
    np.testing.assert_array_equal(host, X)


def test_bad_outputs():
    with pytest.raises(TypeError, match="ast"):
        np.add(ca.asarray(X), 1, out=X.astype(int))
    with pytest.raises(ValueError, match="read-only"):
        np.add(ca.asarray(X), 1, out=np.broadcast_to(X, X.shape))


def test_asnumpy():
    x, out = ca.asarray(X).T, np.empty_like(X)
    assert ca.asnumpy(X) is X and ca.asnumpy(x, out=out) is out
    assert ca.asnumpy(x).flags.c_contiguous and ca.asnumpy(x.T, order="F").flags.f_contiguous
    for found in out, ca.asnumpy(x), ca.asnumpy(list(x)):
        np.testing.assert_array_equal(found, X.T, strict=True)


def test_assertions():
    x = ca.asarray(X)
    assert_allclose(x, desired=X + 1e-3, atol=2e-3)
    assert_equal({"a": [x, x[0, 0]]}, {"a": [X, 1]})
    with assert_raises(AssertionError):
        assert_array_equal(x, x.T)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_allclose(x, X + 1e-3)
    ca.grad(lambda x: assert_array_equal(x, X) or x.sum())(x)


def test_pyopencl_arrays():
    ours = ca.interop.queue()
    shared, other = (cl.array.to_device(queue, X) for queue in (ours, cl.CommandQueue(cl.Context([ours.device]))))
    for theirs in shared, other:
        for convert in ca.asarray, ca.array, ca.CLArray:
            assert convert(theirs).device is ca.default_device()
            assert_same(convert(theirs.T[::-1, 1:]), X.T[::-1, 1:])
            assert_same(convert([theirs, theirs]), np.stack([X, X]))
        ca.array(theirs)[0] = 8
        ca.asarray(theirs)[1] = 9
    assert shared.get().tolist() == [[1, 2], [9, 9]] and other.get().tolist() == X.tolist()
    with pytest.raises(ValueError, match="copy"):
        ca.asarray(other, copy=False)
