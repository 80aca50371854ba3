"""Host data that is not what it seems: bools of any byte, and masked arrays."""

import numpy as np
import pytest

import clarrays as ca
from clarrays import interop

BYTES = np.uint8([255, 0, 2, 1, 0, 128, 4, 0])


def truth(x):
    return np.asarray(x).view(np.uint8) != 0 if x.dtype == bool else np.asarray(x)


def by_file(raw, folder):
    np.save(folder / "flags.npy", raw.view(bool))
    return ca.load(folder / "flags.npy")


@pytest.mark.parametrize(
    "arrive",
    [
        lambda raw, folder: ca.asarray(raw.view(bool)),
        lambda raw, folder: ca.asarray(raw).view(bool),
        lambda raw, folder: interop.from_pyopencl(interop.to_pyopencl(ca.asarray(raw)).view(bool)),
        lambda raw, folder: ca.from_dlpack(raw.view(bool)),
        by_file,
    ],
    ids=["upload", "view", "pyopencl", "dlpack", "file"],
)
def test_any_byte_but_zero_is_true_however_it_arrives(arrive, tmp_path):
    assert int(arrive(BYTES, tmp_path).sum()) == 5


def maximum_at(xp, m):
    xp.maximum.at(m, [0, 1], m[2:4].copy())
    return m.astype("int8")


USES = {
    "sum": lambda xp, m: m.sum(),
    "cast": lambda xp, m: m.astype("float32"),
    "invert": lambda xp, m: ~m,
    "equal": lambda xp, m: m == m[::-1],
    "and": lambda xp, m: m & m[::-1],
    "xor": lambda xp, m: m ^ m[::-1],
    "argmax": lambda xp, m: m[1:].argmax(),
    "cumsum": lambda xp, m: m.cumsum(),
    "argsort": lambda xp, m: xp.argsort(m, stable=True),
    "searchsorted": lambda xp, m: xp.searchsorted(m[1:3], m),
    "dot": lambda xp, m: m[2:4] @ m[5:7],
    "mask": lambda xp, m: xp.arange(8)[m],
    "at": maximum_at,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_operations_see_only_truth_values(use):
    np.testing.assert_array_equal(truth(use(ca, ca.asarray(BYTES.view(bool)))), use(np, BYTES != 0))


@pytest.mark.usefixtures("each_form")
def test_products_and_long_sorts_see_only_truth_values(rng):
    raw = rng.choice(np.uint8([0] * 20 + [1, 2, 4, 255]), (64, 64))
    m, clean = ca.asarray(raw.view(bool)), raw != 0
    np.testing.assert_array_equal(truth(m @ m), clean @ clean)
    order = ca.argsort(m.ravel()[1:], descending=True)
    np.testing.assert_array_equal(order.get(), np.argsort(~clean.ravel()[1:], stable=True))


def test_sparse_products_see_only_truth_values():
    values, x = (ca.asarray(np.uint8(raw).view(bool)) for raw in ([2, 0], [4, 1]))
    assert (ca.sparse.csr_array((values, [0, 1], [0, 1, 2])) @ x).tolist() == [True, False]


TAKERS = {
    "operand": lambda x, m: x * m,
    "0-d operand": lambda x, m: x * m[1],
    "asarray": lambda x, m: ca.asarray(m),
    "mean": lambda x, m: ca.mean(m),
    "list": lambda x, m: ca.asarray([[m, m]]),
    "list of elements": lambda x, m: ca.asarray(list(m)),
    "list beside an array": lambda x, m: ca.asarray([x, m]),
    "concatenate": lambda x, m: ca.concatenate([x, m]),
    "assignment": lambda x, m: x.__setitem__(..., m),
    "assignment of masked": lambda x, m: x.__setitem__(0, np.ma.masked),
    "index": lambda x, m: x[m],
    "mask": lambda x, m: x[m > 0],
    "written index": lambda x, m: x.__setitem__(m, 0),
    "take": lambda x, m: x.take(m),
    "at": lambda x, m: ca.add.at(x, m, 1),
    "where": lambda x, m: ca.add(x, x, out=x, where=m > 0),
    "full": lambda x, m: ca.full(3, m),
    "repeat": lambda x, m: x.repeat(m),
    "matmul": lambda x, m: x @ m,
    "sparse": lambda x, m: ca.sparse.csr_array(m[None]),
    "jit": lambda x, m: ca.jit(ca.sum)(m),
    "grad": lambda x, m: ca.grad(ca.sum)(m.astype("float32")),
}


@pytest.mark.parametrize("take", TAKERS.values(), ids=TAKERS)
def test_masked_arrays_are_refused(take):
    x = ca.asarray([1, 2, 3])
    with pytest.raises(TypeError, match=r"masked array.*filled"):
        take(x, np.ma.masked_equal([1, -999, 2], -999))
    assert x.tolist() == [1, 2, 3]
