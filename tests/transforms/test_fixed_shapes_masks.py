"""Masks that depend on data, under `jit`."""

import operator
from functools import partial

import numpy as np
import pytest
import scipy.special
from helpers import assert_same, check_gradients, sample

import clarrays as ca


def data(*shapes, dtype="float32"):
    rng = np.random.default_rng(3)
    return [sample(rng, shape, dtype) for shape in shapes]


def compare_jitted(function, *hosts, ulps=16):
    """The results and the arguments afterwards are NumPy's."""
    theirs, ours = [host.copy("K") for host in hosts], list(map(ca.asarray, hosts))
    with np.errstate(all="ignore"):
        expected = function(np, *theirs)
    actual = ca.jit(partial(function, ca))(*ours)
    for found, wanted in zip([*(actual or ()), *ours], [*(expected or ()), *theirs], strict=True):
        assert_same(found, wanted, ulps, scale=1)


def jitted(function):
    """For `check_gradients`."""
    return lambda xp, *arrays: function(np, *arrays) if xp is np else ca.jit(partial(function, ca))(*arrays)


def test_every_operator_in_place():
    def function(xp, x, n):
        for name in ("iadd", "isub", "imul", "itruediv", "ipow", "ifloordiv", "imod"):
            mask = x > 0.5
            x[mask] = getattr(operator, name)(x[mask], 1.25)
        for name in ("ixor", "ilshift", "ior", "irshift", "iand"):
            n[n % 3 == 0] = getattr(operator, name)(n[n % 3 == 0], 5)

    compare_jitted(function, *data((7, 11)), *data(37, dtype="int32"))


def test_an_update_is_one_launch_and_needs_no_check():
    @ca.jit
    def function(x):
        x[x < 0] = -x[x < 0]
        x[x > 1] *= 2

    x = ca.asarray(data((7, 11))[0])
    function(x)
    with ca.profile() as p:
        function(x)
    assert len(p.kernels) == 1


def test_elementwise_functions():
    def function(xp, x, y, z):
        special, m = (scipy.special if xp is np else ca.special), x > 0
        y[m] = xp.where(y[m] > 0, np.sqrt(x[m]), special.expit(y[m])) + scipy.special.erf(x[m]) * np.float32(2)
        y[m] += np.clip(x[m], 0.5, 1) - abs(z[m]).astype("int32") + z[m].real * xp.imag(z[m]) + x[m].round(1)
        y[m] -= divmod(x[m], 0.75)[0] + xp.nan_to_num(xp.log(y[m] * 0 - 1)) + xp.isclose(x[m], 1, atol=0.5) + y[0, 0]
        chosen = z[m]
        xp.multiply(chosen, 2, out=chosen, where=x[m] > 1)
        chosen.imag = 2 ** x[m]
        z[m] = chosen.conj()

    compare_jitted(function, *data((7, 11), (7, 11)), *data((7, 11), dtype="complex64"))


def test_mandelbrot():
    def function(xp, c):
        z, m, counts = xp.zeros_like(c), xp.ones(c.shape, bool), xp.zeros(c.shape, "int32")
        for _ in range(4):
            z[m] = z[m] ** 2 + c[m]
            m[m] = abs(z[m]) < 2
            counts[m] += 1
        return z, m, counts

    compare_jitted(function, *data((7, 11), dtype="complex64"), ulps=256)


@pytest.mark.slow
def test_masks_over_some_axes():
    def function(xp, x, w):
        rows, columns = w > 0, x[0, 0] > 0
        x[rows] *= w[rows][:, None] + xp.arange(5, dtype="float32")
        x[:, :, columns] -= x[:, :, columns].mean(axis=-1, keepdims=True)
        x[0, :, columns] += xp.arange(7, dtype="float32")  # the selected axis goes first
        w[rows] = x[rows].sum(axis=1) + x[rows][..., 2]
        x[w[:, 0] > 0] = xp.arange(5)
        x.T[::2][x.T[::2] > 1] /= 3
        return x[rows].sum(axis=0), x[rows].max(axis=1).min()

    compare_jitted(function, *data((3, 7, 5), (3, 7)), ulps=64)


def test_a_selection_is_a_copy():
    def function(xp, x, y):
        m = x > 0
        kept, before = m.copy(), x[m]
        alias = before
        x[m] = 5
        m[...] = False
        before += 1
        y[kept] = alias
        return (before.sum(),)

    compare_jitted(function, *data(37, 37))


@pytest.mark.slow
def test_reductions():
    def function(xp, x, n):
        x[x < -1] = np.nan
        m, k = x > 0, n > 0
        chosen = x[m]
        x[m] = (chosen - chosen.mean()) / chosen.std(ddof=1)
        others = xp.sum(chosen), np.mean(chosen), chosen.prod(), chosen.var(), chosen.max(), xp.ptp(chosen)
        return *others, (chosen > 1).any(), (chosen > 0).all(), n[k].sum(), n[k].min(), xp.count_nonzero(chosen > 1)

    compare_jitted(function, *data(37), *data(37, dtype="int8"))


def test_an_empty_selection():
    x = ca.ones(37, "float32")
    total, mean, largest = ca.jit(lambda x: (x[x < 0].sum(), x[x < 0].mean(), x[x < 0].max(initial=-3)))(x)
    assert (float(total), np.isnan(float(mean)), float(largest)) == (0, True, -3)
    with pytest.raises(ValueError, match="selects nothing"):
        ca.jit(lambda x: x[x < 0].max())(x)
    assert float(ca.jit(lambda x: x[x < 0].sum())(x[:0])) == 0


def test_unselected_elements_raise_nothing():
    def function(xp, n):
        n[n >= 0] = 2 ** n[n >= 0]

    compare_jitted(function, np.arange(-5, 6))
    with pytest.raises(ValueError, match="negative"):
        ca.jit(lambda n: (2 ** n[n > -2]).sum())(ca.arange(-5, 6))


@pytest.mark.slow
def test_gradients_ignore_unselected_elements():
    def function(xp, x, scale):
        z, m = xp.log(x * x + 0.5), x > 0
        z[m] = xp.sqrt(x[m]) * scale
        z[m] *= z[m] - z[m].mean()
        return z + xp.log(x[m]).std() + x[m].max()

    x, scale = data(13, (), dtype="float64")
    check_gradients(jitted(function), x, scale)


def test_no_nan_reaches_a_gradient():
    def roots(z):
        z[z > 0] = ca.sqrt(z[z > 0])
        return z.sum()

    assert_same(ca.jit(ca.grad(roots))(np.array([4, -1, 0, 16], "float32")), np.float32([0.25, 1, 1, 0.125]), 4)


def test_stopping_a_gradient_and_custom_rules():
    x = np.array([4.0, -1, 0, 9], "float32")
    assert ca.jit(ca.grad(lambda x: (x[x > 0] * ca.stop_gradient(x[x > 0])).sum()))(x).tolist() == [4, 0, 0, 9]
    rounded = ca.custom_vjp(ca.rint)
    rounded.defvjp(lambda x: (ca.rint(x), None), lambda _, g: (g,))
    with pytest.raises(TypeError, match="custom_vjp"):
        ca.jit(ca.grad(lambda x: rounded(x[x > 0]).sum()))(x)


@pytest.mark.sampled(17)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0],
        lambda x: {"nested": [x[x > 0] * 2]},
        lambda x: len(x[x > 0]),
        lambda x: x[x > 0].shape,
        lambda x: np.size(x[x > 0]),
        lambda x: x[x > 0][0],
        lambda x: x[x > 0][::-1].sum(),
        lambda x: x[x > 0].cumsum(),
        lambda x: ca.sort(x[x > 0]),
        lambda x: np.median(x[x > 0]),
        lambda x: ca.concatenate([x[x > 0], x]),
        lambda x: x[x > 0] @ x[x > 0],
        lambda x: (x[x > 0] + x).sum(),
        lambda x: (x[x > 0][:, None] * x[x > 0]).sum(),
        lambda x: x[x[x > 0].astype(int)],
        lambda x: operator.iadd(x, x[x > 0]),
        lambda x: operator.setitem(x, x > 0, x),
        lambda x: operator.setitem(x, slice(None), x[x > 0]),
        lambda x: operator.setitem(x, x > 0, x[x < 0]),
        lambda x: (x[x > 0] + x[x < 0]).sum(),
        lambda x: (x[x > 0] + x[1:][x[1:] > 0]).sum(),
        lambda x: x[None][[0], x > 0],
    ],
)
def test_what_needs_the_length_is_refused(function):
    x = ca.asarray([1.0, -1, 2, -2, 0])
    with pytest.raises(TypeError, match=rf"(?s)line {function.__code__.co_firstlineno} of .*lambda x.*clarrays.where"):
        ca.jit(function)(x)
    assert x.tolist() == [1, -1, 2, -2, 0]


def test_a_mask_that_has_changed_is_another_mask():
    @ca.jit
    def function(x, m):
        chosen = x[m]
        m[0] = False
        return (x[m] + chosen).sum()

    with pytest.raises(TypeError, match="different ones"):
        function(ca.ones(5), ca.ones(5, bool))
