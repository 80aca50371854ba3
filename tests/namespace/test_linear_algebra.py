"""What is built on matmul: the other products, `einsum` and `linalg`."""

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample
from hypothesis import given, settings
from hypothesis import strategies as st

import clarrays as ca

# Functions of a 2 × 3 × 4 array and a 4 × 3 one.
FUNCTIONS = [
    lambda xp, a, b: xp.dot(a, b),
    lambda xp, a, b: xp.dot(b, a) + xp.dot(b[0], a).sum() + a[0, 0].dot(b[:, 0]),
    lambda xp, a, b: xp.dot(2.5, b),
    lambda xp, a, b: xp.inner(a, b.T),
    lambda xp, a, b: xp.outer(a, b),
    lambda xp, a, b: xp.vecdot(a, b.T) + xp.vecdot(b, a[0, 0], axis=0),
    lambda xp, a, b: xp.tensordot(a, b.T),
    lambda xp, a, b: xp.tensordot(a, b, 0),
    lambda xp, a, b: xp.tensordot(a, b, ([2, 1], [0, 1])) + xp.tensordot(b, a, (1, -2)).sum(),
    lambda xp, a, b: a.trace(1, 1, 2) + xp.linalg.trace(a, offset=-1) + xp.trace(b),
    lambda xp, a, b: xp.linalg.cross(a, b.T, axis=-2),
    lambda xp, a, b: sum(xp.linalg.matrix_power(a[..., :3] / 2, n) for n in (0, 1, 2, 5)),
    lambda xp, a, b: xp.einsum("bij,jk,lk->bli", a, b, b),
    lambda xp, a, b: xp.einsum("...ii,i->...i", a[..., 1:], b[0]),
    lambda xp, a, b: xp.einsum(a, [..., 0, 1], b, [1, 0]),
    lambda xp, a, b: sum(xp.linalg.norm(a, ord, 1) for ord in (None, 0, 1, 3, -1.5, np.inf, -np.inf)),
    lambda xp, a, b: sum(xp.linalg.norm(a, ord, (2, 0), True) for ord in ("fro", 1, -1, np.inf, -np.inf)),
    lambda xp, a, b: xp.linalg.norm(a) + xp.linalg.vector_norm(a, axis=(0, 2), ord=3) + xp.linalg.matrix_norm(b),
]


@pytest.mark.sampled(11)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_values_and_gradients(function, rng):
    a, b = sample(rng, (2, 3, 4), "float64"), sample(rng, (4, 3), "float64")
    compare(function, a, b, ulps=16, scale=10)
    check_gradients(function, a, b, tolerance=1e-5)


@pytest.mark.slow
def test_other_dtypes(rng):
    z, n = sample(rng, (3, 5), "complex64"), sample(rng, (3, 3), "int8")
    compare(lambda xp, z: (xp.vecdot(z, z[0]), xp.inner(z, z), xp.linalg.norm(z, axis=0)), z, ulps=8, scale=10)
    compare(lambda xp, n: (xp.einsum("ij->j", n), xp.einsum("ij,jk", n, n), xp.linalg.norm(n), xp.trace(n)), n, ulps=2)
    compare(lambda xp, n: xp.einsum("ij,j", n, n[0], dtype="float32", out=xp.zeros(3, "float32")), n)


def test_the_norm_of_zero_has_gradient_zero():
    assert_same(ca.grad(ca.linalg.norm)(ca.zeros(3)), np.zeros(3))


@given(st.data())
@settings(max_examples=80)
def test_random_einsums(data):
    sizes = dict(zip("abcD", data.draw(st.lists(st.sampled_from([2, 3, 1, 0]), min_size=4, max_size=4)), strict=True))
    terms = data.draw(st.lists(st.text("abcD", max_size=3), min_size=1, max_size=4))
    rng, hosts, written = np.random.default_rng(0), [], []
    for term in terms:
        stack = data.draw(st.sampled_from([None, (), (2,), (3, 1)]))
        stretched = data.draw(st.sampled_from("abcD-----"))
        written.append(term if stack is None else f"...{term}")
        hosts.append(rng.integers(-2, 3, (*(stack or ()), *(1 if c == stretched else sizes[c] for c in term))) * 1.0)
    output = data.draw(st.permutations(sorted(set("".join(terms)))))[: data.draw(st.integers(0, 3))]
    subscripts = ",".join(written) + data.draw(st.sampled_from(["", f"->{''.join(output)}..."]))
    compare(lambda xp, *arrays: xp.einsum(subscripts, *arrays), *map(np.asarray, hosts))


def test_einsum_orders_its_contractions():
    tall, wide = ca.ones((3000, 2)), ca.ones((2, 3000))
    with ca.profile() as p:
        result = ca.einsum("ij,jk,kl->il", tall, wide, tall)
    assert p.peak_bytes < 4 * result.nbytes
    assert_same(result, np.full((3000, 2), 6000.0))
    assert_same(ca.einsum("i,i,i", *[tall[0]] * 3, optimize=["einsum_path", (0, 2), (0, 1)]), 2.0)


def test_einsum_returns_views_where_numpy_does():
    x = ca.zeros((3, 3))
    ca.einsum("ii->i", x)[...] = 1
    assert_same(x, np.eye(3))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        *(
            (lambda xp, x, s=s: xp.einsum(s, x), ValueError)
            for s in ["i", "ijk", "ii", "ij->k", "ij->ii", "i,j", "i1", "...->"]
        ),
        (lambda xp, x: xp.einsum("ij,jk", x, x), ValueError),
        (lambda xp, x: xp.einsum("ij,ij", x, x, dtype=int), TypeError),
        (lambda xp, x: xp.dot(x, x), ValueError),
        (lambda xp, x: xp.vecdot(x, x.T), ValueError),
        (lambda xp, x: xp.tensordot(x, x, 1), ValueError),
        (lambda xp, x: xp.linalg.cross(x.T, x.T), ValueError),
        (lambda xp, x: xp.linalg.matrix_power(x, 2), np.linalg.LinAlgError),
        (lambda xp, x: xp.linalg.matrix_power(x[:, :2], 0.5), TypeError),
        (lambda xp, x: xp.linalg.norm(x, 3), ValueError),
        (lambda xp, x: xp.linalg.norm(x[0], "fro"), ValueError),
        (lambda xp, x: xp.linalg.norm(x[None], 1), ValueError),
    ],
)
def test_errors_are_numpys(call, error):
    for xp in (np, ca):
        with pytest.raises(error):
            call(xp, xp.ones((2, 3)))
