"""`kernel` and `vectorize`."""

import pickle

import numpy as np
import pytest
from helpers import sample

import clarrays as ca

axpy = ca.kernel("""
kernel void axpy(global const float *x, global float *y, float a)
{
    y[get_global_id(0)] += a * x[get_global_id(0)];
}""")
SEVERAL = """
typedef float real;
kernel void group_sums(global const real *x, local real *shares, global real *sums, int count)
{
    shares[get_local_id(0)] = get_global_id(0) < count ? x[get_global_id(0)] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        for (int i = 0; i < get_local_size(0); i++) sums[get_group_id(0)] += shares[i];
}
kernel void grid(global float2 *z, global uchar *flags, constant unsigned int *table, float2 shift, int3 steps)
{
    const int i = get_global_id(0), j = get_global_id(1), at = i * get_global_size(1) + j;
    z[at] = shift + (float2)(i * steps.x + j * steps.y + steps.z, table[0]);
    flags[at] = i > j;
}
kernel void both(global float *x, global float *y) { x[0] += 1; y[0] *= 2; }
"""


def updated(y, x, a):
    y = y.copy()
    axpy(y.size, x, y, a)
    return y


@pytest.mark.parametrize("key", [np.s_[:], np.s_[3:], np.s_[::-2, 1::3], np.s_[:, 5], np.s_[:0]])
@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit])
def test_any_view_may_be_passed(key, wrap, rng):
    x, y = sample(rng, (37, 41)), sample(rng, (41, 37)).T
    ours = ca.asarray(x), ca.asarray(y)
    call = wrap(lambda x, y, a: axpy(x.size, x, y, a))
    for a in (2.0, 0.5, 4.0):
        call(ours[0][key], ours[1][key], a)
        y[key] += a * x[key]
    np.testing.assert_array_equal(ours[1].get(), y)


def test_an_input_that_overlaps_an_output_is_read_before_the_write():
    x = ca.ones(1001, ca.float32)
    element = x[1]
    axpy(1000, x[:-1], x[1:], np.array(1.0))
    assert x.tolist() == [1] + [2] * 1000 and element == 1


def test_local_memory_and_typedefs(rng):
    x, sums = rng.integers(0, 9, 1000).astype(np.float32), ca.zeros(16, ca.float32)
    ca.kernel(SEVERAL, "group_sums")(1024, x, 64, sums, x.size, group=64)
    np.testing.assert_array_equal(sums.get(), np.pad(x, (0, 24)).reshape(16, 64).sum(1))
    with pytest.raises(TypeError, match="points to real, so it takes an array of float32, not int32"):
        ca.kernel(SEVERAL, "group_sums")(1024, x.astype(np.int32), 64, sums, x.size, group=64)


def test_two_axes_and_vectors():
    z, flags, (i, j) = ca.empty((5, 7), ca.complex64), ca.empty((5, 7), bool), np.indices((5, 7))
    with ca.profile() as profile:
        ca.kernel(SEVERAL, name="grid")(z.shape, z, flags, ca.asarray([9], ca.uint32), 1 + 2j, (10, 1, 100))
    assert z.tolist() == (10 * i + j + 101 + 11j).tolist() and flags.tolist() == (i > j).tolist()
    assert [run.name for run in profile.kernels] == ["grid"]


def test_one_view_may_be_written_through_two_pointers():
    x, both = ca.ones(4, ca.float32), ca.kernel(SEVERAL, "both")
    both(1, x[1:], x[1:])
    with pytest.raises(ValueError, match="overlap"):
        both(1, x[1:], x[2:])
    assert x.tolist() == [1, 4, 1, 1]


X = np.ones(8, np.float32)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda y: axpy(8, y, y), TypeError, r"3 arguments \(x, y, a\), not 2"),
        (lambda y: axpy(8, y.astype(int), y, 1), TypeError, "`x` points to float"),
        (lambda y: axpy(8, y, X, 1), TypeError, "`y` is a pointer, so it takes a CLArray"),
        (lambda y: axpy(1, X, y[1], 1), TypeError, "cannot take a scalar"),
        (lambda y: axpy(8, 1.0, y, 1), TypeError, "`x` is a pointer"),
        (lambda y: axpy(8, X, y, y), TypeError, "`a` is a float, so it takes a number"),
        (lambda y: axpy(8, X, y, 1j), TypeError, "cannot take a complex"),
        (lambda y: axpy(8, X, ca.broadcast_to(y[:1], 8), 1), ValueError, "read-only"),
        (lambda y: axpy(8, X, y, 1, group=3), ValueError, "must divide"),
        (lambda y: axpy(2**20, X, y, 1, group=2**20), ValueError, "allows"),
        (lambda y: axpy(-1, X, y, 1), ValueError, "the size"),
        (lambda y: axpy(8.0, X, y, 1), TypeError, "integer"),
        (lambda y: ca.kernel(SEVERAL, "group_sums")(8, X, 8, y, 1.5), TypeError, "`count` is a int"),
        (lambda y: ca.kernel(SEVERAL, "group_sums")(8, X, 8, y, np.int64(2**40)), OverflowError, "int32"),
        (lambda y: ca.kernel(SEVERAL, "group_sums")(8, X, 2**40, y, 8), ValueError, "local memory"),
        (lambda y: ca.kernel(SEVERAL)(8, y), ValueError, "one kernel; it has .*grid"),
        (lambda y: ca.kernel(SEVERAL, "other")(8, y), ValueError, "no kernel is named 'other'"),
        (
            lambda y: ca.kernel("kernel void f(global float *y)\n{\n y[0] = oops;\n}")(1, y),
            ValueError,
            "line 3.*\n.*oops",
        ),
        (lambda y: ca.kernel("typedef struct { int a; } S; kernel void f(global S *y) {}")(1, y), TypeError, "type S"),
    ],
)
def test_a_bad_call_changes_nothing(call, error, message):
    y = ca.ones(8, ca.float32)
    with pytest.raises(error, match=message):
        call(y)
    assert y.tolist() == [1] * 8


def test_under_loops_and_vmap(rng):
    x, y, a = (rng.integers(0, 9, shape).astype(np.float32) for shape in [(5, 33), 33, 5])

    def scanned(y, x, a):
        return ca.scan(lambda c, row: (updated(c, *row), c), y, (x, a))[0]

    def counted(y, x, a):
        return ca.fori_loop(0, 5, lambda i, c: updated(c, x[i], a[i]), y)

    def mapped(y, x, a):
        return ca.vmap(updated, (None, 0, 0))(y, x, a).sum(0) - 4 * y

    for function in (scanned, counted, mapped):
        for each in (function, jitted := ca.jit(function), jitted, jitted):
            np.testing.assert_array_equal(each(*map(ca.asarray, (y, x, a))).get(), y + a @ x)
    chosen = ca.jit(lambda y, flag: ca.cond(flag, lambda: updated(y, y, 2), lambda: y))
    assert [chosen(ca.asarray(y), ca.asarray(flag)).tolist() for flag in (1, 0)] == [(3 * y).tolist(), y.tolist()]


@pytest.mark.filterwarnings("ignore:jit:RuntimeWarning")
def test_in_long_and_stateful_functions():
    calls = []

    def steps(y, x):
        for step in range(300):
            axpy(3, x, y, step % 3)
            y = y + 1
        return ca.while_loop(lambda c: c[0] < 1000, lambda c: ca.checkpoint(updated)(c, x, 100.0), y)

    x = ca.asarray([1, 2, 4], ca.float32)
    for function in (ca.jit(steps), ca.jit(lambda y, x: calls.append(1) or steps(y, x))):
        for _ in range(3):
            assert function(ca.zeros_like(x), x).tolist() == [1000, 1700, 3100]


def test_a_gradient_comes_from_custom_vjp():
    x = ca.asarray([1, 2, 4], ca.float32)

    def plain(x):
        return updated(ca.zeros_like(x), x, 3)

    for derivative in (ca.grad(lambda x: plain(x).sum()), ca.jacfwd(plain)):
        with pytest.raises(TypeError, match=r"axpy: .* custom_vjp"):
            derivative(x)
    tripled = ca.custom_vjp(plain)
    tripled.defvjp(lambda x: (tripled(x), None), lambda _, g: (tripled(g),))
    gradient = ca.grad(lambda x: (tripled(x) * x).sum())
    assert gradient(x).tolist() == ca.jit(gradient)(x).tolist() == [6, 12, 24]
    assert ca.jacrev(tripled)(x).tolist() == (3 * np.eye(3)).tolist()
    assert ca.grad(lambda x: (plain(ca.stop_gradient(x)) * x).sum())(x).tolist() == [3, 6, 12]


def test_jit_notices_another_kernel():
    box, x = [axpy], ca.ones(3, ca.float32)
    call = ca.jit(lambda y: box[0](3, x, y, 2.0))
    y = ca.zeros(3, ca.float32)
    call(y), call(y)
    box[0] = pickle.loads(pickle.dumps(ca.kernel(axpy.source.replace("+=", "*="))))
    call(y)
    assert y.tolist() == [8] * 3


# vectorize


def ramp(xp):
    return lambda x, y, scale=1: xp.where(x > y, x - y, xp.exp(y) * scale)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("shapes", [[(37, 1), (41,)], [(), ()], [(1, 3), (1, 1)], [(2, 0), (1,)], [(2, 1, 3), (5, 1)]])
def test_vectorize_broadcasts_in_one_kernel(shapes, rng):
    x, y = (sample(rng, shape) for shape in shapes)
    function, arrays = ca.vectorize(ramp(ca)), (ca.asarray(x), ca.asarray(y))
    with ca.profile() as profile:
        result = function(*arrays, scale=2.0)
    np.testing.assert_allclose(result.get(), ramp(np)(x, y, 2), rtol=1e-6, strict=True)
    assert len(profile.kernels) <= 1


def test_vectorize_passes_options_whole():
    scaled = ca.vectorize(lambda x, how, limit: x * 2.0 if how == "double" and limit is None else x)
    assert scaled(ca.ones(3, ca.float32), "double", None).tolist() == [2, 2, 2]


def test_vectorize_with_a_signature(rng):
    a, v = rng.integers(0, 9, (7, 1, 2, 3)).astype(np.float32), rng.integers(0, 9, (5, 3)).astype(np.float32)
    options = {"signature": "(m,n), (n) -> (m), ()", "otypes": "fi", "excluded": {2}}

    def function(a, v, which):
        return (a @ v, v[which["index"]])

    ours, theirs = (xp.vectorize(**options)(function)(a, v.tolist(), {"index": 1}) for xp in (ca, np))
    for result, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(result.get(), expected, strict=True)


def test_vectorize_sees_changes_and_has_gradients():
    settings, x = {"scale": 2.0}, ca.asarray([1, 2, 4], ca.float32)

    @ca.vectorize
    def scaled(x):
        x *= x
        return x * settings["scale"]

    outer = ca.jit(lambda x: scaled(x))
    for scale in (2.0, 2.0, 2.0, 3.0):
        settings["scale"] = scale
        assert scaled(x).tolist() == outer(x).tolist() == [scale, 4 * scale, 16 * scale]
    assert ca.grad(lambda x: scaled(x).sum())(x).tolist() == [6, 12, 24] and x.tolist() == [1, 2, 4]


@pytest.mark.parametrize("make", [list, np.array])
def test_jit_watches_what_is_passed_to_a_vectorized_function(make):
    multiply, x = ca.vectorize(lambda a, b: a * b), ca.ones(3, ca.float32)
    weights = make([1.0, 1.0, 1.0])
    jitted = ca.jit(lambda x: multiply(x, weights) + float(weights[0]))
    for last in (1.0, 1.0, 2.0, 3.0):
        weights[2] = last
        assert jitted(x).tolist() == [2, 2, last + 1]


@pytest.mark.parametrize(
    ("function", "signature", "error", "message"),
    [
        (lambda x, y: x if x > y else y, None, TypeError, "x if x > y(.|\n)*clarrays.where or clarrays.cond"),
        (lambda x, y: ca.stack([x, y]), None, ValueError, "needs a signature"),
        (lambda x, y: x, "(n),(n)", ValueError, "not a valid"),
        (lambda x, y: x, "(n)->(n)", TypeError, "1 inputs"),
        (lambda x, y: x, "(m,n),()->()", ValueError, "enough dimensions"),
        (lambda x, y: x[1:], "(n),(n)->(n)", ValueError, "inconsistent size"),
    ],
)
def test_vectorize_refuses(function, signature, error, message):
    x = ca.ones(3, ca.float32)
    with pytest.raises(error, match=message):
        ca.vectorize(function, signature=signature)(x, x)
