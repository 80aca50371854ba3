"""What older pyopencl and other vendors' drivers ask of a launch."""

import math

import numpy as np
import pyopencl as cl
import pytest
from conftest import claiming, disguised

import clarrays as ca
from clarrays._runtime import driver


def test_launches_go_straight_to_the_loader(monkeypatch):
    monkeypatch.setattr(driver, "enqueue_nd_range_kernel", None)
    x = ca.asarray([7], "int64")
    assert (x + x).tolist() == [14]


def test_null_pointers_where_set_arg_refuses_none(monkeypatch):
    set_arg = cl.Kernel.set_arg

    def as_before_2026_1_3(kernel, place, value):
        if value is None:
            raise TypeError("set_arg(): incompatible function arguments")
        set_arg(kernel, place, value)

    x = ca.arange(5)
    assert x.cumsum().tolist() == [0, 1, 3, 6, 10]
    monkeypatch.setattr(cl.Kernel, "set_arg", as_before_2026_1_3)
    assert (x + 1).cumsum().tolist() == [1, 3, 6, 10, 15]


@pytest.mark.parametrize("flushes", [True, False], ids=["unknown driver", "prompt driver"])
def test_work_is_flushed_unless_the_driver_starts_it_at_once(monkeypatch, flushes):
    x = ca.asarray([7], "int64", device=claiming(needs_flush=flushes))
    flushed, flush = [], cl.CommandQueue.flush
    monkeypatch.setattr(cl.CommandQueue, "flush", lambda commands: flushed.append(commands) or flush(commands))
    y = x + x
    word = x.device._queue.start_reading_word(y._storage.buffer)
    assert flushed == [x.device._queue.commands] * (2 * flushes)
    assert word() == 14


def test_only_nvidia_and_pocl_go_unflushed():
    device = ca.default_device()
    assert device._queue.needs_flush == (device.platform not in ("NVIDIA CUDA", "Portable Computing Language"))


def sampled_product(xp, x):
    rows = np.arange(len(x))
    if xp is np:
        return (x @ x.T)[rows, rows[::-1]]
    pattern = ca.sparse.csr_array((np.ones(len(x), x.dtype), rows[::-1], np.arange(len(x) + 1)))
    return ca.sparse.sddmm(pattern, x, x.T).data


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "function",
    [
        sampled_product,
        lambda xp, x: (x.T + 1).copy(),
        lambda xp, x: x.sum(axis=1),
        lambda xp, x: x.cumsum(axis=1),
        lambda xp, x: x @ x.T,
        lambda xp, x: xp.sort(x),
    ],
    ids=["sddmm", "transpose", "sum", "cumsum", "matmul", "sort"],
)
def test_more_work_items_than_one_launch_takes(monkeypatch, rng, function):
    limit, offsets = 600, []

    def as_rocm(commands, kernel, items, group, offset=None):
        assert math.prod(items) <= limit
        offsets.append(offset)
        return cl.enqueue_nd_range_kernel(commands, kernel, items, group, offset)

    host = rng.integers(-3, 4, (150, 130)).astype(np.float32)
    with ca.use_device(disguised(is_serial=False, compute_units=4, max_group_size=256)):
        x = ca.asarray(host)
        monkeypatch.setattr("clarrays._runtime.kernel.MOST_ITEMS", limit)
        monkeypatch.setattr(driver, "_loader", lambda: None)
        monkeypatch.setattr(driver, "enqueue_nd_range_kernel", as_rocm)
        np.testing.assert_array_equal(function(ca, x).get(), function(np, host))
        assert any(offset and offset[1] for offset in offsets)
        with ca.profile() as profile:
            np.testing.assert_array_equal(function(ca, x).get(), function(np, host))
        assert all(run.seconds > 0 for run in profile.kernels)
