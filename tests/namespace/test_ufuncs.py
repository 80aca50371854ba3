"""Every operation record against NumPy's ufunc of the same name."""

import itertools

import numpy as np
import pyopencl
import pytest
from helpers import DTYPES, assert_same, check_gradients, compare, sample, ufunc_of

import clarrays as ca
from clarrays._numpy.ufuncs.ufunc import Ufunc

NAMES = sorted({getattr(ca, n).__name__ for n in ca.__all__ if isinstance(getattr(ca, n), Ufunc)})
# OpenCL allows its built-ins these errors. Everything else is correctly rounded, or the same formula as NumPy's.
ULPS = dict.fromkeys(["power", "float_power"], 16) | dict.fromkeys(
    "arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt cos cosh exp exp2 expm1 hypot log log10 log1p log2 "  # noqa: SIM905
    "logaddexp logaddexp2 sin sinh tan tanh deg2rad rad2deg".split(),
    6,
)
# A complex result is judged by its modulus, and an exponent's rounding is magnified.
COMPLEX_ULPS = {"power": 64, "float_power": 64, "exp2": 16}
DENORM = pyopencl.device_fp_config.DENORM
REAL_EDGES = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-3, 1e-30, 60, -60, 1e4, 1e30, np.inf, -np.inf, np.nan]


def has_own_loop(name, dtype):
    code, ufunc = np.dtype(dtype).char, getattr(np, name)
    return any(loop.startswith(code if name == "ldexp" else code * ufunc.nin) for loop in ufunc.types)


# Each width of each kind has its own kernel; these cover the kinds, and the widths where C promotes.
CASES = [
    (name, dtype)
    for name in NAMES
    for dtype in ["bool", "int8", "int64", "uint16", "float16", "float32", "float64", "complex64", "complex128"]
    if has_own_loop(name, dtype)
]


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array([0, 1, 2, 3, 7, 8, 63, 64, -1, -2, -7]).astype(dtype).tolist() + [info.min, info.max]  # noqa: RUF005
    if dtype.kind == "f":
        return REAL_EDGES
    parts = [0.0, -0.0, 1, -1, 0.5, -3]  # both sides of every branch cut
    return [complex(*pair) for pair in itertools.product(parts, parts)]


def operands(name, dtype, rng):
    with np.errstate(over="ignore"):
        edges = np.array(edge_values(dtype), dtype)
    grids = np.meshgrid(*[edges] * getattr(np, name).nin)
    arrays = [np.concatenate([grid.ravel(), sample(rng, 1500, dtype)]) for grid in grids]
    if name == "ldexp":
        arrays[1] = rng.integers(-12, 12, arrays[0].size, np.int32)
    elif name == "power" and dtype.kind == "i":
        arrays[1] &= np.iinfo(dtype).max
    elif name in ("nextafter", "spacing") and not ca.default_device()._handle.single_fp_config & DENORM:
        arrays[0][abs(arrays[0]) < 1e-20] = 1  # the step from these is a denormal
    elif name == "reciprocal" and dtype.kind in "iu":
        arrays[0][arrays[0] == 0] = 1  # NumPy's result there depends on the processor
    return arrays


@pytest.mark.sampled(30)
@pytest.mark.parametrize(("name", "dtype"), CASES)
def test_values(name, dtype, rng):
    dtype = np.dtype(dtype)
    ulps = COMPLEX_ULPS.get(name, 8) if dtype.kind == "c" else ULPS.get(name, 0)
    ulps = min(ulps, 1) if dtype == "float16" else ulps
    # Near their roots these cancel, in NumPy too.
    scale = int(name.startswith("logaddexp") or (dtype.kind == "c" and name in ("log1p", "expm1")))
    compare(lambda xp, *arrays: ufunc_of(xp, name)(*arrays), *operands(name, dtype, rng), ulps=ulps, scale=scale)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", "sqrt exp log sinh cosh tanh arcsin arccos arccosh arctanh absolute".split())  # noqa: SIM905
def test_complex_functions_at_the_ends_of_the_range(name):
    parts = [0.0, 1e-20, -1e-20, 1, 0.7, 89, -89, 1e20, -3e38, np.inf, -np.inf, np.nan]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts)], "complex64")
    actual = getattr(ca, name)(z).get()
    with np.errstate(all="ignore"):  # on Windows, NumPy's own complex64 goes wrong here
        expected = getattr(np, name)(z.astype("complex128")).astype(actual.dtype)
    finite = np.isfinite(expected)
    np.testing.assert_allclose(actual[finite], expected[finite], rtol=2e-6, atol=1e-37)
    assert not np.isfinite(actual[~finite]).any()


SMOOTH = [name for name in NAMES if has_own_loop(name, "float64") and "d->d" in "".join(getattr(np, name).types)]
SMOOTH = [name for name in SMOOTH if name not in ("nextafter", "spacing", "frexp", "modf", "divmod")]


@pytest.mark.sampled(7)
@pytest.mark.parametrize("name", SMOOTH)
def test_gradients(name, rng):
    low, high = (1.1, 2.9) if name == "arccosh" else (0.1, 0.9)
    arrays = [rng.uniform(low, high, 41) for _ in range(getattr(np, name).nin)]
    if name in ("absolute", "fabs", "copysign", "arctan2", "hypot", "fmod", "remainder", "cbrt"):
        arrays = [array * rng.choice([-1, 1], 41) for array in arrays]
    check_gradients(lambda xp, *inputs: getattr(xp, name)(*inputs), *arrays, order=2, tolerance=1e-5)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", [name for name in SMOOTH if has_own_loop(name, "complex128")] + ["angle"])
def test_complex_gradients(name, rng):
    arrays = [sample(rng, 13, "complex128") for _ in range(getattr(getattr(np, name), "nin", 1))]
    check_gradients(lambda xp, *inputs: getattr(xp, name)(*inputs), *arrays, tolerance=1e-5)


def test_gradients_of_two_results_and_ldexp(rng):
    def parts(xp, x):
        return xp.frexp(x)[0] + xp.modf(x)[0] * xp.modf(x)[1] + xp.divmod(x, 0.7)[1] + xp.ldexp(x, 3)

    check_gradients(parts, sample(rng, 41, "float64") * 5)


def test_every_ufunc_with_a_record_is_exported():
    from clarrays._numpy.ufuncs import arithmetic, logic, powers, transcendental

    for module in (arithmetic, logic, powers, transcendental):
        records = [n for n, value in vars(module).items() if isinstance(value, Ufunc) and hasattr(np, n)]
        assert set(records) <= set(ca.__all__)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("source", DTYPES)
def test_casts(source, rng):
    host = (rng.uniform(0, 100, 777) * (1 + 1j if source[0] == "c" else 1)).astype(source)
    host[:3] = 0
    for target in ["bool", "int8", "uint64", "float16", "float32", "complex64"]:
        if source[0] == "c" and target[0] not in "bc":
            with pytest.warns(np.exceptions.ComplexWarning):
                compare(lambda xp, x, target=target: x.astype(target), host)
        else:
            compare(lambda xp, x, target=target: x.astype(target), host)


def test_float64_is_rounded_to_float16_once():
    compare(lambda xp, x: x.astype("float16"), np.array([1 + 2**-11 + 2**-40, 65520.0, 6e-8]))


def test_a_float16_result_is_rounded_before_a_wider_output(rng):
    compare(lambda xp, x, out: xp.multiply(x, x, out=out), sample(rng, 99, "float16"), np.zeros(99, "float32"))


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("first", "second"),
    [("int8", "uint8"), ("int64", "uint64"), ("int32", "float32"), ("bool", "float16"), ("float64", "complex64")],
)
def test_promotion(first, second, rng):
    compare(lambda xp, x, y: (x + y, x < y, y == x), sample(rng, 300, first), sample(rng, 300, second))


def test_python_scalars_are_weak_and_numpy_scalars_strong(rng):
    compare(lambda xp, x: (x + 1, 2.5 * x, x * np.int16(3), x - np.array(1.0), True + x), sample(rng, 50, "int8"))
    compare(lambda xp, x: (x * 0.1, x * np.float64(0.1), x + 1j), sample(rng, 50, "float32"))
    compare(lambda xp: (xp.add(1, 2.5), xp.less(1, 2), xp.add(np.float32(1), 2)))


def test_integers_beyond_the_dtype(rng):
    host = sample(rng, 50, "uint8")
    compare(lambda xp, x: (x < -1, x == 1000, x <= 2**70, xp.greater(-5, x)), host)
    with pytest.raises(OverflowError):
        ca.asarray(host) + 1000


def test_powers(rng):
    compare(lambda xp, x: (x**2, x**0.5, x**-1, x**1), sample(rng, 50))
    compare(lambda xp, x: (x**3, 2**x), np.arange(9))
    for exponent in (-1, [1, -1], ca.asarray([1, -1])):
        with pytest.raises(ValueError, match="negative integer powers"):
            ca.asarray([2, 2]) ** exponent


def test_operators(rng):
    def every(xp, x, y):
        x += y
        x //= 3
        x ^= y
        return x - y, 7 - x, x / y, 7 % y, *divmod(x, y), x & y, 1 | y, x << 2, x >> 1, ~x, -x, +x, abs(x), x >= y

    compare(every, sample(rng, 300, "int32"), sample(rng, 300, "int32"))


def test_host_operands_and_numpy_ufuncs_stay_on_the_device():
    x = ca.asarray([1.0, 2.0])
    for result in (x + [1, 2], np.array([1, 2]) + x, np.add(x, x), np.float64(2) * x):  # noqa: RUF005
        assert_same(result, [2.0, 4.0])
    with pytest.raises(TypeError):
        x + "a"


def test_out_and_where(rng):
    x, y, mask = sample(rng, (37, 41)), sample(rng, 41), sample(rng, (37, 1), "bool")
    compare(lambda xp, x, y, out: xp.add(x, y, out), x, y, np.zeros((2, 37, 41)))
    compare(lambda xp, x, y, mask, out: xp.divide(x, y, out=(out,), where=mask), x, y, mask, np.ones_like(x))
    compare(lambda xp, x, out: xp.negative(x * 9, out=out, casting="unsafe"), x, np.zeros(x.shape, "int32"))
    compare(lambda xp, x: xp.add(x, x, dtype="float64"), x)
    compare(lambda xp, x, y: xp.divmod(x, 0.3, out=(x, y)), x, np.zeros_like(x))
    assert_same(ca.negative(x, where=mask), np.where(mask, -x, 0))
    out = ca.zeros(41)
    assert ca.exp(y, out=out) is out


def test_refused_calls_leave_the_output_alone():
    out = ca.arange(3)
    with pytest.raises(TypeError, match="add"):
        out += 0.5
    with pytest.raises(ValueError, match=r"add.*\(3,\) \(2,\)|add.*\(2,\) \(3,\)"):
        ca.add(ca.ones(3, int), ca.ones(2, int), out=out)
    with pytest.raises(ValueError, match="does not fit"):
        out += ca.ones((2, 3), int)
    with pytest.raises(ValueError, match="read-only"):
        ca.add(1, 1, out=ca.broadcast_to(out, (2, 3)))
    with pytest.raises(TypeError, match="boolean"):
        ca.add(1, 1, out=out, where=np.array([1, 0, 1]))
    with pytest.raises(TypeError, match="CLArray"):
        ca.add(out, 1, out=[0, 0, 0])
    assert_same(out, np.arange(3))


def test_where_clip_round_and_parts(rng):
    x, z = sample(rng, 300), sample(rng, 300, "complex64")
    compare(lambda xp, x: (xp.where(x > 0, x, 0), xp.where(x, 1, 2.5), xp.clip(x, -1, x[::-1]), x.clip(None, 1)), x)
    compare(lambda xp, x: (xp.round(x * 50), x.round(2), xp.round(x * 500, -1)), x)
    compare(lambda xp, n: (n.round(-1), n.round(1), n.clip(-1000, 5)), sample(rng, 50, "int8") // 2)
    compare(lambda xp, z, x: (z.real, z[::-2].imag, x.imag, z.round(1)), z, x)
    compare(lambda xp, z: xp.angle(z, deg=True), z, ulps=6)


def test_the_arguments_of_clip():
    def calls(xp, x):
        masked = xp.clip(x, 1.0, 2.0, out=x.copy(), where=x > 1)
        return [xp.clip(x, a_min=1.0, a_max=2.0), x.clip(min=1.0), xp.clip(x, None, None), masked]

    compare(calls, np.arange(4.0))
    with pytest.raises(ValueError, match="mean the same"):
        ca.clip(ca.ones(2), 0, max=1)


def test_a_list_for_where_counts_by_its_truth():
    def calls(xp, x):
        return [xp.power(x, [2, -1, 2], out=x.copy(), where=[1, 0, 1]), xp.sum(x, where=[2, 0, 1]), x[:0] ** -1]

    compare(calls, np.arange(3))


def test_two_outputs_come_as_a_pair():
    x = ca.ones(3)
    for arguments, options in [((x, 2), {"out": x}), ((x, 2, None, None, None), {}), ((x, 2, x), {"out": (x, x)})]:
        with pytest.raises(TypeError, match="divmod"):
            ca.divmod(*arguments, **options)
