"""bfloat16 against NumPy with ml_dtypes, or against float32 rounded once where ml_dtypes rounds at every step."""

import ctypes
import io
import pickle

import numpy as np
import pytest
import scipy.special
from helpers import DTYPES, assert_same, sample, ufunc_of

import clarrays as ca

BF16 = np.dtype(ca.bfloat16)
EVERY_VALUE = np.arange(2**16, dtype="uint16").view(BF16)


def assert_equal(actual, expected):
    """As `assert_same`, whose NaN NumPy finds only in its own floats. The signs of zeros count too."""
    expected = np.asarray(expected)
    if expected.dtype != BF16:
        return assert_same(actual, expected)
    assert (actual.shape, actual.dtype) == (expected.shape, BF16)
    ours, theirs = (np.where(x & 0x7FFF > 0x7F80, 0x7FC0, x) for x in (actual.get().view("u2"), expected.view("u2")))
    np.testing.assert_array_equal(ours, theirs)


def assert_rounded(actual, exact):
    """Within half a step of `exact`, and of float32's own error."""
    assert (actual.shape, actual.dtype) == (np.shape(exact), BF16)
    np.testing.assert_allclose(actual.get().astype(float), exact, 2**-8, 1e-6 * np.abs(exact).max())


@pytest.fixture
def host(rng):
    return sample(rng, (37, 301)).astype(BF16)


# Casts and promotion


def test_every_value_survives_transfers_and_float32():
    x = ca.asarray(EVERY_VALUE)
    assert x.nbytes == 2**17
    assert x.get().tobytes() == EVERY_VALUE.tobytes()
    assert_equal(x.astype("float32").astype(ca.bfloat16), EVERY_VALUE)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_floats_beside_a_tie_are_rounded_once(dtype):
    ties = (np.arange(2**16, dtype="uint32") << 16 | 0x8000).view("float32")
    with np.errstate(all="ignore"):
        ties = ties[~(abs(ties) < 1e-37)].astype(dtype).real
        ends = np.array([0, -0.0, np.inf, np.nan, np.finfo(dtype).max], ties.dtype)
        values = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), ends]).astype(dtype)
        assert_equal(ca.asarray(values).astype(BF16), values.astype(BF16))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_integers_beside_a_tie_are_rounded_once(dtype, rng):
    limits = np.iinfo(dtype)
    near = [sign * (tie << k) + off for sign in (1, -1) for tie in (257, 259) for k in range(56) for off in (-1, 0, 1)]
    values = np.array([n for n in [0, limits.min, limits.max, *near] if limits.min <= n <= limits.max], dtype)
    values = np.concatenate([values, sample(rng, 1001, dtype)])
    assert_equal(ca.asarray(values).astype(BF16), values.astype(BF16))


@pytest.mark.parametrize("dtype", [pytest.param(x, marks=[pytest.mark.slow] * (x != "float16")) for x in DTYPES])
def test_other_dtypes(dtype, host, rng):
    other = sample(rng, 301, dtype)
    assert_equal(ca.asarray(host) * ca.asarray(other), host * other)
    assert_equal(ca.asarray(abs(host) * 50).astype(dtype), (abs(host) * 50).astype(dtype))
    assert_equal(ca.asarray(other.real).astype(BF16), other.real.astype(BF16))


def test_scalars(host):
    x, third = ca.asarray(host), ca.bfloat16(1 / 3)
    for scalar in (0.3, 3, third, np.array(third), np.float32(0.3)):
        assert_equal(x * scalar, host * scalar)
    assert_equal(third - x, third - host)
    assert_equal(ca.where(x > 0, x, 0.3), np.where(host > 0, host, 0.3))
    assert_equal(ca.full(3, third), np.full(3, third))
    assert ca.result_type(x, 0.5) == ca.result_type(x, "int8") == BF16
    assert (x[1, 2].item(), float(x[1, 2]), x.tolist()) == (float(host[1, 2]), float(host[1, 2]), host.tolist())
    assert repr(ca.asarray([1.5, -2], BF16)) == "CLArray([1.5, -2], dtype=bfloat16)"


@pytest.mark.parametrize("dtype", [ca.bfloat16, BF16])
def test_it_is_a_real_float(dtype):
    assert ca.finfo(dtype).eps == ca.finfo(ca.empty(1, dtype)).eps == 2**-7
    assert all(ca.isdtype(dtype, kind) for kind in ("real floating", "numeric", dtype, ("bool", ca.bfloat16)))
    assert not any(ca.isdtype(dtype, kind) for kind in ("integral", "complex floating", ca.float16, ()))
    assert not ca.isdtype(ca.float16, dtype)
    assert all(ca.issubdtype(dtype, kind) for kind in (ca.floating, ca.inexact, ca.number, ca.generic, dtype))
    assert not any(ca.issubdtype(dtype, kind) for kind in (ca.integer, ca.float16, float, np.dtype(float)))
    assert not ca.issubdtype(ca.float16, dtype)


# Operations


def test_neighbours():
    large = EVERY_VALUE[EVERY_VALUE.view("uint16") & 0x7FFF >= 0x480]  # a device may flush the steps between the rest
    values = np.concatenate([large, np.array([0, -0.0], BF16)])
    with np.errstate(all="ignore"):
        assert_equal(ca.spacing(large), np.spacing(large))
        for target in (np.inf, -np.inf, 0, 1, np.nan):
            assert_equal(ca.nextafter(ca.asarray(values), target), np.nextafter(values, target))


UFUNCS = sorted(
    {x.__name__ for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature and "e" in str(x.types)}
    & set(ca.__all__) - {"nextafter", "spacing", "degrees", "radians"}
)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x not in ("divide", "exp", "frexp", "less"))) for x in UFUNCS]
)
def test_ufuncs(name, host):
    host[:2, :6] = [[0, -0.0, np.inf, -np.inf, np.nan, 1], [1, np.inf, 2, 0, 1, np.nan]]
    hosts = [host, np.arange(301) % 9 if name == "ldexp" else np.roll(host, 1, 0)][: getattr(np, name).nin]
    with np.errstate(all="ignore"):
        results = getattr(ca, name)(*map(ca.asarray, hosts)), ufunc_of(np, name)(*hosts)
    for ours, theirs in zip(*(x if isinstance(x, tuple) else [x] for x in results), strict=True):
        assert ours.dtype == theirs.dtype
        # A driver's float32 result may lie on the other side of a tie.
        np.testing.assert_allclose(ours.get().astype(float), theirs.astype(float), 2**-7)


EXACT = {
    "arithmetic": lambda xp, x: (x * x[0] + 0.3) / 7,
    "extremes": lambda xp, x: x.max(0) - x.min(),
    "argmax": lambda xp, x: x.argmax(1),
    "sort": lambda xp, x: xp.sort(x, None),
    "argsort": lambda xp, x: xp.argsort(x[:, :50], stable=True),
    "searchsorted": lambda xp, x: xp.searchsorted(xp.sort(x[0]), x),
    "indexing": lambda xp, x: x[[3, 0, 3]][:, ::-2],
    "masks": lambda xp, x: x[x > 0.5],
    "round": lambda xp, x: xp.round(x, 1),
    "arange": lambda xp, x: xp.arange(0.5, 301, 0.75, dtype=x.dtype),
    "linspace": lambda xp, x: xp.linspace(0, 1, 301, dtype=x.dtype),
    "eye": lambda xp, x: xp.eye(5, 7, dtype=x.dtype),
}


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", EXACT)
def test_as_in_numpy(name, host, each_form):
    assert_equal(EXACT[name](ca, ca.asarray(host)), EXACT[name](np, host))


@pytest.mark.slow
def test_values_that_are_not_finite():
    x = ca.asarray([np.nan, np.inf, -1, -np.inf], BF16)
    assert_equal(ca.sort(x), np.array([-np.inf, -1, np.inf, np.nan], BF16))
    assert_equal(ca.nan_to_num(x), np.array([0, ca.finfo(x).max, -1, ca.finfo(x).min], BF16))
    assert ca.isclose(x, x).tolist() == [False, True, True, True]


ROUNDED_ONCE = {
    "sum": lambda xp, x: abs(x).sum(),
    "mean": lambda xp, x: x.mean(0),
    "var": lambda xp, x: x.var(1),
    "cumsum": lambda xp, x: abs(x).cumsum(),
    "median": lambda xp, x: xp.median(x, 1),
    "matmul": lambda xp, x: x @ x.T,
    "dot": lambda xp, x: xp.dot(x[0], x[0]),
    "einsum": lambda xp, x: xp.einsum("ij,j->i", x, x[0]),
}


@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", ROUNDED_ONCE)
def test_sums_are_taken_in_float32(name, host, each_form):
    assert_rounded(ROUNDED_ONCE[name](ca, ca.asarray(host)), ROUNDED_ONCE[name](np, host.astype(float)))


def test_accumulation_passes_256(each_form):
    x = ca.zeros(3, BF16)
    ca.add.at(x, np.arange(3001) % 2, 1)
    assert_equal(x, np.array([1501, 1500, 0], BF16))


@pytest.mark.slow
def test_dtypes_of_products(host):
    x = ca.asarray(host[:3, :3])
    assert (x @ x.astype("int8")).dtype == ca.matmul(x.astype("float32"), x, dtype=BF16).dtype == BF16
    assert (x @ x.astype("float16")).dtype == ca.matmul(x, x, dtype="float32").dtype == "float32"
    with pytest.raises(TypeError, match="matmul: cannot cast bfloat16 to int32"):
        ca.matmul(x, x, out=ca.empty((3, 3), "int32"))
    with pytest.raises(TypeError, match="matmul: cannot cast float32 to bfloat16"):
        ca.matmul(x.astype("float32"), x, dtype=BF16, casting="safe")


def test_it_is_refused_where_float16_is(host):
    with pytest.raises(ValueError, match="cannot be bfloat16"):
        ca.sparse.csr_array(np.eye(2, dtype="float32"), dtype=BF16)
    with pytest.raises(TypeError, match="bfloat16 is not supported"):
        ca.linalg.inv(host[:3, :3])
    with pytest.raises(TypeError, match="not bfloat16"):
        ca.random.default_rng(0).random(3, BF16)


@pytest.mark.slow
def test_modules_treat_it_as_float16(host):
    x, wide = ca.asarray(host), host.astype("float32")
    assert_same(ca.fft.rfft(x[:, :16]), np.fft.rfft(wide[:, :16]), 8, 8)
    assert_same(ca.special.erf(x), scipy.special.erf(wide.astype(float)), 16)
    assert ca.special.softmax(x, 1).dtype == BF16
    assert_same(ca.sparse.csr_array(np.eye(37, dtype="float32")) * ca.bfloat16(2) @ x, wide * 2)
    assert_equal(ca.elementwise("x * y + 1")(x, 0.5), (wide * 0.5 + 1).astype(BF16))


def test_without_float64(host, basic_device):
    x = ca.asarray(host)
    assert_equal(x * 0.3, host * 0.3)
    assert_equal(ca.asarray([2**40 + 2**32 + 1]).astype(BF16), np.array([2**40 + 2**33], BF16))
    assert (x + ca.arange(301)).dtype == "float32"


# Transforms


def test_jit_rounds_where_eager_code_does(host, each_form):
    step, x = ca.jit(lambda x, rate: (x * rate + host[0]) * (rate * ca.bfloat16(3))), ca.asarray(host)
    for rate in (0.3, ca.bfloat16(0.3)):
        step(x, rate)
        with ca.profile() as profile:
            assert_equal(step(x, rate * 2), step.__wrapped__(host, rate * 2))
        assert not profile.compiles


def test_derivatives(host):
    x, wide = ca.asarray(host), host.astype(float)
    assert_rounded(ca.grad(lambda w: (x @ w).sum())(x[0]), wide.sum(0))
    assert_rounded(ca.grad(lambda w: (x.astype("float32") * w).sum())(x[0]), wide.sum(0))
    assert_rounded(ca.jvp(lambda w: x @ w, (x[0],), (x[1],))[1], wide @ wide[1])
    assert_equal(ca.vmap(ca.grad(lambda w: (w * w).sum()))(x), host * 2)


def test_a_number_carried_by_a_loop_stays_weak(host):
    expected = ca.bfloat16(0)
    for term in host[0]:
        expected = expected * 0.5 + term
    assert_equal(ca.scan(lambda total, x: (total * 0.5 + x, None), 0.0, ca.asarray(host[0]))[0], expected)
    assert ca.cond(ca.bfloat16(2), lambda: ca.asarray(expected), lambda: 0.5).dtype == BF16


STEPS = {
    "a factor": lambda w, x: w[0, 0] * x,
    "a view": lambda w, x: w.T[::-1, 1] * x,
    "a product": lambda w, x: w.T @ (w[0] * 0 + x),
    "an index": lambda w, x: w[x.astype(int), 1:] * x,
    "a loop": lambda w, x: ca.fori_loop(0, 2, lambda k, y: y + w[k] * x, ca.zeros_like(w[0])),
    "a branch": lambda w, x: ca.cond(x > 0, lambda: w * x, lambda: -w),
}


@pytest.mark.parametrize("name", [pytest.param(x, marks=[pytest.mark.slow] * (x != "a factor")) for x in STEPS])
@pytest.mark.parametrize("transform", [lambda f: f, pytest.param(ca.jit, marks=pytest.mark.slow)], ids=["eager", "jit"])
def test_a_loop_sums_gradients_in_float32(name, transform):
    def total(w):
        return ca.scan(lambda _, x: (None, STEPS[name](w, x)), None, ca.ones(1001, w.dtype))[1].sum()

    w = ca.ones((3, 3), "float32").T
    assert_rounded(transform(ca.grad(total))(w.astype(BF16)), ca.grad(total)(w).get())


# Files and other libraries


def test_files(host, tmp_path):
    x = ca.asarray(host)
    ca.save(tmp_path / "x.npy", x.T)
    assert_equal(ca.load(tmp_path / "x.npy"), host.T)
    assert_equal(ca.load(tmp_path / "x.npy", "r"), host.T)
    assert np.load(tmp_path / "x.npy").view(BF16).tobytes() == host.T.tobytes()
    for save in (ca.savez, ca.savez_compressed):
        save(tmp_path / "x.npz", x=x, one=x[0, 0], bits=x.view("uint16"))
        with ca.load(tmp_path / "x.npz") as archive:
            for name, expected in {"x": host, "one": host[0, 0], "bits": host.view("uint16")}.items():
                assert_equal(archive[name], expected)
    ca.savetxt(text := io.StringIO(), x)
    assert_equal(ca.loadtxt(text.getvalue().splitlines(), BF16), host)


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickles(host, protocol):
    assert_equal(pickle.loads(pickle.dumps(ca.asarray(host).T, protocol)), host.T)


class Lender:
    """Stands for a library that has bfloat16 on the host."""

    def __init__(self, x, max_version):
        self.x, self.max_version = x, max_version

    def __dlpack__(self, **options):
        return self.x.__dlpack__(max_version=self.max_version, dl_device=(1, 0))

    def __dlpack_device__(self):
        return 1, 0


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_dlpack(host, max_version):
    x = ca.asarray(host)
    assert_equal(ca.from_dlpack(Lender(x.T, max_version)), host.T)
    assert_equal(ca.from_dlpack(Lender(x.view("uint16"), max_version)), host.view("uint16"))
    address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    name, type_at = (b"dltensor_versioned", 52) if max_version else (b"dltensor", 20)
    for copy in (None, False):
        capsule = x.__dlpack__(max_version=max_version, copy=copy)
        assert tuple(ctypes.string_at(address_in(capsule, name) + type_at, 2)) == (4, 16)  # kDLBfloat, and its bits
