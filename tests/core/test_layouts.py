"""Views, broadcasting and overlap: the same operation on every arrangement of memory."""

import numpy as np
import pytest
from helpers import assert_same, compare, sample
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as nps
from strategies import views

import clarrays as ca
from clarrays._core.layout import overlap
from clarrays._core.views import parts_of


@given(views())
@settings(max_examples=150)
def test_a_random_view_is_read_and_written_as_in_numpy(each_form, view):
    def use(xp, base):
        x = view.of(base)
        doubled = x + x
        x[...] = doubled[..., ::-1] if x.ndim else 5
        return doubled, base

    compare(use, view.base())


@given(views(), st.data())
@settings(max_examples=200)
def test_basic_indexing_and_reshape_are_views_where_numpys_are(view, data):
    host_base = view.base()
    base = ca.asarray(host_base)
    key = data.draw(nps.basic_indices(view.shape, allow_newaxis=True))
    host, x = view.of(host_base)[key], view.of(base)[key]
    assert_same(x, host)
    if isinstance(host, np.ndarray) and host.size > 1:
        for order in "CF":
            flat, host_flat = x.reshape(-1, order=order), host.reshape(-1, order=order)
            assert_same(flat, host_flat)
            assert (flat._storage is base._storage) == np.shares_memory(host_flat, host_base)


@pytest.mark.sampled(5)
@pytest.mark.parametrize("shape", [(1031, 517), (3, 40_001), (40_001, 3), (5, 67, 131), (13, 17)])
@pytest.mark.parametrize("dtype", ["float32", "int8", "complex128"])
def test_transposed_and_broadcast_operands(each_form, shape, dtype, rng):
    a, b = sample(rng, shape, dtype), sample(rng, shape[::-1], dtype)
    compare(lambda xp, a, b: (a + b.T, b.T.copy(), a - a[..., :1], a[::-1] + a[0]), a, b)


def test_many_axes(each_form, rng):
    a = sample(rng, (2, 3) * 5)
    compare(lambda xp, a: a + a.transpose(2, 1, 0, 5, 4, 3, 8, 9, 6, 7), a)
    compare(lambda xp, a: (a.reshape(a.shape + (1,) * 54) + 1).T, a)


@pytest.mark.slow
def test_64_bit_indices(each_form, wide_indices, rng):
    a, order = sample(rng, (131, 67), "int32") >> 8, rng.integers(-131, 131, 500)

    def use(xp, a, order):
        totals = xp.zeros_like(a)
        xp.add.at(totals, order, a[order])
        return a[:67].T - a[::-1][:67], a.sum(0), a.argmax(), a.cumsum(1), a[a > 0], totals, a @ a.T

    compare(use, a, order)


def test_results_keep_the_memory_order_of_their_inputs(rng):
    host = sample(rng, (5, 6, 7)).transpose(1, 2, 0)
    x = ca.asarray(host)
    for function in (lambda a: a + 1, lambda a: a.astype("float64"), lambda a: a.copy(), lambda a: a.copy("F")):
        assert function(x).strides == function(host).strides
    compare(lambda xp, a: a + xp.asfortranarray(a), host.copy())


@pytest.mark.parametrize(
    "statement",
    ["a += a.T", "a[1:] = a[:-1]", "a[:-1] += a[1:]", "a[...] = a[::-1]", "a -= a[0]", "a *= a", "a[::2] = a[1::2]"],
)
def test_an_output_that_overlaps_an_input(each_form, statement, rng):
    def run(xp, a):
        exec(statement, {"a": a})
        return a

    compare(run, sample(rng, (518, 518)))


def test_an_element_is_a_value_and_a_row_a_view():
    x = ca.arange(4)
    x[0], x[1] = x[1], x[0]
    x[2, ...][...] = 9
    assert_same(x, [1, 0, 9, 3])


def test_assignment_casts_and_broadcasts(rng):
    def assign(xp, a):
        a[0] = 2.9
        a[1, ::2] = [1.5, 2.5]
        a[2:] = xp.ones((1, 1, 4)) * 3
        return a

    compare(assign, np.zeros((4, 4), "int16"))
    x = ca.zeros(3, "uint8")
    for value, error in [(300, OverflowError), (1j, TypeError), (np.nan, ValueError), ([1, 2], ValueError)]:
        with pytest.raises(error):
            x[:] = value
    assert_same(x, np.zeros(3, "uint8"))


def test_shape_functions(rng):
    def shapes(xp, a):
        return (
            *(a.T, a.mT, a.swapaxes(0, -1), xp.moveaxis(a, (0, 1), (-1, 0)), a.squeeze(), a.squeeze(1)),
            *(xp.expand_dims(a, (0, -1)), a.T.ravel(), a.T.ravel("K"), a.flatten("F"), a.reshape(-1, 2)),
            *(xp.broadcast_to(a, (2, 3, 5, 4)), *xp.broadcast_arrays(a, a[0].T), xp.ascontiguousarray(a.T)),
        )

    compare(shapes, sample(rng, (3, 1, 4)))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda xp, a: a.reshape(5), ValueError),
        (lambda xp, a: a.reshape(-1, -1), ValueError),
        (lambda xp, a: a.T.reshape(6, copy=False), ValueError),
        (lambda xp, a: a.transpose(0, 0), ValueError),
        (lambda xp, a: a.swapaxes(0, 2), np.exceptions.AxisError),
        (lambda xp, a: a.squeeze(0), ValueError),
        (lambda xp, a: xp.broadcast_to(a, (3,)), ValueError),
        (lambda xp, a: a[2], IndexError),
        (lambda xp, a: a[0, 0, 0], IndexError),
        (lambda xp, a: a[..., ...], IndexError),
        (lambda xp, a: a[1.0], IndexError),
        (lambda xp, a: a[::0], ValueError),
        (lambda xp, a: bool(a), ValueError),
        (lambda xp, a: float(a), TypeError),
        (lambda xp, a: len(a.sum(keepdims=True).reshape(())), TypeError),
    ],
)
def test_errors_are_numpys(call, error):
    for xp in (np, ca):
        with pytest.raises(error):
            call(xp, xp.ones((2, 3)))


def test_overlap_agrees_with_numpy(rng):
    host, x = np.empty((6, 7, 4), np.float32), ca.empty((6, 7, 4), ca.float32)

    def item(size):
        start, stop = sorted(rng.integers(0, size + 1, 2).tolist())
        choices = [int(rng.integers(size)), slice(start, stop), slice(start, None, 2), slice(stop, None, -1)]
        return choices[rng.integers(4)]

    for _ in range(3000):
        keys = [(*map(item, host.shape), ...) for _ in range(2)]
        found = overlap(*parts_of(x[keys[0]])[1:], *parts_of(x[keys[1]])[1:])
        assert found == np.shares_memory(host[keys[0]], host[keys[1]]), keys
