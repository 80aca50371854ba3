import numpy as np
import pytest
from helpers import DTYPES, assert_same, check_gradients, compare, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as nps

import clarrays as ca
from clarrays._primitives.matmul.matrix_units import warp_tiling_sets
from clarrays._primitives.matmul.op import tiled_product
from clarrays._primitives.matmul.tilings import default_tilings


def whole(rng, shape, dtype="float32"):
    """Values whose products sum exactly in any order."""
    values = rng.integers(-2, 3, shape) + (1j * rng.integers(-2, 3, shape) if np.dtype(dtype).kind == "c" else 0)
    return values.astype(dtype)


# One for each form of kernel.
SHAPES = {
    "tiles": [(301, 203), (203, 517)],
    "aligned tiles": [(264, 72), (72, 136)],
    "narrow": [(1031, 150), (150, 13)],
    "matrix × vector": [(1031, 517), (517,)],
    "vector × matrix": [(517,), (517, 1031)],
    "long vectors": [(300_007,), (300_007,)],
    "long k": [(19, 70_001), (70_001, 37)],
    "small matrices": [(301, 24, 20), (301, 20, 28)],
    "tiny matrices": [(3001, 3, 4), (3001, 4, 2)],
    "one matrix for a stack": [(7, 33, 20), (20, 28)],
}


@pytest.mark.sampled(4)
@pytest.mark.parametrize("form", SHAPES)
def test_every_form(each_form, form, rng):
    a, b = (whole(rng, shape) for shape in SHAPES[form])

    def products(xp, a, b):
        into = xp.matmul(a, b, out=xp.full((*np.shape(a @ b), 2), np.nan, "float32")[..., 1])
        return a @ b, into, xp.flip(a) @ xp.asfortranarray(b)

    compare(products, a, b)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_every_default_tiling(each_form, dtype, rng):
    device, dtype = ca.default_device(), np.dtype(dtype)
    portable = default_tilings(device, dtype) if dtype.itemsize > 2 else {}
    host = whole(rng, (152, 152), dtype)
    x = ca.asarray(host)
    # Aligned and read along either axis, then misaligned.
    pairs = [lambda x: (x[:, :136], x[:136]), lambda x: (x[:136].T, x[:, :136].T), lambda x: (x[1:, 1:].T, x[1:, 3:])]
    # Rows of whole sectors, which matrix units tell apart.
    pairs.append(lambda x: (x[:, :144].copy(), x[8:, 8:].copy()))
    for_warps = warp_tiling_sets(device, dtype)[0 if device._capabilities.ptx_level == 90 else -1 :]  # that surely fit
    for place, tiling in enumerate([*portable.values(), *{x for each in for_warps for x in each.values()}]):
        assert tiling not in portable.values() or tiling.fits(device, dtype)
        for pair in pairs if device.kind == "gpu" else [pairs[place % 3]]:
            assert_same(tiled_product(tiling, dtype, *pair(x)), np.matmul(*pair(host)).astype(dtype))
    assert_same(x @ x.T, (host @ host.T).astype(dtype))


@given(nps.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=3, max_dims=2), st.data())
@settings(max_examples=80)
def test_random_shapes_and_their_gradients(shapes, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    a, b = (whole(rng, shape, "float64") for shape in shapes.input_shapes)
    compare(lambda xp, a, b: xp.flip(a) @ b, a, b)
    check_gradients(lambda xp, a, b: a @ b, a, b)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype, rng):
    make = whole if np.dtype(dtype).kind in "fc" else sample
    compare(lambda xp, a, b: (a @ b, a[0] @ b[:, 0]), make(rng, (67, 131), dtype), make(rng, (131, 41), dtype))


@pytest.mark.parametrize(("first", "second"), [("bool", "bool"), ("int8", "uint8"), ("complex64", "float64")])
def test_mixed_and_unusual_dtypes_in_tiles(each_form, first, second, rng):
    compare(
        lambda xp, a, b: a @ b, whole(rng, (67, 31), first) * (rng.random((67, 31)) < 0.1), whole(rng, (31, 41), second)
    )


def test_float32_keeps_its_precision_and_float16_sums_in_float32(each_form, rng):
    a, b = sample(rng, (200, 400)), sample(rng, (400, 200))
    exact = a.astype("float64") @ b
    assert np.linalg.norm(ca.matmul(a, b).get() - exact) < 1e-6 * np.linalg.norm(exact)
    ones = ca.ones((40, 70_000), "float16") / 4
    assert_same(ones @ ones.T, np.full((40, 40), 4375, "float16"))


def test_infinities_stay_in_their_rows_and_columns(each_form, rng):
    a, b = whole(rng, (301, 203)), whole(rng, (203, 517))
    a[-1, -1], b[0, -1] = np.inf, np.nan
    compare(lambda xp, a, b: a @ b, a, b)


OUTS = {
    "contiguous": lambda xp, m, n: xp.zeros((m, n)),
    "Fortran": lambda xp, m, n: xp.zeros((m, n), order="F"),
    "reversed": lambda xp, m, n: xp.zeros((m, n))[::-1],
    "sliced": lambda xp, m, n: xp.zeros((2 * m, n + 3))[::2, 1:-2],
    "float32": lambda xp, m, n: xp.zeros((m, n), "float32"),
    "broadcast": lambda xp, m, n: xp.zeros((2, m, n)),
}


@pytest.mark.parametrize("kind", OUTS)
def test_the_kernel_writes_straight_into_out(each_form, kind, rng):
    a, b = whole(rng, (131, 70), "float64"), whole(rng, (70, 67), "float64")
    x, y, out = ca.asarray(a), ca.asarray(b), OUTS[kind](ca, 131, 67)
    with ca.profile() as p:
        assert ca.matmul(x, y, out=out) is out
    assert ([kernel.name[:6] for kernel in p.kernels], p.peak_bytes, p.transfers) == (["matmul"], 0, [])
    assert_same(out, np.matmul(a, b, out=OUTS[kind](np, 131, 67)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_long_k_takes_no_temporary_for_out_either(each_form, dtype, rng):
    a = whole(rng, (19, 70_001))
    x, out = ca.asarray(a), ca.ones((19, 19), dtype)
    with ca.profile() as p:
        ca.matmul(x, x.T, out=out)
        with ca.deterministic(), ca.profile() as ordered:
            ca.matmul(x, x.T, out=out.T)
    assert (p.peak_bytes, len(ordered.kernels)) == (0, 1)
    assert_same(out, (a @ a.T).astype(dtype))


def test_only_an_overlapping_out_costs_a_copy(rng):
    def overlapping(xp, a, f):
        xp.matmul(a, a, out=a)
        xp.matmul(f, f[::-1], out=f)
        f @= a
        return a, f

    host = whole(rng, (67, 67), "float64")
    compare(overlapping, host, np.asfortranarray(host))
    x = ca.ones((4, 8))
    with ca.profile() as p:
        ca.matmul(x[:, ::2], x[:, ::2], out=x[:, 1::2])
    assert p.peak_bytes == 0
    assert_same(x, np.tile([1.0, 4], (4, 4)))


def test_casting_and_dtype(rng):
    def options(xp, a):
        return (
            xp.matmul(a, a.T, out=xp.zeros((5, 5), bool), casting="unsafe"),
            xp.matmul(a, a[0], out=xp.zeros(5, "int16"), casting="unsafe"),
            xp.matmul(a, a.T, dtype="float32"),
            xp.matmul(a * 1.5, a.T, dtype="int32", casting="unsafe"),
            xp.matmul(a[None], a.T, out=xp.zeros((5, 5))),
            xp.matmul(a[:, :0], a.T[:0], out=xp.ones((5, 5))),
        )

    compare(options, whole(rng, (5, 3), "float64"))


@pytest.mark.parametrize(
    ("a", "b", "out", "dtype", "error"),
    [
        ((2, 3), (3, 4), (2, 4), "int64", TypeError),
        ((2, 3), (3, 4), (4, 2), "float64", ValueError),
        ((2, 3), (3, 4), (4,), "float64", ValueError),
        ((2, 3), (3,), (2, 1), "float64", ValueError),
        ((5, 2, 3), (3, 4), (1, 2, 4), "float64", ValueError),
        ((5, 2, 3), (3, 4), (2, 4), "float64", ValueError),
        ((2, 3), (2, 4), (2, 4), "float64", ValueError),
        ((2, 1, 1), (3, 1, 1), (3, 1, 1), "float64", ValueError),
        ((), (3,), (3,), "float64", ValueError),
    ],
)
def test_a_refused_call_leaves_out_untouched(a, b, out, dtype, error):
    for xp in (np, ca):
        target = xp.zeros(out, dtype)
        with pytest.raises(error, match="matmul" if xp is ca else None):
            xp.matmul(xp.ones(a), xp.ones(b), out=target)
        assert not target.any()


def test_gradients(rng):
    def program(xp, a, b):
        xp.matmul(a[0], b, out=a[1])
        return a @ b @ a[0, 0]

    check_gradients(program, sample(rng, (2, 3, 3), "float64"), sample(rng, (3, 3), "float64"), order=3, tolerance=1e-5)
    check_gradients(lambda xp, z, x: z @ x @ z.T, sample(rng, (2, 3), "complex128"), sample(rng, (3, 3), "float64"))


def test_the_gradient_of_a_shared_matrix_builds_no_stack():
    x, weights = ca.ones((500, 1, 100)), ca.ones((100, 100))
    with ca.profile() as p:
        gradient = ca.grad(lambda w: (x @ w).sum())(weights)
    assert p.peak_bytes < 5 * x.nbytes
    assert_same(gradient, np.full((100, 100), 500.0))
