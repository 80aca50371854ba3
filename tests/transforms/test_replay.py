"""From its second call on, a jitted function enqueues kernels whose arguments are bound already."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from conftest import claiming
from helpers import assert_same, sample

import clarrays as ca
from clarrays._runtime import driver


def with_temporaries(x, scale):
    return (x.cumsum(axis=0) * scale).cumsum(axis=1)


def test_each_call_gives_fresh_results_for_its_own_arguments(each_form, rng):
    jitted, host = ca.jit(with_temporaries), rng.integers(-3, 4, (50, 30, 40)).astype("float32")
    x = ca.asarray(host)
    calls = [(0, 1.0), (0, 1.0), (7, 1.0), (7, 2.0), (3, 0.5), (3, 0.5)]
    results = [jitted(x[row], scale) for row, scale in calls]
    for result, (row, scale) in zip(results, calls, strict=True):
        assert_same(result, with_temporaries(host[row], scale))


def test_temporaries_count_as_cached_and_are_released():
    with ca.use_device(claiming()):
        jitted, x = ca.jit(with_temporaries), ca.ones((300, 400), "float32")
        before = ca.memory_info()
        for _ in range(2):
            for _ in range(3):
                assert float(jitted(x, 1.0)[-1, -1]) == x.size
            assert ca.memory_info()["used"] == before["used"] and ca.memory_info()["cached"] >= 2 * x.nbytes
            ca.free_cached_memory()
            assert ca.memory_info() == before


def test_temporaries_give_way_before_a_memory_error(monkeypatch):
    monkeypatch.setenv("CLARRAYS_MEMORY_LIMIT", "4M")
    with ca.use_device(claiming()):
        jitted, x = ca.jit(with_temporaries), ca.ones((500, 500), "float32")
        for _ in range(2):
            for _ in range(3):
                assert float(jitted(x, 1.0)[-1, -1]) == x.size
            gc.collect()
            assert int(ca.ones(2_800_000, "uint8")[-1]) == 1


def test_threads_share_the_temporaries_safely(rng):
    functions = [ca.jit(with_temporaries), ca.jit(lambda x, scale: with_temporaries(-x, -scale))]
    host = rng.integers(-3, 4, (60, 70)).astype("float32")

    def work(number):
        x = ca.asarray(host + number)
        results = [functions[turn % 2](x, float(number)) for turn in range(60)]
        if number == 3:
            ca.free_cached_memory()
        return all(np.array_equal(result.get(), with_temporaries(host + number, number)) for result in results)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_pyopencl_serves_where_the_loader_cannot_be_called(monkeypatch, rng):
    monkeypatch.setattr(driver, "_loader", lambda: None)
    host, jitted = rng.integers(-3, 4, (9, 30, 40)).astype("float32"), ca.jit(with_temporaries)
    with ca.use_device(claiming(needs_flush=True)):
        x = ca.asarray(host)
        for row in range(4):
            assert_same(jitted(x[row], float(row)), with_temporaries(host[row], row))


def test_computed_indices_are_checked_by_one_read_after_the_last_launch(each_form, monkeypatch):
    @ca.jit
    def step(table, rows):
        table[0] += table[rows * 2].sum()
        table[1] += table[rows * 3].sum()

    table, good, bad = ca.ones(10, "float32"), ca.asarray([2, 3]), ca.asarray([2, 5])
    for _ in range(2):
        step(table, good)
    events = []
    monkeypatch.setattr(cl.Event, "wait", lambda event, wait=cl.Event.wait: events.append("wait") or wait(event))
    with ca.profile() as p:
        step(table, good)
    assert len(p.transfers) == 1
    table.device._queue.end_batch()  # which waits too, once in some hundred launches
    events.clear()
    step(table, good)
    assert events == ["wait"]
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        step(table, bad)
    step(table, good)
    assert table.tolist() == [11, 11, *[1] * 8]


def test_the_library_adds_nothing_to_what_a_call_watches(rng):
    def step(table, rows):
        ca.add.at(table, rows, ca.grad(lambda x: (x[1:] ** 2).sum())(table)[rows])

    jitted = ca.jit(step)
    jitted(ca.asarray(sample(rng, 9)), ca.arange(3))
    ((traced,),) = (known.traces for known in jitted._traces._signatures.values())
    assert len(traced._guards._guards) < 10
