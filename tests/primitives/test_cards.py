"""The forms that only AMD's and Intel's cards get. Where the device lacks an instruction, plain code stands in."""

from functools import partial

import numpy as np
import pytest
from conftest import claiming
from helpers import assert_same
from modules import test_attention as attention
from modules.test_conv import reference_conv

import clarrays as ca
from clarrays._primitives.matmul.op import tiled_product
from clarrays._primitives.matmul.tilings import default_tilings
from clarrays._runtime import programs
from clarrays._runtime.source import KernelSource, ProgramSource
from clarrays._runtime.templates import render

pytestmark = [pytest.mark.slow, pytest.mark.gpu_kernels]

_READ_MEMBER = """
#define OF_MEMBER(width, lane, word) ({ \\
    passing[get_local_id(0)] = (word); \\
    barrier(CLK_LOCAL_MEM_FENCE); \\
    const uint found = passing[get_local_id(0) / (width) * (width) + (lane) % (width)]; \\
    barrier(CLK_LOCAL_MEM_FENCE); \\
    found; })
"""
# It flushes denormals, as a card's may.
_ADD = """
static void flushing_add(volatile __global float *target, float value)
{
    #define FLUSHED(x) (fabs(x) < FLT_MIN ? 0 : (x))
    uint old, sum;
    do {
        old = as_uint(*target);
        sum = as_uint(FLUSHED(as_float(old)) + FLUSHED(value));
    } while (atomic_cmpxchg((volatile __global uint *)target, old, sum) != old);
}
"""
STAND_INS = {
    "amd": """
#define __builtin_amdgcn_ds_bpermute(byte, word) OF_MEMBER(64, (byte) / 4, word)
#define __builtin_amdgcn_global_atomic_fadd_f32 flushing_add
""",
    "intel": """
#define get_max_sub_group_size() 8
#define intel_sub_group_shuffle_xor(word, bit) OF_MEMBER(8, get_local_id(0) ^ (bit), word)
""",
}


def card(**traits):
    plain = dict(is_serial=False, compute_units=4, ptx_level=0, tuned_for=0, family="", shuffles="", float_atomics="")
    return ca.use_device(claiming(**plain | traits))


def offers(extension):
    return extension in ca.default_device()._handle.extensions.split()


def stand_in_for(dialect, monkeypatch):
    def with_memory(part):
        declaration = "    __local uint passing[{}];\n"
        is_kernel = isinstance(part, KernelSource)
        return part._replace(body=declaration.format(part.group_size) + part.body) if is_kernel else part

    def rendering(template, **parameters):
        source = render(template, **parameters)
        if "shuffle_word" in source.text() or "native_atomic_add" in source.text():
            return ProgramSource((_READ_MEMBER + _ADD + STAND_INS[dialect], *map(with_memory, source.parts)))
        return source

    monkeypatch.setattr(programs, "render", rendering)


def using(word, function, *arguments):
    with ca.profile() as profile:
        result = function(*arguments)
    assert any(word in run.source for run in profile.kernels)
    return result


def whole(rng, shape, dtype="float32"):
    """Values that sum exactly in any order."""
    return rng.integers(-9, 10, shape).astype(dtype)


def centred(x):
    return x - x.max(1, keepdims=True) + x.sum(1, keepdims=True)


# Each is NumPy's function, how it is run, and shapes with teams smaller and larger than a sub-group.
SHUFFLED = {
    "rows": (centred, ca.jit, [(301, 13), (37, 3001)]),
    "sums": (lambda x: x.sum(0)[:, None] + x.sum(1), lambda f: f, [(301, 13), (3, 30_001)]),
    "winners": (lambda x: x.argmax(0)[:, None] + x.argmax(1), lambda f: f, [(301, 13), (3, 30_001)]),
    "dots": (lambda x: (x @ x[0])[:, None] + x[:, 0] @ x, lambda f: f, [(301, 13), (37, 3001)]),
}


@pytest.mark.parametrize("dialect", ["amd", "intel"])
@pytest.mark.parametrize("name", SHUFFLED)
def test_shuffles(name, dialect, monkeypatch, rng):
    function, transform, shapes = SHUFFLED[name]
    if name != "rows" and ca.default_device().platform.startswith("Portable"):
        pytest.skip("PoCL takes minutes to build so many barriers")
    if dialect == "amd" or not offers("cl_intel_subgroups"):
        stand_in_for(dialect, monkeypatch)
    with card(shuffles=dialect):
        for x in map(partial(whole, rng), shapes):
            assert_same(using("shuffle_word", transform(function), ca.asarray(x)), function(x))


@pytest.mark.parametrize("dialect", ["amd", "intel"])
def test_native_atomic_sums_keep_denormals_and_the_signs_of_zeros(dialect, monkeypatch, rng):
    if dialect == "amd":
        stand_in_for(dialect, monkeypatch)
    elif not (offers("cl_ext_float_atomics") and offers("cl_intel_spirv_subgroups")):
        pytest.skip("needs Intel's driver")
    places = rng.integers(0, 5003, 20_011)
    tiny = np.float32(2.0**-149 if float(ca.asarray(2.0**-148, "float32") * 0.5) else 1)
    for values in (whole(rng, places.shape), whole(rng, places.shape) * tiny, -np.zeros(places.shape, "float32")):
        np.add.at(expected := -np.zeros(5003, "float32"), places, values)
        with card(float_atomics=dialect):
            using("native_atomic_add", ca.add.at, table := -ca.zeros(5003, "float32"), places, values)
            assert_same(table.view("uint32"), expected.view("uint32"))


def test_instructions_that_the_driver_refuses_give_way(rng):
    x, foreign = whole(rng, (301, 13)), "intel" if offers("cl_amd_device_attribute_query") else "amd"
    with card(shuffles=foreign, float_atomics=foreign):
        assert_same(ca.jit(centred)(ca.asarray(x)), centred(x))
        ca.add.at(table := ca.zeros(2, "float32"), np.arange(301) % 2, x[:, 0])
        assert_same(table, np.array([x[::2, 0].sum(), x[1::2, 0].sum()]))


def test_products_in_intels_tiles_and_with_few_columns(rng):
    a, b, x, w = (whole(rng, shape) for shape in [(261, 75), (75, 133), (2, 19, 23, 32), (3, 3, 32, 3)])
    with card(family="arc-a"):
        for role in ("large", "medium"):
            tiling = default_tilings(ca.default_device(), a.dtype)[role]
            assert_same(tiled_product(tiling, a.dtype, ca.asarray(a), ca.asarray(b)), a @ b)
        assert_same(using("TILE_N 4", ca.nn.conv, x, w), reference_conv(x, w).astype("float32"))


@pytest.mark.parametrize(("shape", "dtype"), [((150, 150), "float32"), ((41, 7, 7), "complex64")])
def test_cholesky_that_looks_left(shape, dtype, rng):
    if ca.default_device().kind == "cpu" and offers("cl_intel_spirv_subgroups"):
        pytest.skip("Intel's CPU compiler gets both of a GPU's orders wrong, unless its optimiser is off")
    factor = rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype == "complex64" else 0)
    a = (factor @ factor.conj().mT / shape[-1] + np.eye(shape[-1])).astype(dtype)
    with card(family="arc-b"):
        np.testing.assert_allclose(using("diagonal", ca.linalg.cholesky, a).get(), np.linalg.cholesky(a), atol=2e-6)
        a[..., -2, -2] = -1
        with pytest.raises(np.linalg.LinAlgError):
            ca.linalg.cholesky(a)


@pytest.mark.parametrize("widths", [(24, 45), (128, 72)])
def test_attention_whose_tiles_share_a_buffer(widths, rng):
    q, k, v, g = attention.inputs(rng, (2,), 131, 150, *widths)
    expected = attention.reference_gradients(q, k, v, g, causal=True)
    with card(family="cdna"):
        hidden = np.arange(131, 150)
        spoilt = attention.spoilt(k, hidden), attention.spoilt(v, hidden)
        result, pullback = ca.vjp(partial(ca.nn.attention, causal=True), q, *spoilt)
        attention.assert_close(result, attention.reference(q, k, v, causal=True))
        for ours, theirs in zip(using("g_tile = q_tile", pullback, g), expected, strict=True):
            attention.assert_close(ours, theirs)


def test_sorts_and_transforms_in_smaller_pieces(rng):
    keys, x = whole(rng, 20_011), rng.standard_normal((3, 1024)) + 0j
    with card(family="arc-b"):
        assert_same(ca.argsort(ca.asarray(keys), stable=True), np.argsort(keys, stable=True))
    with card(family="cdna"):
        np.testing.assert_allclose(ca.fft.fft(x).get(), np.fft.fft(x), rtol=0, atol=1e-12)
