"""Eager calls whose launches come from a recording of the planner, with other sizes filled in."""

import numpy as np
import pytest

import clarrays as ca
from clarrays._codegen.c_types import CType
from clarrays._core import patterns, plan_cache
from clarrays._core.direct_calls import direct_call


def shifted(xp, a, x, i, j):
    x[:i] += x[j : i + j]
    return x


def trailing(xp, a, x, i, j):
    a[i:, j:] -= xp.outer(a[i:, j - 1], x[j : a.shape[1]] % 2)
    a %= 5
    return a


STATEMENTS = {
    "shifted": shifted,
    "dot": lambda xp, a, x, i, j: a[i, :j] @ a[:j, i],
    "matrix-vector": lambda xp, a, x, i, j: a[i:, :j] @ x[:j],
    "product into a view": lambda xp, a, x, i, j: xp.matmul(a[i:, :j], x[:j], out=x[1000 : 1301 - i]),
    "vector-matrix": lambda xp, a, x, i, j: a[:j, i] @ a[:j, i:],
    "sum": lambda xp, a, x, i, j: x[i : i + 60 * j].sum(),
    "trailing": trailing,
    "columns": lambda xp, a, x, i, j: a[i:, :j].max(axis=0),
    "rows": lambda xp, a, x, i, j: a[:i, j::2].sum(axis=1, keepdims=True),
    "argmin": lambda xp, a, x, i, j: a[i:, j].argmin(),
    "transposed": lambda xp, a, x, i, j: a[:i, :j].T * a[:j, :i],
    "reversed": lambda xp, a, x, i, j: x[i::-1] - x[j : j + i + 1],
    "stack": lambda xp, a, x, i, j: a[:i, None, :3] + a[None, :j, 3:6],
}


@pytest.fixture
def served(monkeypatch):
    """Checks every call that a recording serves against the planner's own, and counts them."""
    found, call_for = [], patterns.Pattern.call_for

    def checked(self, signatures):
        if call := call_for(self, signatures):
            planned = direct_call(self._plan(signatures), has_out=self._has_out)
            assert call.args == planned.args and call.func.__code__ is planned.func.__code__
            assert [x for x in cells(call) if hasattr(x, "pace")] == [x for x in cells(planned) if hasattr(x, "pace")]
            found.append(call)
        return call

    def cells(call):
        return [cell.cell_contents for cell in call.func.__closure__]

    plan_cache.forget_plans()
    monkeypatch.setattr(patterns.Pattern, "call_for", checked)
    return found


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", STATEMENTS)
def test_new_sizes_get_the_launches_that_the_planner_would_give(name, served, each_form, rng):
    hosts = [rng.integers(0, 5, shape).astype(np.float32) for shape in [(301, 301), 19_001]]
    arrays = [ca.asarray(x) for x in hosts]
    for i, j in [*rng.integers(1, 300, (120, 2)).tolist(), *rng.integers(1, 9, (30, 2)).tolist()]:
        hosts[1][:600] %= 5
        arrays[1][:600] %= 5
        expected, result = STATEMENTS[name](np, *hosts, i, j), STATEMENTS[name](ca, *arrays, i, j)
        np.testing.assert_array_equal(result.get(), expected, strict=True)
    is_tiled = name == "vector-matrix" and arrays[0].device._capabilities.is_serial
    assert len(served) > 20 or is_tiled


def test_a_pattern_refuses_what_the_planner_does(served):
    x, frozen = ca.ones(100, ca.float32), ca.ones(100, ca.float32)
    frozen.flags.writeable = False
    for n in range(20, 60):
        x[:n] += x[40 : 40 + n] * 0
        x[:n] @ x[:n]
    assert served
    with pytest.raises(ValueError, match="broadcast"):
        x[:70] += frozen[:71]
    with pytest.raises(ValueError, match="read-only"):
        frozen[:70] += x[:70]
    with pytest.raises(ValueError, match="do not fit"):
        x[:70] @ x[:71]
    assert x.tolist() == frozen.tolist() == [1] * 100


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_scalars_are_packed_as_numpy_converts_them(dtype):
    for value in [0, -7, 2**24 + 1, 2**53 + 1, 2**31, 2**70, 0.1, -0.0, 1e-42, 3.4028235e38, 1e300, np.inf, np.nan]:
        with np.errstate(all="ignore"):
            try:
                expected = np.dtype(dtype).type(value).tobytes()
            except (OverflowError, ValueError) as error:
                with pytest.raises(type(error)):
                    CType(np.dtype(dtype)).pack(value)
            else:
                assert CType(np.dtype(dtype)).pack(value) == expected


def test_an_observed_function_may_make_direct_calls():
    for length in range(20, 40):
        queue = ca.ones(1).device._queue
        queue.launches_left_in_batch = 500
        ca.apply_along_axis(lambda line: line.sum(), 1, ca.ones((100, length), ca.float32))
        assert queue.launches_left_in_batch > 490


def test_a_layout_that_is_in_use_outlives_many_others():
    x = ca.ones(50_000, ca.float32)
    row = x[:7]
    for n in range(8, len(x)):
        x[:n]
    assert x[:7]._layout is row._layout
