"""`x[i]` keeps its value, although the copy is put off."""

import gc
import pickle
import threading

import numpy as np
import pytest

import clarrays as ca
from clarrays._core import elements


def doubled(x):
    x *= 2


def in_loop(x):
    ca.fori_loop(0, 3, lambda i, carry: (doubled(x), carry)[1], 0)


WRITES = {
    "element": lambda x: x.__setitem__(2, 9),
    "reversed": lambda x: doubled(x[::-1]),
    "bytes": lambda x: x.view("uint8").__setitem__(11, 0),
    "mask": lambda x: x.__setitem__(x > 0, 7),
    "scatter": lambda x: ca.add.at(x, [2, 2], 1),
    "jit": ca.jit(doubled),
    "loop": in_loop,
    "vmap": lambda x: ca.vmap(lambda row: (doubled(row), row)[1])(x.reshape(5, 1)),
}


@pytest.mark.parametrize("write", WRITES)
def test_an_element_outlives_a_write(write):
    for _ in range(4):  # later calls take shorter ways
        x = ca.asarray([1, 2, 3, 4, 5], ca.float32)
        element = x[2]
        WRITES[write](x)
        assert float(x[2]) != 3 and float(element) == 3 and float(element + 1) == 4


def test_random_statements_on_elements(rng):
    host = rng.integers(0, 9, (4, 5)).astype(np.float32)
    x, kept = ca.asarray(host), []
    for _ in range(400):
        first, second = (tuple(rng.integers(0, (4, 5)).tolist()) for _ in range(2))
        kind = rng.integers(5)
        if kind == 0:
            kept = [*kept[-12:], (host[first], x[first])]
        for a in (host, x):
            if kind == 1:
                a[first], a[second] = a[second], a[first]
            elif kind == 2:
                a[first] += a[second]
            elif kind == 3:
                a[first[0]] -= a[second]
            elif kind == 4:
                a[:, first[1]] -= a[:, second[1]] * a[first] % 3
                a %= 11
        assert all(float(ours) == float(ours + 0) == theirs for theirs, ours in kept)
    np.testing.assert_array_equal(x.get(), host)


def test_an_element_is_an_array_of_its_own():
    def swapped(x, element):
        x[0] = 7
        return x[0] * element

    x, swapped = ca.asarray([2, 3, 4, 5, 6], ca.float32), ca.jit(swapped)
    for _ in range(4):
        x[0] = 2
        assert float(swapped(x, x[0])) == 14
    element = x[1]
    assert ca.grad(lambda x: x[1] * element)(x).tolist() == [0, 3, 0, 0, 0]
    assert float(ca.grad(lambda y: y * y)(x[1])) == 6
    assert not ca.shares_memory(x[1], x) and float(pickle.loads(pickle.dumps(x[1]))) == 3
    z = ca.asarray([1 + 2j, 3 + 4j], ca.complex64)
    assert [float(z[1].imag + 0) for _ in range(3)] == [float(z[1].imag)] * 3 == [4] * 3


def test_kept_elements_keep_few_arrays_alive():
    memory = ca.ones(1).device._queue.memory
    gc.collect()
    before = memory.used_bytes
    kept = [ca.full(2**16, i, ca.float32)[5] for i in range(50)]
    assert memory.used_bytes - before < (elements._MOST_DEFERRED + 1) * 2**18
    assert list(map(float, kept)) == list(range(50))


def test_an_element_that_another_thread_holds():
    x, seen = ca.zeros(5, ca.float32), []
    for i in range(100):
        thread = threading.Thread(target=lambda element: seen.append(float(element + 0)), args=[x[1]])
        thread.start()
        x[1] = i + 1
        thread.join()
    assert seen == list(range(100))


def test_reading_elements_launches_nothing(monkeypatch):
    x, queue = ca.ones(5, ca.float32), ca.ones(1).device._queue
    for _ in range(3):
        monkeypatch.setattr(queue, "launches_left_in_batch", 100)
        x[2] = x[0] + x[1]
        assert float(x[2]) == 2
    assert queue.launches_left_in_batch == 98
