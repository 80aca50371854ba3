import copy
import inspect
import pickle
from functools import singledispatch

import numpy as np
import pytest
from helpers import DTYPES, assert_same, compare, sample

import clarrays as ca


@pytest.mark.parametrize("dtype", DTYPES)
def test_round_trip(dtype, rng):
    host = sample(rng, (5, 6, 7), dtype)
    for given in (
        host,
        host.T,
        host[::-1, 1:, ::2],
        host[0, 0, 0, ...],
        host[:0],
        host.astype(host.dtype.newbyteorder()),
    ):
        x = ca.CLArray(given)
        assert_same(x, given.astype(dtype))
        np.testing.assert_array_equal(np.asarray(x), given)
        assert (x.ndim, x.size, x.nbytes, x.itemsize) == (given.ndim, given.size, given.nbytes, given.itemsize)


def test_asarray_copies_only_when_it_must():
    x = ca.arange(3)
    assert ca.asarray(x) is x
    assert ca.asarray(x, "int64", device=x.device, copy=False) is x
    for duplicate in (ca.asarray(x, copy=True), ca.array(x), copy.copy(x), copy.deepcopy(x)):
        duplicate[0] = 7
    assert_same(x, [0, 1, 2])
    for refused in (lambda: ca.asarray([1], copy=False), lambda: ca.asarray(x, "float32", copy=False)):
        with pytest.raises(ValueError, match="copy"):
            refused()


def test_nested_device_arrays_are_joined_on_the_device():
    x = ca.arange(2.0)
    with ca.profile() as p:
        joined = ca.asarray([[x, x + 2], [[7, 8], x]])
    assert_same(joined, [[[0.0, 1], [2, 3]], [[7, 8], [0, 1]]])
    assert all(transfer.direction == "to_device" for transfer in p.transfers)


@pytest.mark.parametrize(
    "make",
    [
        lambda xp: (xp.zeros(3), xp.ones((2, 1031), "int8"), xp.zeros(()), xp.ones((0, 2)), xp.full((2, 2), 1j)),
        lambda xp: (xp.full((2, 3), [1, 2, 3]), xp.full(2, True), xp.full(2, 2.7, "int32")),
        lambda xp: (
            xp.zeros_like(xp.eye(3), "int8"),
            xp.ones_like(xp.eye(2), shape=4),
            xp.full_like(xp.arange(3), 1.5),
        ),
        lambda xp: (xp.arange(70_001), xp.arange(5, -9, -3), xp.arange(3, 1), xp.arange(0.5, 9, 0.37)),
        lambda xp: (xp.arange(2**62, 2**62 + 5), xp.arange(9, 2, -2, "uint8"), xp.arange(0, 1, 0.01, "float32")),
        lambda xp: (xp.arange(0, 40, 0.3, "float16"), xp.arange(2, dtype=bool), xp.arange(3, dtype="complex64")),
        lambda xp: (xp.linspace(0, 1), xp.linspace(2, -3, 1001, False), xp.linspace(1, 2, 1), xp.linspace(1, 2, 0)),
        lambda xp: (xp.linspace(-3, 7, 8, dtype=int), xp.linspace([0, 1], 5, 4, axis=1), xp.linspace(0, 1j, 3)),
        lambda xp: (xp.eye(4, 6, 1), xp.eye(5, 3, -2, "int8"), xp.eye(3, k=7), xp.identity(2), xp.tri(3, 5, 1)),
        lambda xp: (xp.tril(xp.ones((2, 3, 4)), -1), xp.triu(xp.ones((4, 3), bool), 1)),
        lambda xp: (*xp.meshgrid([1, 2], [3.0, 4, 5], [6]), *xp.meshgrid([1, 2], [3], indexing="ij", sparse=True)),
    ],
)
def test_creation_functions(make):
    compare(make)


def test_scalars_and_printing():
    x = ca.asarray([[1.5, 2], [3, 4]], "float32")
    assert (float(x[0, 0]), int(x[1, 0]), complex(x[0, 1]), bool(x[0, 0]), x[:1, 1].item()) == (1.5, 3, 2, True, 2)
    assert [row.tolist() for row in x] == x.tolist() == [[1.5, 2], [3, 4]]
    assert (round(x[0, 0]), float(round(x[0, 0] / 2, 1)), x.T.item(1), x.item(0, 1)) == (2, np.float32(0.8), 3, 2)
    assert "abc"[ca.asarray(1)] == "b"
    assert (3 in x, 5 in x, f"{x[0, 0]:.2f}", str(x)) == (True, False, "1.50", str(x.get()))
    assert repr(x[0]) == "CLArray([1.5, 2. ], dtype=float32)"


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: ca.asarray(["a"]), TypeError, "no dtype"),
        (lambda: ca.asarray([None]), TypeError, "no dtype"),
        (lambda: ca.zeros(-1), ValueError, "negative"),
        (lambda: ca.zeros(2.0), TypeError, "integer"),
        (lambda: ca.zeros((2**40, 2**40)), ValueError, "too big"),
        (lambda: ca.zeros(2**50), MemoryError, "at most"),
        (lambda: ca.arange(0, 1, 0), ZeroDivisionError, "step"),
        (lambda: ca.arange(np.inf), ValueError, "cannot count"),
        (lambda: ca.asarray([ca.ones(2), ca.ones(3)]), ValueError, "different shapes"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_without_float64_the_default_is_float32(basic_device):
    integers = ca.arange(1, 5)
    with ca.profile() as p:
        results = [
            ca.zeros(2),
            ca.asarray([0.5]),
            ca.ones(2, float),
            ca.linspace(0, 1),
            ca.arange(0.5),
            ca.full(1, 0.5),
        ]
        results += [integers / 3, integers * 0.5, ca.sqrt(integers), integers.mean(), integers.std()]
        results += [ca.ones(2) * np.sqrt(2), ca.bincount(integers, integers), abs(ca.arcsin(integers * 1j))]
    assert {result.dtype for result in results} == {np.dtype("float32")}
    assert not any("double" in kernel.source for kernel in p.kernels)
    assert_same(integers / 3, np.float32([1, 2, 3, 4]) / 3, ulps=3)


def test_without_float64_asking_for_it_is_an_error(basic_device):
    x = ca.ones(2)
    for ask in (
        lambda: ca.zeros(2, "float64"),
        lambda: ca.asarray(np.ones(2)),
        lambda: x.astype("complex128"),
        lambda: ca.add(x, x, dtype="float64"),
        lambda: x.sum(dtype="float64"),
    ):
        with pytest.raises(TypeError, match=r"no float64.*dtype="):
            ask()


def test_arguments_have_the_names_of_numpys():
    for name in ca.__all__:
        ours, theirs = getattr(ca, name), getattr(np, name, None)
        if inspect.isfunction(ours) and theirs and name != "arange":
            try:
                pairs = zip(*(inspect.signature(f).parameters.values() for f in (ours, theirs)), strict=False)
            except ValueError:  # older NumPy has no signatures for what it wrote in C
                continue
            for own, model in pairs:
                if own.kind == model.kind == own.POSITIONAL_OR_KEYWORD and model.name != "subok":
                    assert own.name == model.name, name


def test_arange_by_keyword():
    compare(lambda xp: [xp.arange(stop=3), xp.arange(1, 3, None)])


@pytest.mark.parametrize("order", ["C", "f", "A", "K", None])
def test_memory_orders(order):
    def strides(xp):
        x = xp.zeros((3, 4), "f4").T
        made = [xp.array(x, order=order), xp.asarray(x, order=order), xp.asarray([[1.0, 2], [3, 4]], "f4", order=order)]
        made += [xp.add(x, 1.0, order=order), xp.concatenate([x, x]), xp.eye(2, 3, 0, "f4", "F")]
        return [array.strides for array in made], xp.asarray(x, order=order) is x, made[-1].tolist()

    assert strides(ca) == strides(np)


def test_host_operands_join_the_device_of_the_arrays(basic_device):
    counts = ca.asarray([2, 0, 1])
    with ca.use_device(ca.devices()[0]):
        results = [counts ** [1, 2, 3], ca.repeat([5, 6, 7], counts), *ca.meshgrid(counts, [1, 2])]
    assert all(result.device is basic_device for result in results)


def test_ndarray_takes_numpys_arguments():
    x = ca.ndarray((2, 3), "int16", order="F")
    assert (type(x), x.shape, x.dtype, x.strides) == (ca.CLArray, (2, 3), np.int16, (2, 4))
    assert ca.ndarray(shape=4).shape == (4,) and ca.ndarray(4).dtype == ca.empty(4).dtype
    assert ca.ndarray((2, 3), "int16", strides=(2, 4)).strides == (2, 4)
    assert ca.CLArray((2, 3)).tolist() == [2, 3]
    with pytest.raises(TypeError, match="use asarray"):
        ca.ndarray([1.5, 2.5])


@pytest.mark.parametrize("options", [{}, {"offset": 4, "order": "F"}, {"offset": 20, "strides": (-12, 4)}])
def test_ndarray_over_a_buffer(options):
    host = np.arange(8, dtype=np.int32)
    buffer, expected = ca.asarray(host), np.ndarray((2, 3), "int32", host, **options)
    view = ca.ndarray((2, 3), "int32", buffer, **options)
    assert view.tolist() == ca.ndarray((2, 3), "int32", host.tobytes(), **options).tolist() == expected.tolist()
    view[1, 1] = expected[1, 1] = -1
    assert buffer.tolist() == host.tolist()
    with pytest.raises((TypeError, ValueError), match="buffer"):
        ca.ndarray((5, 3), "int32", buffer, **options)


def test_ndarray_stands_for_clarray():
    x = ca.asarray([1, 2])
    assert isinstance(x, ca.ndarray) and isinstance(x, ca.ndarray | None) and not isinstance(x.get(), ca.ndarray)
    assert issubclass(ca.CLArray, ca.ndarray) and issubclass(ca.ndarray, ca.CLArray)
    assert not issubclass(np.ndarray, ca.ndarray)
    assert ca.ndarray[int, float].__args__ == (int, float) and ca.ndarray.sum is ca.CLArray.sum
    assert pickle.loads(pickle.dumps(x)).tolist() == [1, 2] and pickle.loads(pickle.dumps(ca.ndarray)) is ca.ndarray
    kind = singledispatch(lambda x: "other")
    kind.register(ca.ndarray, lambda x: "array")
    assert (kind(x), kind(1)) == ("array", "other")
