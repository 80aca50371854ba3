"""What NumPy users type, beyond the primitives."""

import inspect
import re
import warnings

import numpy as np
import pytest
from helpers import assert_same, check_gradients, compare, sample

import clarrays as ca
from clarrays._core.left_out import LEFT_OUT, RENAMED
from tools import coverage

# Of a namespace, a (6, 7) matrix, and that matrix with some NaNs.
CALLS = {
    "stacks": lambda xp, x, n: [f([x[0], x[1]]) for f in (xp.hstack, xp.vstack, xp.dstack, xp.column_stack)],
    "at least": lambda xp, x, n: [*xp.atleast_1d(x[0, 0], x), xp.atleast_2d(x[0]), *xp.atleast_3d(1.0, x[0], x)],
    "splits": lambda xp, x, n: [*xp.unstack(x, axis=1), *xp.hsplit(x, [2]), *xp.vsplit(x, 3)],
    "append, delete": lambda xp, x, n: [
        xp.append(x, 1.0),
        xp.append(x, x, 0),
        xp.delete(x, [1, -1], 1),
        xp.delete(x, 3),
    ],
    "turns": lambda xp, x, n: [xp.flipud(x), xp.fliplr(x), xp.rot90(x), xp.rot90(x, -1, (1, 0)), xp.rot90(x, 2)],
    "diagonals": lambda xp, x, n: [xp.diag(x, 1), xp.diag(x[0], -2), xp.fill_diagonal(x, [1, 2]) or x],
    "indices": lambda xp, x, n: [xp.indices((2, 3)), *xp.tril_indices(3, 0, 4), *xp.triu_indices(3, 1)],
    "unravel": lambda xp, x, n: [*xp.unravel_index(x.argmax(), x.shape), *xp.unravel_index([5, 1], [2, 3], "F")],
    "products": lambda xp, x, n: [xp.kron(x, x[0]), xp.vdot(x, x), xp.cov(x), xp.corrcoef(x[0], x[1]), xp.cov(x[0])],
    "differences": lambda xp, x, n: [xp.diff(x), xp.diff(x, 2, 0, prepend=0.0, append=x), xp.diff(x > 0), xp.ptp(x, 0)],
    "cumulative": lambda xp, x, n: [
        f(x, axis=1, include_initial=True) for f in (xp.cumulative_sum, xp.cumulative_prod)
    ],
    "average": lambda xp, x, n: [xp.average(x), *xp.average(x, 1, x[0] ** 2, True), xp.average(x, (1, 0), abs(x.T))],
    "nan reductions": lambda xp, x, n: [
        getattr(xp, f"nan{name}")(n, axis=axis)
        for name in ["sum", "prod", "min", "max", "mean", "var", "std", "cumsum", "cumprod"]
        for axis in (None, 1)
    ],
    "nan positions": lambda xp, x, n: [xp.nanargmax(n), xp.nanargmin(n[1:], 1), xp.nanstd(n, 0, ddof=1, keepdims=True)],
    "closeness": lambda xp, x, n: [
        xp.isclose(x, n + 1e-9),
        xp.isclose(n, n, equal_nan=True),
        xp.isclose(x / 0, np.inf),
    ],
    "special values": lambda xp, x, n: [
        xp.nan_to_num(n / 0),
        xp.nan_to_num(n, nan=7),
        xp.isposinf(n / 0),
        xp.isneginf(n / 0),
    ],
    "choosing": lambda xp, x, n: [xp.select([x > 1, x > 0], [x, 2], -1), xp.choose((x > 0) * 1, [x[0], 5.0])],
    "curves": lambda xp, x, n: [
        xp.sinc(xp.round(x, 1)),
        xp.trapezoid(x),
        xp.trapezoid(x, x[:, 0], axis=0),
        xp.logspace(0, 2, 5),
    ],
    "histograms": lambda xp, x, n: [*xp.histogram(x), *xp.histogram(n, 4, (-1, 1), weights=x), *xp.histogram(x * 0, 3)],
    "uneven bins": lambda xp, x, n: xp.histogram(xp.round(x), xp.asarray([-1.0, 0, 0.5, 1]), density=True),
    "interp": lambda xp, x, n: [
        xp.interp(n, xp.sort(x[0]), x[1]),
        xp.interp(x, [0, 1], [3, 4], left=-1, right=9),
        xp.interp(x, x[0], x[1], period=1.5),
    ],
    "windows": lambda xp, x, n: [
        xp.lib.stride_tricks.sliding_window_view(x[::-1], (2, 3)),
        xp.lib.stride_tricks.sliding_window_view(x, 3, 0).mean(-1),
    ],
    "reduce": lambda xp, x, n: [
        xp.add.reduce(x),
        xp.maximum.reduce(x, None),
        xp.subtract.reduce(x, 1, keepdims=True),
        xp.logaddexp.reduce(x, (0, 1)),
        xp.fmax.reduce(n, 1),
        xp.logical_xor.reduce(x > 0, where=x < 1),
        xp.subtract.reduce(x, initial=1, where=x > 0),
        xp.bitwise_and.reduce(xp.zeros((0, 2), "uint8")),
    ],
    "accumulate": lambda xp, x, n: [xp.add.accumulate(x), xp.maximum.accumulate(n, 1), xp.subtract.accumulate(x)],
    "outer": lambda xp, x, n: [xp.subtract.outer(x, x[0]), xp.multiply.outer([1, 2], x[0])],
    "bits": lambda xp, x, n: [
        x.view("int64")[::-1],
        x[1:].view("uint8"),
        x[:, :6].copy().view(complex),
        x.byteswap().view("int64"),
    ],
    "flat": lambda xp, x, n: [x.T.flat[9], x.T.flat[2:20:3], x.T.flat.__setitem__([1, 8], 0) or x],
    "interp at knots": lambda xp, x, n: xp.interp(
        [0, 1, 1.5, 2, 2.5, 3, 4, np.nan], [0, 1, 2, 3, 4], [0, np.inf, 2, 0.1, 0.3]
    ),
    "spacings": lambda xp, x, n: [
        xp.trapezoid(x, dx=x[0], axis=0),
        *xp.gradient(x, 0.5),
        xp.gradient(x, xp.sort(x[0]), axis=1),
    ],
    "convolve": lambda xp, x, n: [
        xp.convolve(x[0, :k], x[1], mode) for k in (3, 4) for mode in ("full", "same", "valid")
    ],
    "linalg": lambda xp, x, n: [
        xp.cross(x[:3], x[0, :3], axisa=0),
        xp.linalg.diagonal(x[None]),
        xp.linalg.outer(x[0], x[1]),
    ],
    "no freedom": lambda xp, x, n: [xp.nanvar(n, 1, ddof=6), xp.logspace(0, 2, 2, base=x[0] ** 2), x.flat == x[0, 1]],
    "exact quantiles": lambda xp, x, n: [
        xp.median(xp.asarray([40000, 40064], "f2")),
        xp.quantile(xp.asarray([2**62 + 1]), 0),
    ],
    "a count repeats a list": lambda xp, x, n: xp.asarray([7] * (x > 0).sum()),
    "pad by medians": lambda xp, x, n: xp.pad(x, 2, "median"),
    "lists as shapes": lambda xp, x, n: [xp.zeros([2, 3]), x.reshape([7, 6]), xp.broadcast_to(x, [2, 6, 7])],
}


@pytest.mark.sampled(6)
@pytest.mark.parametrize("name", CALLS)
def test_as_in_numpy(name, rng):
    x = sample(rng, (6, 7), "float64")
    with_nan = np.where(rng.random(x.shape) < 0.2, np.nan, x)
    with_nan[0] = np.nan
    with warnings.catch_warnings(action="ignore"):
        compare(CALLS[name], x, with_nan, ulps=32, scale=1)


def test_questions_have_python_answers():
    x = ca.arange(6.0).reshape(2, 3)
    assert ca.allclose(x, x + 1e-9) is ca.array_equal(x, x.get()) is ca.array_equiv(x[:1], x[0]) is True
    assert (
        ca.allclose(x, x + 1) is ca.array_equal(x, x.T) is ca.shares_memory(x[0], x[1]) is ca.iscomplexobj(x) is False
    )
    assert (ca.shape([x, x]), ca.ndim(x), ca.size(x, 1), ca.shape(3)) == ((2, 2, 3), 2, 3, ())
    assert ca.finfo(x).dtype == x.dtype and isinstance(x, ca.ndarray) and x.tobytes("F") == x.get().tobytes("F")


def test_flags_and_base():
    x = ca.zeros((2, 3))
    assert x.flags.c_contiguous and x.T.flags["F_CONTIGUOUS"] and not x[:, ::2].flags.forc
    assert x.base is None and ca.shares_memory(x[1].base, x[0])
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 1
    with pytest.raises(ValueError, match="twice"):
        ca.sliding_window_view(x, 2, 1).setflags(write=True)


def test_gradients_through_compositions(rng):
    def function(xp, x):
        windows = xp.lib.stride_tricks.sliding_window_view(x, 3)
        return (windows**2).sum(1) + xp.interp(x[:5], [-3, 0, 3], x[:3]) + xp.logaddexp.accumulate(x[:5])

    check_gradients(function, sample(rng, 7, "float64"))
    level = ca.grad(lambda fp: ca.interp([0.25, 1.5], [0, 1, 2], fp).sum())(ca.zeros(3))
    assert (
        level.tolist() == [0.75, 0.75, 0.5] and float(ca.grad(lambda x: ca.interp(x, [0, 1, 2], [0, 2, 4]))(1.0)) == 2
    )
    with pytest.raises(TypeError, match="no gradient"):
        ca.grad(lambda x: x.view("int64").astype(float))(1.0)


def test_a_large_array_prints_as_in_numpy_and_fetches_little(rng):
    host = sample(rng, (300, 4, 500))
    x = ca.asarray(host)
    with ca.profile() as p:
        assert str(x) == f"{x}" == str(host)
        assert repr(x).replace("CLArray", "array").split() == repr(host).split()
    assert max(t.nbytes for t in p.transfers) < 1000


def test_a_missing_name_says_so():
    for owner, name in [(ca, "matrix"), (ca, "datetime64"), (ca.ones(1), "ctypes"), (ca.add, "types")]:
        with pytest.raises(AttributeError, match=f"{name} is left out on purpose: "):
            getattr(owner, name)
    for module, name, advice in [
        (ca, "polynomial", "is not there yet.*poly1d"),
        (ca, "ma", "NaN"),
        (ca, "typing", "annotate"),
        (ca, "little_endian", "use numpy.little_endian"),
        (ca, "flatiter", "numpy.flatiter works on the host"),
        (ca, "float_", "use clarrays.float64"),
        (ca, "trapz", "use clarrays.trapezoid"),
        (ca, "msort", "axis=0"),
        (ca.sparse.linalg, "spsolve", "gmres"),
        (ca, "cuda", "CuPy's"),
        (ca.random, "MT19937", "default_rng"),
        (ca.sparse, "lil_matrix", "csr_array"),
        (ca.sparse, "hstack", r"x\.get\(\)"),
    ]:
        with pytest.raises(AttributeError, match=f"{name}.*{advice}"):
            getattr(module, name)
    assert all(hasattr(ca, new.partition("(")[0]) and not hasattr(ca, old) for old, new in RENAMED.items())
    with pytest.raises(AttributeError, match="has no attribute"):
        _ = ca.no_such_name


def test_every_public_function_has_a_docstring():
    for module in (ca, ca.linalg, ca.sparse, ca.special, ca.random, ca.interop):
        for name in module.__all__:
            assert not callable(x := getattr(module, name)) or inspect.getdoc(x), name
    for kind in (ca.CLArray, ca.random.Generator):
        assert all(inspect.getdoc(x) for name, x in vars(kind).items() if callable(x) and not name.startswith("_"))


def test_the_table_of_coverage_lists_what_there_is():
    def rows(page):
        """The names in each cell after the first."""
        lines = (line.split("|")[2:-1] for line in page.splitlines() if line.startswith("| "))
        return [[set(re.findall("`(.+?)`", cell)) for cell in cells] for cells in lines]

    for name in " ".join(LEFT_OUT.values()).split():
        owner, _, own = name.rpartition(".")
        assert not hasattr({"": ca, "ndarray": ca.CLArray, "ufunc": ca.add}[owner], own), name
    written, fresh = coverage.PAGE.read_text(encoding="utf-8"), coverage.page()
    if written.partition("|")[0] == fresh.partition("|")[0]:  # the head names NumPy's version
        assert written == fresh
    for old, new in zip(rows(written), rows(fresh), strict=True):  # another version has a few other names
        shared = set().union(*old) & set().union(*new)
        assert old[0] & shared == new[0] & shared


def test_array_api_inspection(basic_device):
    info = ca.ones(1).__array_namespace__(api_version="2025.12").__array_namespace_info__()
    assert info.default_dtypes()["real floating"] == ca.float32 and info.default_device() is basic_device
    assert list(info.dtypes(kind="real floating")) == ["float32"] and info.capabilities()["boolean indexing"]
    with pytest.raises(ValueError, match="1999"):
        ca.ones(1).__array_namespace__(api_version="1999")
    assert_same(ca.concat([ca.pow(ca.asarray([2]), 3)] * 2), np.array([8, 8]))
