"""The kernel that all matrix units share: on the device's own, and on pip's PoCL with a stand-in for each vendor's."""

import numpy as np
import pytest
from conftest import disguised, is_on_pips_pocl
from helpers import assert_same
from matrix_instructions import INSTRUCTIONS, with_stand_in
from modules.test_conv import reference_conv, reference_gradients

import clarrays as ca
from clarrays import nn
from clarrays._primitives.matmul.matrix_units import matrix_units, unit_tilings
from clarrays._primitives.matmul.op import tiled_product
from clarrays._runtime import programs
from clarrays._runtime.templates import render

pytestmark = pytest.mark.slow

HALF, BRAIN = np.dtype("float16"), np.dtype(ca.bfloat16)


@pytest.fixture
def units(family, monkeypatch):
    """Makes the default device one with matrix units. Where it has its own, they serve for every `family`."""
    device = ca.default_device()
    if is_on_pips_pocl():

        def rendering(template, **parameters):
            source = render(template, **parameters)
            return with_stand_in(source, family) if "units" in template else source

        monkeypatch.setattr(programs, "render", rendering)
        device = disguised(is_serial=False, compute_units=4, family=family)
    elif not matrix_units(device, HALF):
        pytest.skip("needs matrix units, or pip's PoCL")
    with ca.use_device(device):
        yield matrix_units(device, HALF)


def whole(rng, shape, dtype):
    """Values whose products sum exactly in any order."""
    return rng.integers(-2, 3, shape).astype(dtype)


def on_units(function, *arguments, launches=1):
    with ca.profile() as profile:
        result = function(*arguments)
    assert sum(run.name in ("matmul_units", "matmul_mma") for run in profile.kernels) == launches
    return result


def exact_product(a, b):
    with np.errstate(invalid="ignore"):
        return (a.astype(float) @ b.astype(float)).astype(a.dtype)


VIEWS = {
    "aligned": lambda x: (x[:, :72], x[:72, :136]),
    "transposed": lambda x: (x[:72].T, x[:136, :72].T),
    "unaligned": lambda x: (x[1:, 2:], x[2:, 3:]),
    "unaligned and transposed": lambda x: (x[2:, 1:].T, x[3:, :1:-1].T),
}
# Each family meets both dtypes, and each size of tile.
PRODUCTS = [
    (family, (HALF, BRAIN)[(first + second) % 2], role, list(VIEWS)[(first + second) % 4])
    for first, family in enumerate(INSTRUCTIONS)
    for second, role in enumerate(["large", "medium", "narrow"])
]


@pytest.mark.parametrize(("family", "dtype", "role", "views"), PRODUCTS, ids=str)
def test_every_tiling_with_ragged_edges_and_infinities(units, dtype, role, views, rng):
    host = whole(rng, (152, 152), dtype)
    host[5, 70], host[71, 9], host[-1, -1] = np.inf, np.nan, -np.inf
    a, b = VIEWS[views](ca.asarray(host))
    assert_same(tiled_product(unit_tilings(units)[role], dtype, a, b), exact_product(*VIEWS[views](host)))


@pytest.mark.parametrize("family", ["rdna3"])
def test_a_long_k_is_cut_and_summed_in_float32(units, wide_indices, rng):
    a, b = abs(whole(rng, (40, 5003), HALF)), abs(whole(rng, (5003, 37), HALF))
    with ca.profile() as profile:
        assert_same(on_units(ca.matmul, a, b), exact_product(a, b))
    assert profile.kernels[-1].name == "matmul_dots"


@pytest.mark.parametrize("family", ["cdna"])
def test_stacks_of_the_smallest_numbers_into_a_strided_out(units, rng):
    a, b = whole(rng, (3, 1, 50, 24), HALF) * HALF.type(2**-24), whole(rng, (2, 24, 40), HALF) * HALF.type(1024)
    out = ca.zeros((3, 2, 50, 40, 2), "float32")
    on_units(lambda: ca.matmul(a, b, out=out[..., ::-1, :, 1]))
    expected = exact_product(a, b)[..., ::-1, :].astype("float32")
    assert_same(out, np.stack([0 * expected, expected], -1))


@pytest.mark.parametrize("family", ["arc-a"])
def test_a_fused_layer(units, rng):
    def layer(xp, x, w, bias):
        y = x @ w + bias
        return y, xp.maximum(y, 0).astype("float32")

    hosts = whole(rng, (131, 40), HALF), whole(rng, (40, 72), HALF), whole(rng, 72, HALF)
    jitted, arrays = ca.jit(lambda *arrays: layer(ca, *arrays)), [ca.asarray(host) for host in hosts]
    with ca.profile() as profile:
        results = on_units(jitted, *arrays)
    assert len(profile.kernels) == 1
    for ours, theirs in zip(results, layer(np, *hosts), strict=True):
        assert_same(ours, theirs)


LAYERS = {
    "aligned, with a long sum for the weights": ((3, 29, 27, 24), (3, 3, 24, 40), {"padding": 1}),
    "strided, with odd channels in groups": ((2, 13, 11, 38), (4, 2, 19, 42), {"stride": 2, "padding": 1, "groups": 2}),
}


@pytest.mark.parametrize(
    ("family", "dtype", "layer"), list(zip(["rdna4", "arc-b"], [BRAIN, HALF], LAYERS, strict=True))
)
def test_a_convolution_and_both_gradients(units, dtype, layer, rng):
    x, w, options = LAYERS[layer]
    x, w = whole(rng, x, float), whole(rng, w, float)
    expected = reference_conv(x, w, **options)
    g = whole(rng, expected.shape, float)

    def all_three(x, w, g):
        result, pullback = ca.vjp(lambda x, w: nn.conv(x, w, **options), x, w)
        return result, *pullback(g)

    results = on_units(all_three, *(ca.asarray(host.astype(dtype)) for host in (x, w, g)), launches=3)
    for ours, theirs in zip(results, [expected, *reference_gradients(x, w, g, **options)], strict=True):
        assert_same(ours, theirs.astype(dtype))
