"""`jvp` against central differences of NumPy's values, and the Jacobians against formulas."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from helpers import assert_same, sample

import clarrays as ca

MATRIX = scipy.sparse.random_array((11, 6), density=0.4, rng=0, format="csr")


def updated(xp, x):
    y = xp.ones_like(x)
    y[1:] *= x[:-1]
    xp.exp(y, out=y, where=x.real > 0)
    y[[0, 0, 3]] = x[:3]
    y[2] = 5
    xp.add.at(y, [1, 1], x[4:])
    xp.multiply.at(y, [4, 4, 0], x[:3])
    y[np.eye(6, 5, dtype=bool)] = x[0]
    y *= y
    return y


FUNCTIONS = {
    "analytic": lambda xp, x: xp.tanh(x) / (2 + x**2) + x[0] ** x,
    "not analytic": lambda xp, x: abs(x) + xp.sign(x) * xp.conj(x) + x.real * xp.angle(x),
    "reductions": lambda xp, x: x.prod(0) + x.mean() + x.var(1)[:5] + x.real.max(0),
    "scans": lambda xp, x: x.cumsum(0) + x.cumprod(1),
    "indexing": lambda xp, x: xp.repeat(x[[1, 1, 4]], [2, 0, 1], axis=0) + xp.sort(x.real)[:3],
    "products": lambda xp, x: x @ x.T @ x + ((MATRIX if xp is np else ca.sparse.csr_array(MATRIX)) @ x)[:6],
    "two results": lambda xp, x: sum(xp.modf(x.real * 3)) + xp.divmod(x.real, x.real[0])[1],
    "writes": updated,
}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_tangents_match_differences(name, dtype):
    f, (x, direction) = FUNCTIONS[name], sample(np.random.default_rng(0), (2, 6, 5), dtype)
    x = x if dtype == "complex128" or name != "analytic" else abs(x)
    value, tangent = ca.jvp(lambda x: f(ca, x), (x,), (direction,))
    expected = (f(np, x + 1e-6 * direction) - f(np, x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(value.get(), f(np, x.copy()), rtol=1e-10)
    np.testing.assert_allclose(tangent.get(), expected, rtol=1e-5, atol=1e-6)


def test_nested_derivatives_keep_their_perturbations_apart():
    def slope(f, x):
        return ca.jvp(f, (x,), (1.0,))[1]

    assert float(slope(lambda x: x * slope(lambda y: x + y, 1.0), 1.0)) == 1
    assert float(ca.grad(lambda x: x * slope(lambda y: x * y * y, x))(2.0)) == 24
    assert float(slope(lambda x: x * ca.stop_gradient(x) if x > 0 else x, 3.0)) == 3


def test_trees_aux_and_constants():
    x = ca.asarray([1.0, 2.0])
    result, tangent, aux = ca.jvp(
        lambda p: ({"y": p["a"] * p["b"], "n": p["a"].argmax()}, "aux"),
        [{"a": x, "b": 3.0}],
        [{"b": 1.0, "a": x}],
        True,
    )
    assert (result["y"].tolist(), tangent["y"].tolist(), int(tangent["n"]), aux) == ([3, 6], [4, 8], 0, "aux")


def test_refusals():
    x = ca.ones(2)
    for f, primals, tangents, error, message in [
        (ca.sin, x, x, TypeError, "must be tuples"),
        (ca.sin, (x,), (x[:1],), ValueError, r"tangents\[0\] has shape"),
        (ca.sin, (x,), (x * 1j,), TypeError, "is complex"),
        (ca.sin, (ca.arange(2),), (x,), TypeError, "cannot differentiate"),
        (ca.spacing, (x,), (x,), TypeError, "has no gradient"),
        (lambda x: ca.asarray(x.get()), (x,), (x,), TypeError, "through the host"),
    ]:
        with pytest.raises(error, match=message):
            ca.jvp(f, primals, tangents)


@pytest.mark.parametrize("jacobian", [ca.jacrev, ca.jacfwd])
def test_jacobians_of_trees(jacobian):
    w, x = sample(np.random.default_rng(0), (3, 4)), np.float32([1, 2, -1, 0.5])
    found, aux = jacobian(lambda w, x: ({"y": w @ x, "s": x.sum()}, x[0]), (0, 1), has_aux=True)(w, x)
    assert_same(found["y"][0], np.einsum("ij,k->ijk", np.eye(3, dtype="float32"), x))
    assert_same(found["y"][1], w)
    assert_same(found["s"][0], np.zeros_like(w))
    assert_same(found["s"][1], np.ones_like(x))
    assert float(aux) == 1


@pytest.mark.parametrize("jacobian", [ca.jacrev, ca.jacfwd])
def test_all_rows_of_a_jacobian_share_their_random_numbers(jacobian):
    ours, theirs = ca.random.default_rng(0), ca.random.default_rng(0)
    assert_same(jacobian(lambda x: x.sum() * ours.random(3))(ca.ones(2)), np.outer(theirs.random(3).get(), [1, 1]))


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "hessian", [ca.hessian(rosenbrock), ca.jit(ca.hessian(rosenbrock)), ca.jacrev(ca.jacfwd(ca.jit(rosenbrock)))]
)
def test_a_hessian_takes_as_many_launches_at_any_size(hessian):
    counts = []
    for size in (7, 41):
        x = sample(np.random.default_rng(0), size)
        with ca.profile() as profile:
            found = hessian(ca.asarray(x))
        assert_same(found, scipy.optimize.rosen_hess(x), ulps=16, scale=1000)
        counts.append(sum("partial" not in kernel.name for kernel in profile.kernels))  # a long sum has a second pass
    assert counts[1] <= counts[0]


def test_a_histogram_finds_its_range_while_it_is_differentiated():
    x = ca.asarray([0.0, 1.0, 4.0])
    sums, edges = ca.jvp(lambda x: ca.histogram(x, 2, weights=x), (x,), (x * 2,))[1]
    assert (sums.tolist(), edges.tolist()) == ([2, 8], [0, 4, 8])


def test_a_rule_that_leaves_the_device_is_named():
    f = ca.custom_vjp(lambda x: x * 2)
    f.defvjp(lambda x: (x * 2, None), lambda _, g: (g.get() * 2,))
    with pytest.raises(TypeError, match="forward mode differentiates the backward rule"):
        ca.jvp(f, (1.0,), (1.0,))
