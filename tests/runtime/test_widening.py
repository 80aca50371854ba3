"""Negative int32 values that become int64 inside a kernel. Mesa 22 compares those wrongly with constants."""

import numpy as np
import pytest

import clarrays as ca

pytestmark = [pytest.mark.slow, pytest.mark.mesa]
INDICES = np.array([-1, -2, 1, 4, -5, 0, -1], np.int32)


def assigned(xp, x, i):
    x = x.copy()
    x[i] = xp.arange(7, dtype="float32")
    return x


def added(xp, x, i):
    x = x.copy()
    xp.add.at(x, i, np.float32(1))
    return x


def in_a_loop(xp, x, i):
    return x[i] if xp is np else ca.scan(lambda c, k: (c, x[k]), x[0], i)[1]


CASES = {
    "gather": lambda xp, x, i: x[i] * 2,
    "assign": assigned,
    "add.at": added,
    "loop": in_a_loop,
    "floor_divide": lambda xp, x, i: i // np.int64(3),
    "remainder": lambda xp, x, i: i % np.int64(3),
    "less": lambda xp, x, i: i < np.uint64(1),
    "sign": lambda xp, x, i: xp.sign(i.astype("int64")),
    "ldexp": lambda xp, x, i: xp.ldexp(x[1], i),
    "take": lambda xp, x, i: xp.take(x, i * 2, mode="wrap") + xp.take(x, i * 2, mode="clip"),
}


@pytest.mark.parametrize("transform", [lambda f: f, ca.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", CASES)
def test_negative_values_stay_negative(name, transform):
    x, case = np.arange(5, dtype=np.float32), CASES[name]
    result = transform(lambda x, i: case(ca, x, i))(ca.asarray(x), ca.asarray(INDICES))
    np.testing.assert_array_equal(result.get(), case(np, x, INDICES))


def test_a_loop_refuses_an_index_below_the_range():
    with pytest.raises(IndexError):
        in_a_loop(ca, ca.arange(5, dtype="float32"), ca.asarray(INDICES - 1))
