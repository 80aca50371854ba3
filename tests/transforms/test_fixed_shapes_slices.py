"""Slices that start at a device array, under `jit`."""

from functools import partial

import numpy as np
import pytest
from helpers import assert_same, check_gradients, sample

import clarrays as ca


def data(*shapes, dtype="float32"):
    rng = np.random.default_rng(5)
    return [sample(rng, shape, dtype) for shape in shapes]


def compare_at(starts, function, *hosts):
    """At each start, the results and the arguments afterwards are NumPy's."""
    jitted = ca.jit(partial(function, ca))
    for i in starts:
        theirs, ours = [host.copy("K") for host in hosts], list(map(ca.asarray, hosts))
        expected, actual = function(np, np.array(i), *theirs), jitted(ca.asarray(i), *ours)
        for found, wanted in zip([*(actual or ()), *ours], [*(expected or ()), *theirs], strict=True):
            assert_same(found, wanted, 8, scale=1)


def test_reading():
    def function(xp, i, x):
        ends = x[i : i + 3], x[i - 1 : i + 2], x[i * 3 : (i + 1) * 3], x[3 * i : i * 3 + 3], x[9 - i : 12 - i]
        return sum(ends), x[i : i + 5 : 2] + x[i + 6 : i : -2], x[i:i], x[i + 2 : i], x[i : i + 6][i - 1 : i + 1]

    compare_at([1, 3], function, *data(13))


@pytest.mark.slow
def test_several_axes_and_other_items():
    def function(xp, i, x):
        j = i * 2
        x[i : i + 2, 1, j : j + 3] += x[None, ..., j + 1 : j + 4][0, :2, 2]
        x[i, :, i : i + 2] = x[j, ::-1, j : j + 2]
        x[i : i + 2, [2, 0]] *= 2
        x.T[j + 4 : j : -2] = 7
        xp.add.at(x, (slice(i, i + 2), [1, 1]), 1)
        return (x[:, 1:, i : i + 4],)

    compare_at([0, 2], function, *data((5, 3, 11)))


def test_a_slice_is_a_view():
    def function(xp, i, x):
        view = x[i : i + 6]
        halves = view.reshape(2, 3)
        i += 1  # the view stays where it is
        view += 1
        after_write = x.copy()
        x *= 2
        halves[1] = halves[0]
        view[view > 1] -= 5
        xp.negative(x[:2], out=x[i : i + 2])
        x[i : i + 6] = view
        return after_write, view, halves

    compare_at([0, 4], function, *data(13))


def test_a_returned_slice_cannot_lose_a_write():
    part = ca.jit(lambda x, i: x[i : i + 2])(ca.ones(5), ca.asarray(1))
    with pytest.raises(ValueError, match="read-only"):
        part += 1


def test_a_slice_of_indices():
    def function(xp, i, x, order):
        batch = order[i : i + 3]
        order -= 20
        return (x[batch],)

    compare_at([2], function, *data(13), np.arange(20, 33)[::-1].copy())


@pytest.mark.parametrize("start", [-1, -3, -20, 11, 13, 2**40])
def test_a_slice_that_does_not_fit_is_an_error(start):
    x = ca.zeros(13)
    for function in (_read, _write, _read_shifted):
        with pytest.raises(IndexError, match=rf"slice {start}:{start + 3} is out of bounds for axis 0 with size 13"):
            function(x, ca.asarray(start))
    assert not x.any()


_read = ca.jit(lambda x, i: x[i : i + 3])
_read_shifted = ca.jit(lambda x, i: x[i + 0 : i + 3])
_write = ca.jit(lambda x, i: x[i + 0 : i + 3].fill(1))


def test_ends_that_overflow_and_slices_that_never_fit():
    assert _read(ca.arange(200), ca.asarray(124, "int8")).tolist() == [124, 125, 126]
    with pytest.raises(IndexError):
        _read(ca.arange(200), ca.asarray(125, "int8"))
    with pytest.raises(IndexError):
        _write(ca.zeros(2), ca.asarray(0))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[:i],
        lambda x, i: x[i:],
        lambda x, i: x[i:5],
        lambda x, i: x[i : 2 * i],
        lambda x, i: x[i : i + x.argmax()],
        lambda x, i: x[i.copy() : i.__iadd__(i) + 2],
    ],
)
def test_a_length_that_depends_on_data_is_refused(function):
    with pytest.raises(TypeError, match=rf"(?s)line {function.__code__.co_firstlineno} of .*x\[i : i \+ n\]"):
        ca.jit(function)(ca.ones(9), ca.asarray(1))


@pytest.mark.slow
def test_gradients():
    def function(xp, i, x, y):
        x = x * 1
        view = x[i : i + 4]
        squares = view * view
        x[i + 1 : i + 5] = y
        view *= squares
        x[i + 6 : i + 2 : -1] += y * view
        return x

    def at_two(xp, x, y):
        return function(np, 2, x, y) if xp is np else ca.jit(partial(function, ca))(ca.asarray(2), x, y)

    x, y = data(11, 4, dtype="float64")
    check_gradients(at_two, x, y)

    def overwritten(x, i):
        view = x[i : i + 4]
        x *= x
        return view

    for pulled in (ca.jit, lambda f: f):
        found = pulled(lambda x, i: ca.vjp(lambda x: overwritten(x, i), x)[1](ca.ones(4))[0])(x, ca.asarray(2))
        assert_same(found, np.where(np.isin(np.arange(11), range(2, 6)), 2 * x, 0), 4)


def test_launches():
    def launches(function):
        jitted, arguments = ca.jit(function), (ca.ones(1001), ca.asarray(5))
        jitted(*arguments)
        with ca.profile() as p:
            jitted(*arguments)
        return len(p.kernels)

    def add(x, i):
        x[i : i + 7] += 1

    assert launches(lambda x, i: x[i : i + 7] * 2) == 1
    assert launches(lambda x, i: x.__setitem__(slice(i, i + 7), 0)) == 1

    def add_to_block(x, i):
        x[i * 7 : (i + 1) * 7] += 1

    assert launches(add) == 2
    assert launches(add_to_block) == 5  # three of them compute and check the start


def test_a_clipped_index_is_not_checked():
    @ca.jit
    def read(x, i):
        start = ca.clip(i, 0, 7)
        return x[start : start + 3] + x[ca.clip(i + ca.arange(3), -10, 9)]

    x, i = ca.arange(10), ca.asarray(8)
    with ca.profile() as profile:
        result = read(x, i)
    assert not profile.transfers
    assert result.tolist() == [7 + 8, 8 + 9, 9 + 9]


def _then_written(i):
    clipped = ca.clip(i, 0, 9)
    clipped[0] = 10
    return clipped


def _clipped_in_part(i):
    both = ca.concatenate([i, i])
    ca.clip(both[:2], 0, 9, out=both[:2])
    return both


@pytest.mark.parametrize(
    "limited",
    [
        lambda i: ca.clip(i, 0, 10),
        lambda i: ca.maximum(i, 0),
        lambda i: ca.clip(i, 0, 9) + 1,
        _then_written,
        _clipped_in_part,
    ],
)
def test_an_index_that_is_not_clipped_enough_is_checked(limited):
    with pytest.raises(IndexError):
        ca.jit(lambda x, i: x[limited(i)])(ca.arange(10), ca.asarray([3, 50]))
