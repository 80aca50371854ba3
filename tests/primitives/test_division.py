"""Division and square roots on a device that does not round them correctly, as Intel's integrated GPUs do not."""

from functools import cache

import numpy as np
import pytest
from conftest import claiming

import clarrays as ca
from clarrays._runtime import programs
from clarrays._runtime.source import ProgramSource

pytestmark = pytest.mark.slow

# Each stands for a device's own operations. `spoilt` moves a normal float by up to 3 ulp, as its bits happen to say.
_SPOILING = """
static inline float spoilt(float x)
{
    const float moved = as_float(as_int(x) + (int)((as_uint(x) * 2654435761u >> 16) % 7) - 3);
    return isnormal(x) && isnormal(moved) ? moved : x;
}
static inline float spoilt_root(float x) { return spoilt(sqrt(x)); }
#undef sqrt
#define sqrt(x) spoilt_root(x)
"""
FAULTS = {
    "by the reciprocal": _SPOILING + "#define ROUGH_DIVIDE(x, y) ((x) * (1.0f / (y)))\n",
    "some ulp off": _SPOILING + "#define ROUGH_DIVIDE(x, y) spoilt((x) / (y))\n",
}


@cache
def faulty_device(fault, is_corrected, is_serial):
    return claiming(has_float64=False, can_round_division=not is_corrected, is_serial=is_serial, compute_units=4)


@pytest.fixture
def plant(monkeypatch):
    """Gives a context in which the default device has the fault."""
    render = programs.render

    def planting(fault="by the reciprocal", is_corrected=True, is_serial=False):
        def rendered(template, **parameters):
            parts = render(template, **parameters).parts
            return ProgramSource(parts if template.startswith("wrappers/") else (FAULTS[fault], *parts))

        monkeypatch.setattr(programs, "render", rendered)
        return ca.use_device(faulty_device(fault, is_corrected, is_serial))

    return planting


def is_denormal(x):
    return (x != 0) & (abs(x) < np.finfo(np.float32).tiny)


def assert_same_bits(function, reference, *operands):
    with np.errstate(all="ignore"):
        expected = reference(*operands)
    actual = np.asarray(function(*map(ca.asarray, operands)).get())
    assert actual.dtype == expected.dtype
    if expected.dtype.kind == "c":
        actual, expected, operands = actual.view(np.float32), expected.view(np.float32), ()
    bits = f"u{expected.itemsize}"
    is_right = (actual.view(bits) == expected.view(bits)) | (np.isnan(actual) & np.isnan(expected))
    if not (ca.asarray(np.float32([1e-40])) * 2).get()[0]:  # the device flushes denormals
        for x in (*operands, expected):
            is_right |= is_denormal(x)
    assert is_right.all(), [x[~is_right][:5] for x in (*operands, actual, expected)]


def any_floats(rng, count):
    return rng.integers(0, 2**32, count, np.uint32).view(np.float32)


def edges():
    """Zero, infinity, NaN, and the floats around powers of two, with either sign."""
    exponents = np.array([0, 1, 2, 24, 66, 67, 68, 126, 127, 128, 186, 187, 188, 252, 253, 254, 255], np.uint32)
    bits = ((exponents << 23)[:, None] + np.array([-2, -1, 0, 1, 2, 3, 2**22]).astype(np.uint32)).ravel()
    return np.concatenate([bits, bits ^ 2**31]).view(np.float32)


def hard_quotients(rng, count=200_003):
    """Pairs over the whole range, exact quotients, and those nearest to ties among normal floats and denormals."""
    y = rng.uniform(1, 2, count).astype(np.float32)
    whole = rng.integers(1, 4096, (2, count))
    ties = (rng.integers(2**23, 2**24, count) + 0.5) * 2.0 ** rng.integers(-100, 100, count)
    denormal_ties = (rng.integers(0, 2 ** rng.integers(1, 24, count)) + 0.5) * 2.0**-149
    pairs = [
        (any_floats(rng, count), any_floats(rng, count)),
        rng.standard_normal((2, count)),
        (whole[0] * whole[1], whole[1]),
        (ties * y, y),
        (denormal_ties * y * 2.0**40, y * 2.0**40),
        [x.ravel() for x in np.meshgrid(edges(), edges())],
    ]
    return [np.concatenate(side, dtype=np.float32) for side in zip(*pairs, strict=True)]


def rounding_keeps_rounded_values():
    x = np.round(np.random.default_rng(0).uniform(-100, 100, 10_007).astype(np.float32), 2)
    return np.array_equal(ca.round(ca.asarray(x), 2).get(), x)


def exact_quotients_are_whole():
    i = ca.arange(10_007, dtype=np.float32)
    return np.array_equal((41 * i / 41).astype(int).get(), np.arange(10_007))


def percentiles_pick_numpys_elements():
    x, q = np.arange(1001, dtype=np.float32), np.arange(101, dtype=np.float32)
    return all(
        np.array_equal(ca.percentile(ca.asarray(x), ca.asarray(q), method=m).get(), np.percentile(x, q, method=m))
        for m in ("lower", "higher")
    )


def exact_roots_are_whole():
    i = ca.arange(4001, dtype=np.float32)
    return np.array_equal(ca.sqrt(i * i).get(), np.arange(4001))


@pytest.mark.parametrize("is_corrected", [False, True])
@pytest.mark.parametrize(
    "holds",
    [rounding_keeps_rounded_values, exact_quotients_are_whole, percentiles_pick_numpys_elements, exact_roots_are_whole],
)
def test_the_fault_shows_unless_it_is_corrected(plant, holds, is_corrected):
    with plant(is_corrected=is_corrected):
        assert holds() == is_corrected


@pytest.mark.parametrize(("fault", "is_serial"), [("by the reciprocal", False), ("some ulp off", True)])
def test_quotients_and_roots_have_numpys_bits(plant, rng, fault, is_serial):
    x, y = hard_quotients(rng)
    every_fraction = np.arange(0x3F800000, 0x40800000, 7, np.uint32).view(np.float32)
    with plant(fault, is_serial=is_serial):
        assert_same_bits(ca.divide, np.divide, x, y)
        for name in ("reciprocal", "sqrt"):
            assert_same_bits(getattr(ca, name), getattr(np, name), np.concatenate([x, every_fraction]))


def test_other_quotients_have_numpys_bits(plant, rng):
    x, y = (rng.standard_normal((2, 50_003)) * 10 ** rng.uniform(-4, 4, (2, 50_003))).astype(np.float32)
    halves = rng.integers(0, 2**16, (2, 200_003), np.uint16).view(np.float16)
    with plant("some ulp off"):
        assert_same_bits(ca.floor_divide, np.floor_divide, x, y)
        assert_same_bits(ca.divide, np.divide, *halves)
        assert_same_bits(ca.sqrt, np.sqrt, halves[0])
        assert_same_bits(ca.reciprocal, np.reciprocal, x + 1j * y)
        whole = np.rint(x / 16) + 1j * np.rint(y / 16)  # NumPy's products may be fused, unless they are exact
        assert_same_bits(ca.divide, np.divide, whole, np.full_like(whole, 41 + 41j))


def test_functions_that_divide_are_exact_where_numpys_are(plant):
    i = np.arange(1, 1002, dtype=np.float32)
    with plant("some ulp off"):
        x = ca.asarray(i)
        np.testing.assert_array_equal(ca.broadcast_to(x[:, None], (1001, 41)).mean(1).get(), i)
        np.testing.assert_array_equal(ca.linspace(0, 41 * x, 42).get(), np.arange(42)[:, None] * i)
        np.testing.assert_array_equal(ca.interp(x, x[::40], 3 * x[::40]).get(), 3 * i)
        np.testing.assert_array_equal(ca.histogram(x, 100)[0].get(), np.histogram(i, 100)[0])
        np.testing.assert_array_equal(ca.special.gamma(x[:11]).get(), np.cumprod([1, *range(1, 11)]))


def test_fused_kernels_and_whole_loops_are_corrected(plant, rng):
    def step(x, y, xp):
        return xp.sqrt(x / y) + 1 / y

    def stepped(x, y):
        for _ in range(5):
            x = step(x, y, np)
        return x

    def looped(x, y):
        return ca.fori_loop(0, 5, lambda _, x: step(x, y, ca), x)

    x, y = rng.uniform(0.1, 10, (2, 20_011)).astype(np.float32)
    with plant("some ulp off"):
        assert_same_bits(ca.jit(lambda x, y: step(x, y, ca)), lambda x, y: step(x, y, np), x, y)
        with ca.profile() as profile:
            assert_same_bits(looped, stepped, x, y)
        assert any("loop" in kernel.name for kernel in profile.kernels)


def test_vectors_and_doubles_on_a_cpu_that_does_not_round(rng):
    x, y = rng.uniform(0.1, 10, (2, 10_007))
    with ca.use_device(claiming(can_round_division=False)):
        for dtype in (np.float32, np.float64):
            assert_same_bits(ca.divide, np.divide, x.astype(dtype), y.astype(dtype))
            assert_same_bits(ca.sqrt, np.sqrt, x.astype(dtype))


def test_factorisations_and_pooling_are_exact_where_they_can_be(plant):
    i = np.arange(1, 1002, dtype=np.float32)[:, None, None]
    lower = i * np.tri(3, dtype=np.float32)
    with plant("some ulp off"):
        x = ca.asarray(i)
        np.testing.assert_array_equal(ca.linalg.cholesky(ca.asarray(lower @ lower.mT)).get(), lower)
        np.testing.assert_array_equal(
            ca.linalg.solve(ca.asarray(lower), ca.asarray(41 * lower)).get() - 41 * np.eye(3), 0
        )
        np.testing.assert_array_equal(ca.nn.avg_pool(ca.broadcast_to(x, (1001, 41, 1)), 41).get(), i)
