"""Plans as data, operations with several results, the stack of transforms, and nested traces."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same

import clarrays as ca
from clarrays._core.follower import Follower
from clarrays._core.plan_cache import plan_for
from clarrays._core.stack import beneath, run_in
from clarrays._core.storage import Mark
from clarrays._core.trace import Trace
from clarrays._core.views import storage_of
from clarrays._primitives.sort.op import Sort
from clarrays._runtime.launches import BufferOf, Scratch


def test_only_the_core_touches_the_parts_of_an_array():
    package = Path(ca.__file__).parent
    outside = [path for path in package.rglob("*.py") if path.parent.name != "_core"]
    assert len(outside) > 100
    assert not [
        path for path in outside if re.search(r"(?<!self)\._(storage|layout|offset)\b", path.read_text("utf-8"))
    ]


def test_a_plan_lists_the_launches_that_a_call_makes(each_form, rng):
    x = ca.asarray(rng.random(100_003, np.float32))
    launches = plan_for(Sort(gives_order=True, descending=False), [x], [None]).launches
    with ca.profile() as profile:
        ca.argsort(x)
    assert len(launches) == len(profile.kernels) > 4
    arguments = [argument for launch in launches for argument in launch.arguments]
    assert {BufferOf(0), BufferOf(1)} <= set(arguments) and Scratch in map(type, arguments)


@pytest.mark.parametrize("name", ["divmod", "modf", "frexp"])
def test_two_results_take_one_launch(each_form, rng, name):
    hosts = [rng.normal(size=(301, 7)).astype(np.float32) for _ in range(getattr(np, name).nin)]
    arrays = [ca.asarray(host) for host in hosts]
    with ca.profile() as profile:
        results = getattr(ca, name)(*arrays)
    assert len(profile.kernels) == 1
    for ours, theirs in zip(results, getattr(np, name)(*hosts), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("wrap", [lambda f: f, ca.jit], ids=["eager", "jit"])
def test_two_results_may_overwrite_their_inputs_under_a_mask(rng, wrap):
    def divide(xp, x, y):
        xp.divmod(x[1:], y[1:], out=(y[1:], x[:-1]), where=y[1:] > 2)
        return x, y

    hosts = rng.integers(1, 9, (2, 3001))
    results = wrap(lambda x, y: divide(ca, x, y))(*map(ca.asarray, hosts))
    for ours, theirs in zip(results, divide(np, *hosts), strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("weights", [(1, 0), (0, 1), (2, 3)])
def test_gradients_flow_from_either_result(rng, weights):
    def mixed(x, y):
        return sum(weight * part for weight, part in zip(weights, ca.divmod(x, y), strict=True) if weight)

    x, y = rng.uniform(5, 9, 40), rng.uniform(1, 2, 40)
    gradients = ca.grad(lambda x, y: mixed(x, y).sum(), (0, 1))(x, y)
    assert_same(gradients[0], np.full(40, float(weights[1])))
    assert_same(gradients[1], -weights[1] * (x // y))


class Spy(Follower):
    def __init__(self, seen, name, x):
        super().__init__()
        self.seen, self.name = seen, name
        self._mark(storage_of(x), Mark(self))

    def apply(self, op, inputs, outs, below):
        self.seen.append((self.name, str(op)))
        return below(op, inputs, outs)


def test_a_call_passes_the_transforms_from_the_innermost_out():
    x, seen = ca.ones(3, "float32"), []
    result = Spy(seen, "outer", x).run(lambda: Spy(seen, "inner", x).run(lambda: -x))
    assert seen == [("inner", "negative"), ("outer", "negative")]
    assert result.tolist() == [-1, -1, -1]


def test_a_rule_is_seen_only_by_the_transforms_outside_its_own():
    x, seen = ca.ones(3, "float32"), []
    outer, own, inner = (Spy(seen, name, x) for name in ("outer", "own", "inner"))
    outer.run(lambda: own.run(lambda: inner.run(lambda: beneath(own, ca.square, x))))
    assert seen == [("outer", "square")]


def test_a_nested_trace_reads_values_from_outside_it():
    real = ca.arange(4, dtype="float32")

    @ca.jit
    def outer(x, scale):
        doubled, inner = x * 2, Trace()
        made = run_in(inner, lambda: doubled * scale + real)
        with pytest.raises(TypeError, match="escaped"):
            made + 1
        assert [str(step.op) for step in inner.steps] == ["multiply", "add"]
        assert [str(step.op) for step in inner.parent.steps] == ["multiply"]
        assert list(inner.captured) == [storage_of(doubled), inner.parent.captured[storage_of(real)]]
        return doubled + real

    assert outer(real, 3.0).tolist() == [0, 3, 6, 9]
