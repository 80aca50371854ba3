"""No kernel takes more bytes of arguments than its device allows. PoCL would not object, so these tests count them."""

from functools import cache

import numpy as np
import pytest
from conftest import claiming
from scipy.special import softmax

import clarrays as ca
from clarrays._core.plan import _Executor
from clarrays._runtime.fallback import first_working
from clarrays._runtime.launch_list import LaunchList
from clarrays._runtime.launches import Joined, ScalarOf, initial_bytes
from clarrays._runtime.queue import Queue

pytestmark = pytest.mark.slow


def bytes_of(argument):
    if isinstance(argument, Joined):
        return sum(map(bytes_of, argument.parts))
    return len(initial_bytes(argument)) if isinstance(argument, bytes | ScalarOf) else 8


@cache
def limited_device(limit, is_serial):
    return claiming(most_argument_bytes=limit, is_serial=is_serial, compute_units=4)


@pytest.fixture
def limited(monkeypatch):
    """Gives a context whose device has the limit. The test fails if a launch passes it, or if none would have."""
    in_buffers = []

    def counting(owner):
        start = owner.__init__

        def counted(self, device, *arguments):
            for launch in arguments[owner is _Executor]:
                assert sum(map(bytes_of, launch.arguments)) <= device._capabilities.most_argument_bytes
                for parameter, x in zip(launch.kernel.parameters, launch.arguments, strict=True):
                    assert bytes_of(x) <= parameter.nbytes, parameter
                in_buffers.append("_in_buffer" in launch.kernel._program.text)
            start(self, device, *arguments)

        monkeypatch.setattr(owner, "__init__", counted)

    counting(_Executor)
    counting(LaunchList)
    yield lambda limit=1024, is_serial=True: ca.use_device(limited_device(limit, is_serial))
    assert any(in_buffers)


def outer_indices(rng, count):
    """Each runs along an axis of its own, so that no axes merge."""
    return np.ix_(*rng.integers(-2, 2, (count, 2)))


def on_device(arrays):
    return tuple(map(ca.asarray, arrays))


def assert_equal(actual, expected):
    np.testing.assert_array_equal(actual.get(), expected, strict=True)


def test_twelve_index_arrays(limited, rng):
    table, values = rng.integers(0, 100, (2, *[2] * 12)).astype(np.float32)
    indices = outer_indices(rng, 12)
    with limited(is_serial=False):
        x, own = ca.asarray(table), on_device(indices)
        assert_equal(x[own], table[indices])
        ca.add.at(x, own, ca.asarray(values))
        np.add.at(table, indices, values)
        assert_equal(x, table)


def test_sorted_updates_and_a_jitted_gradient_with_wide_indices(limited, wide_indices, rng):
    table, values = rng.integers(0, 100, (2, *[2] * 9)).astype(np.float32)
    indices, totals = outer_indices(rng, 9), np.zeros_like(table)
    np.add.at(totals, indices, values)
    gradient = ca.jit(ca.grad(lambda x, weights, indices: (x[indices] * weights).sum()))
    with limited(), ca.deterministic():
        for _ in range(3):
            assert_equal(gradient(*on_device([table, values]), on_device(indices)), totals)


def test_as_many_index_arrays_as_numpy_allows(limited, rng):
    shape = (1, 1, 2) * 12 + (1,) * 27
    table = rng.integers(0, 100, shape).astype(np.float32)
    indices = tuple(rng.integers(-size, size, 1003) for size in shape)
    values = rng.integers(0, 100, 1003).astype(np.float32)
    with limited(512):
        x, own = ca.asarray(table), on_device(indices)
        assert_equal(x[own], table[indices])
        x[own], table[indices] = ca.asarray(values), values
        assert_equal(x, table)
        with pytest.raises(IndexError):
            x[(*own[:-1], own[-1] + 1)] = 0
        assert_equal(x, table)


def test_arrays_of_many_axes(limited, wide_indices, rng):
    a, b = rng.integers(0, 9, (2, *[2] * 16)).astype(np.float32)
    with limited():
        x, y = on_device([a, b])
        assert_equal(ca.where(x.T > 4, x, y.T), np.where(a.T > 4, a, b.T))
        assert_equal(x.T @ y, a.T @ b)


def test_attention_with_many_stack_axes(limited, wide_indices, rng):
    q = rng.standard_normal((*[2, 1] * 6, 5, 8), np.float32)
    k, v = rng.standard_normal((2, *[1, 2] * 6, 7, 8), np.float32)
    with limited():
        actual = ca.nn.attention(*on_device([q, k, v]), scale=0.5)
    np.testing.assert_allclose(actual.get(), softmax(q @ k.mT * 0.5, -1) @ v, atol=1e-5)


def test_windows_of_three_axes(limited, wide_indices, rng):
    x, w = (rng.integers(-3, 4, shape).astype(np.float32) for shape in [(2, 7, 6, 9, 17), (2, 3, 2, 17, 19)])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[:3], (1, 2, 3))
    with limited(512, is_serial=False):
        assert_equal(ca.nn.conv(*on_device([x, w])), np.einsum("nxyzcijk,ijkco->nxyzo", windows, w))


def test_a_loop_with_too_many_arrays_runs_step_by_step(rng):
    terms = rng.integers(0, 9, (70, 100)).astype(np.float32)
    with ca.use_device(limited_device(1024, True)), ca.profile() as profile:
        own = on_device(terms)
        assert_equal(ca.fori_loop(0, 50, lambda _, x: sum(own, x), ca.zeros(100, np.float32)), 50 * terms.sum(0))
    assert "too many for one kernel" in profile.stepwise_loops[0]


def test_a_kernel_that_cannot_fit_never_reaches_the_driver(limited, monkeypatch, rng):
    table, indices = np.zeros([2] * 20, np.float32), rng.integers(0, 2, (20, 5))
    with limited(256):
        x, own = ca.asarray(table), on_device(indices)
        assert_equal(x[(0,) * 10][own[:10]], table[(0,) * 10][tuple(indices[:10])])
        monkeypatch.setattr(Queue, "build", lambda *_: pytest.fail("it was built"))
        with pytest.raises(ValueError, match=r"gather: its arguments take 368 bytes.* allows 256"):
            x[own]
        assert first_working([lambda: x[own]], lambda: "the plainest form") == "the plainest form"
