"""A jitted function that changes Python's state, or that cannot be watched, runs its Python in every call."""

import collections
import copy
import dataclasses
import functools
import gc
import io
import operator
import sys
import types

import numpy as np
import pyopencl as cl
import pytest
from helpers import Tally, assert_same, counting, sample
from random_programs import SHAPE, random_program
from scripts import load

import clarrays as ca
from clarrays import interop

pytestmark = pytest.mark.filterwarnings("ignore:jit:RuntimeWarning")

# Each call of `f` gives another result, or leaves something else for the next.
STATEFUL = {
    "a position": """
        cache = types.SimpleNamespace(k=ca.zeros((9, 3), "f4"), pos=0)
        def f(x):
            cache.k[cache.pos] = x
            cache.pos += 1
            return cache.k * x""",
    "a count, raised first": "t = 0\ndef f(x):\n    global t\n    t += 1\n    return x * float(t)",
    "a count in a closure": """
        def make(t=0):
            def f(x):
                nonlocal t
                t = t + 1
                return x * float(t)
            return f
        f = make()""",
    "a constructor, called by a class method": """
        class Step:
            count = 0
            def __init__(self): Step.count += 1
            @classmethod
            def next(cls): return cls().count
        step = Step()
        def f(x): return x * float(step.next())""",
    "a growing list": "a = []\ndef f(x):\n    a.append(1)\n    return x * float(len(a))",
    "a list of arrays": "a = []\ndef f(x):\n    a.append(x * 2.0)\n    return sum(a, x)",
    "a shrinking list": "a = [1.0, 2.0, 3.0, 4.0, 5.0]\ndef f(x): return x * a.pop()",
    "a replaced array": """
        state = {"h": ca.ones(3, "f4")}
        def f(x):
            state["h"] = state["h"] * 2.0
            return x * state["h"]""",
    "an array made once": """
        class C:
            @functools.cached_property
            def w(self): return ca.ones(3, "f4") * 2.0
        c = C()
        def f(x): return x * c.w""",
    "a NumPy array": "a = np.ones(3, 'f4')\ndef f(x):\n    a[1] += 1\n    return x * a",
    "an attribute that is set by force": """
        class C: pass
        c = C(); c.n = 0
        def f(x):
            object.__setattr__(c, "n", c.n + 1)
            return x * float(c.n)""",
    "a draw through the array API": """
        a = np.ones(3); np.random.seed(0)
        def f(x): return x * a.__array_namespace__().random.rand()""",
    "an attribute of a transformed function": """
        inner = ca.vmap(lambda x: x)
        inner.steps = itertools.count(1.0)
        def f(x): return inner(x) * next(inner.steps)""",
    "a layer that is reached as a leaf": """
        class Dropout:
            rng = np.random.default_rng(1)
            def __call__(self, x): return x * self.rng.random(3, "f4")
        model = dataclasses.make_dataclass("Model", ["first"])(Dropout())
        def f(x): return ca.tree.leaves(model)[0](x)""",
    "a generator": "rng = np.random.default_rng(1)\ndef f(x): return x * rng.random(3, 'f4')",
    "a generator's method": "draw = np.random.RandomState(1).rand\ndef f(x): return x * draw()",
    "spawned generators": "s = np.random.SeedSequence(1)\n"
    "def f(x): return x * np.random.default_rng(s.spawn(1)[0]).random()",
    "NumPy's shared generator": "np.random.seed(1)\ndef f(x): return x * np.random.rand()",
    "SciPy's draws": "np.random.seed(1)\ndef f(x): return x * float(scipy.stats.norm.rvs())",
    "Python's generator": "random.seed(1)\ndef f(x): return x * random.random()",
    "reseeding": """
        def f(x):
            before = ca.random.random(3, "f4")
            ca.random.seed(5)
            return before * ca.random.random(3, "f4")
        ca.random.seed(1)""",
    "a full window": "q = collections.deque([0.0] * 3, 3)\ndef f(x):\n    q.append(x * 2.0)\n    return sum(q)",
    "a context variable": "v = contextvars.ContextVar('v')\ndef f(x):\n    v.set(v.get(0) + 1)\n    return x * v.get()",
    "an attribute that is an item": """
        class D(dict): __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__
        d = D(n=0)
        def f(x):
            d.n = len(str(d))
            d["m" * d.n] = 0
            return x * d.n""",
    "an open file": "file = io.StringIO('1\\n2\\n3\\n4')\ndef f(x): return x * float(file.readline())",
    "a file's next line": "file = io.StringIO('1\\n2\\n3\\n4')\ndef f(x): return x * float(next(file))",
    "an iterator": "steps = itertools.count(1.0)\ndef f(x): return x * next(steps)",
}


@pytest.fixture
def x():
    return ca.asarray([1, 2, 4], "float32")


@pytest.mark.parametrize("name", STATEFUL)
def test_a_function_that_changes_what_it_reads(name, x):
    def results(transform):
        function = transform(load(STATEFUL[name])["f"])
        return [function(x).tolist() for _ in range(4)]

    assert results(ca.jit) == results(lambda f: f)


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "name", ["a count, raised first", "a shrinking list", "a generator", "a NumPy array", "an iterator"]
)
def test_state_advances_once_under_a_gradient(name, x):
    def results(transform):
        function = transform(load(STATEFUL[name])["f"])
        return [ca.grad(lambda x: function(x).sum())(x).tolist() for _ in range(3)]

    assert results(ca.jit) == results(lambda f: f)


def test_a_function_that_is_first_called_under_a_gradient_is_fused_afterwards(x):
    gradient = ca.grad(ca.jit(lambda x: ca.tanh(x * 2 + 1).sum()))
    gradient(x)
    with ca.profile() as p:
        assert_same(gradient(x), 2 / np.cosh(x.get() * 2 + 1) ** 2, ulps=4, scale=1)
    assert len(p.kernels) <= 4


def test_an_attribute_with_a_computed_name_is_written_in_every_call(x):
    class State:
        def __setattr__(self, name, value):
            object.__setattr__(self, "_" + name, value)

    @ca.jit
    def step(x):
        state.mode = "train"
        return x * 2.0

    state = State()
    for _ in range(4):
        state.mode = "eval"
        step(x)
        assert state._mode == "train"


def test_lines_that_are_printed_to_a_file_are_all_written(x):
    log = io.StringIO()
    step = ca.jit(lambda x: (print("step", file=log), x * 2.0)[1])
    for _ in range(4):
        step(x)
    assert log.getvalue() == "step\n" * 4


def test_a_generator_of_ours_cannot_be_copied():
    rng = ca.random.default_rng(0)
    with pytest.raises(TypeError, match="generator's state"):
        ca.jit(lambda: copy.copy(rng).random())()


def test_a_position_that_is_reset_and_a_time_that_is_summed(x):
    world = load(STATEFUL["a position"])
    jitted = ca.jit(world["f"])
    for _ in range(2):
        world["cache"].pos = 0
        jitted(x)
        assert world["cache"].pos == 1
    clock = types.SimpleNamespace(t=0.0)

    @ca.jit
    def step(x, dt):
        clock.t += dt
        return x * clock.t

    assert [step(x, 0.5).tolist()[0] for _ in range(3)] == [0.5, 1, 1.5] and type(clock.t) is float


def test_writes_that_are_never_read_happen_in_each_call(x):
    class Model:
        __slots__ = ("calls", "rate")

    state, counts, model, host = {"step": 0}, collections.Counter(), Model(), np.zeros(2)
    log, rows, seen, model.calls = [], collections.deque(), set(), 0

    @ca.jit
    def step(x, rate):
        state["step"] += 1
        counts.update("a")
        model.calls += 1
        model.rate = state["rate"] = rate
        host[0] += rate
        log.append((x.sum() * rate, 2 * rate, x[1:]))
        rows.append(rate)
        seen.add(len(seen))

    for rate in (1.0, 2.0, 3.0, 4.0, 5.0):
        step(x, rate)
        assert (type(model.rate), model.rate, type(state["rate"]), state["rate"]) == (float, rate) * 2
    assert state["step"] == counts["a"] == model.calls == len(seen) == 5 and host[0] == 15
    assert [(total.item(), type(rate), rate) for total, rate, _ in log] == [(7 * n, float, 2 * n) for n in range(1, 6)]
    assert list(map(type, rows)) == [float] * 5
    x += 1
    assert [view.tolist() for *_, view in log] == [[3, 5]] * 5


@pytest.mark.parametrize("write", ["c.k = 1", "c.__dict__['k'] = 1", "setattr(c, 'k', 1)", "vars(c).update(k=1)"])
def test_a_write_of_the_value_that_was_there_is_not_lost(write, x):
    world = load(f"c = types.SimpleNamespace(k=1)\ndef f(x): {write}")
    jitted = ca.jit(world["f"])
    for old in (1, 1, 2, 2, 1, 3):
        world["c"].k = old
        jitted(x)
        assert world["c"].k == 1


def test_later_calls_are_not_followed_and_compile_nothing(x):
    state, data, hooks = {"step": 0, "h": x}, ca.arange(400, dtype="float32"), Tally()
    expected, rows = x.get(), data.copy()

    class Spy:
        def __str__(self):
            return str(sys.gettrace())

    @ca.jit
    def step(row, rate):
        print(Spy(), end="", file=hooks)
        state["step"] += 1
        state["h"] = state["h"] * rate + row * state["step"] + data[4 * state["step"] :][:3]

    for n in range(1, 20):
        with ca.profile() as p:
            step(rows[8 * n :][:3], 1 / (n + 1))
        expected = expected * (1 / (n + 1)) + data.get()[8 * n :][:3] * n + data.get()[4 * n :][:3]
        assert len(p.kernels) == 1 and (n == 1 or not p.compiles)
    assert_same(state["h"], expected, ulps=8)
    assert set(hooks[2:]) == {str(sys.gettrace())}
    assert len(step._traces._single_use._compiled) <= 2


def test_a_cache_that_is_filled_once_ends_in_a_replay(x):
    cache, runs = {}, Tally()

    @ca.jit
    def scaled(x):
        print(file=runs)
        if "w" not in cache:
            cache["w"], cache["spare"] = x * 2, ca.empty(3)
        return x * cache["w"]

    assert [scaled(x).tolist() for _ in range(5)] == [[2, 8, 32]] * 5 and len(runs) == 1 + 2
    cache["spare"][...] = 1
    assert cache["spare"].tolist() == [1, 1, 1]


def test_a_mode_that_changes_nothing_is_replayed(x):
    net, runs = types.SimpleNamespace(training=True, steps=0), Tally()

    @ca.jit
    def forward(x):
        print(file=runs)
        if net.training:
            net.steps += 1
        return x * 2

    for net.training in [True] * 20 + [False] * 5:
        forward(x)
    assert (net.steps, len(runs)) == (20, 20 + 2)


def test_new_objects_are_each_calls_own(x):
    jitted = ca.jit(lambda: (np.zeros(2), set()))
    for _ in range(3):
        zeros, members = jitted()
        assert zeros.tolist() == [0, 0] and not members
        zeros[0] = 1
        members.add(1)
    world = load("""
        @dataclasses.dataclass
        class Result:
            y: object
            def __post_init__(self): self.notes, self.twice = [], self.y * 2""")
    jitted = ca.jit(world["Result"])
    for _ in range(3):
        result = jitted(x)
        assert (result.notes, result.twice.tolist()) == ([], [2, 4, 8])
        result.notes.append(1)
    pull_back = ca.jit(lambda x: ca.vjp(lambda w: w * x, x + 1)[1])
    for _ in range(3):
        y = x.copy()
        pullback = pull_back(y)
        y += 1
        assert pullback(ca.ones(3, "float32"))[0].tolist() == [1, 2, 4]


@pytest.mark.slow
@pytest.mark.parametrize("under_a_gradient", [False, True])
def test_what_is_stored_and_never_read_is_real(under_a_gradient, x):
    world = load("c, q, by_rate = types.SimpleNamespace(), collections.deque([0], 1), {}")
    c, q, by_rate = world["c"], world["q"], world["by_rate"]

    @ca.jit
    def function(w, rate, mask):
        c.rate, c.mask = rate, mask
        q.append(mask * 2)
        by_rate[rate] = None
        return (w * rate).sum()

    for _ in range(3):
        (ca.grad(function) if under_a_gradient else function)(x + 1, 0.5, x)
        assert (c.rate, c.mask.tolist(), q.pop().tolist()) == (0.5, [1, 2, 4], [2, 4, 8])
        q.append(0)
        assert [(x * rate).tolist() for rate in by_rate] == [[0.5, 1, 2]]


def test_what_came_before_an_error_has_happened(x):
    state, batches = {"h": x}, iter([1, 2])

    @ca.jit
    def step(total):
        total += 1
        state["h"] = state["h"] * 2
        return next(batches)

    total = ca.zeros(3, "float32")
    assert [step(total), step(total)] == [1, 2]
    with pytest.raises(StopIteration):
        step(total)
    assert (total.tolist(), state["h"].tolist()) == ([3, 3, 3], [8, 16, 32])


def test_updates_in_place_need_no_python(x, replays_only):
    @ca.jit
    def descend(weights, layers, model):
        for place in range(2):
            weights[f"w{place}"] -= 1
            layers[place] -= 1
        model.w -= 1

    arrays = [x.copy() for _ in range(5)]
    model = dataclasses.make_dataclass("Model", ["w"])(arrays[4])
    for _ in range(3):
        descend({"w0": arrays[0], "w1": arrays[1]}, arrays[2:4], model)
    assert [each.tolist() for each in arrays] == [[-2, -1, 1]] * 5


def test_a_warm_up_ends_in_a_replay(x):
    state, runs = types.SimpleNamespace(steps=0), Tally()

    @ca.jit
    def warming(x):
        print(file=runs)
        if state.steps < 5:
            state.steps += 1
        return x * state.steps

    assert [warming(x).tolist()[0] for _ in range(60)] == [1, 2, 3, 4] + [5] * 56
    assert len(runs) < 35


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", [1, 2])
def test_random_programs(seed):
    program, rng = random_program(seed, 6), np.random.default_rng(seed)
    jitted = counting(lambda *arrays: program(ca, *arrays))
    for _ in range(3):
        hosts = [sample(rng, SHAPE, "float64") for _ in range(3)]
        arrays = list(map(ca.asarray, hosts))
        for ours, theirs in zip([*jitted(*arrays), *arrays], [*program(np, *hosts), *hosts], strict=True):
            assert_same(ours, theirs, ulps=1e4, scale=1)


def test_arguments_that_share_memory(x):
    def update(a, b):
        a += 1
        b[...] = a * 2
        return a + b

    for views in (lambda u: (u[:, 0], u[:, 1]), lambda u: (u[0], u[0]), lambda u: (u[1:], u[:-1])):
        jitted, ours, theirs = counting(update), ca.ones((3, 3), "float32"), np.ones((3, 3), "float32")
        for _ in range(3):
            assert_same(jitted(*views(ours)), update(*views(theirs)))
            assert_same(ours, theirs)
    counting(operator.iadd)(x[1:], x[:-1])
    assert x.tolist() == [1, 3, 6]


def test_loops_checks_and_draws_in_a_trace_that_serves_one_call(x):
    def function(rng, x, i):
        noise = rng.random(3, "float32")
        return ca.scan(lambda c, _: (c * 0.5 + noise, c), x, length=200)[0][i], x[i : i + 2], x

    jitted, ours, theirs = counting(function), ca.random.default_rng(1), ca.random.default_rng(1)
    for i in (0, 1, 1, 0):
        found, expected = jitted(ours, x, ca.asarray(i)), function(theirs, x, ca.asarray(i))
        assert_same(found[0], expected[0].get(), ulps=4)
        assert found[1].tolist() == expected[1].tolist() and found[2] is x
    with pytest.raises(IndexError):
        jitted(ours, x, ca.asarray(3))
    assert len(jitted._traces._single_use._compiled) == 1


def test_no_memory_is_kept_or_spent_on_temporaries():
    x = ca.ones(10**5, "float32")
    jitted = counting(ca.grad(lambda x: ca.tanh(x * 2 + 1)[x > 0].sum()))
    gc.collect()
    before = ca.memory_info()["used"]
    for _ in range(4):
        with ca.profile() as p:
            jitted(x)
        assert len(p.kernels) == 1 and p.peak_bytes < 1.5 * x.nbytes
    assert ca.memory_info()["used"] == before


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_a_pyopencl_kernel_runs_in_its_turn(x):
    shared = ca.ones(3, "float32")
    theirs, queue = interop.to_pyopencl(shared), interop.queue()
    source = "kernel void triple(global float *x) { x[get_global_id(0)] *= 3; }"
    triple = cl.Kernel(cl.Program(queue.context, source).build(), "triple")

    @ca.jit
    def step(x):
        shared[...] += 1
        triple(queue, (3,), None, theirs.data)
        return x * shared

    assert [step(x).tolist()[0] for _ in range(4)] == [6, 21, 66, 201]


def test_an_import_that_failed_is_tried_again(tmp_path, monkeypatch):
    def f(x):
        try:
            from optional_settings import factor
        except ImportError:
            factor = 2.0
        return x * factor

    jitted, x = ca.jit(f), ca.ones(3, "float32")
    assert [jitted(x).tolist()[0] for _ in range(3)] == [2, 2, 2]
    (tmp_path / "optional_settings.py").write_text("factor = 3.0")
    monkeypatch.syspath_prepend(tmp_path)
    assert jitted(x).tolist()[0] == 3
    del sys.modules["optional_settings"]


def test_a_caches_counts_and_a_classes_special_members_are_read_anew(x):
    class Model:
        __rates__ = [1.0]  # noqa: RUF012

    square = functools.cache(lambda n: n * n)
    counted, rated = ca.jit(lambda a: a * square.cache_info().hits), ca.jit(lambda a: a * vars(Model)["__rates__"][0])
    for turn in range(4):
        square(2)
        Model.__rates__[0] = float(turn)
        assert counted(x).tolist() == rated(x).tolist() == (x * turn).tolist()


def _in_a_loop(f):
    return lambda g: ca.fori_loop(0, 2, lambda _, carry: f(g), g)


@pytest.mark.parametrize("transform", [ca.jit, _in_a_loop, lambda f: ca.jit(_in_a_loop(f))])
@pytest.mark.parametrize("writes_inside", [False, True])
def test_a_pullback_keeps_the_values_that_it_saved(transform, writes_inside, x):
    w = x.copy()
    y, pullback = ca.vjp(lambda v: v * w, x)

    def step(g):
        if writes_inside:
            w[...] += 1
        return pullback(g)[0]

    f = transform(step)
    for _ in range(3):
        assert f(x).tolist() == (x * x).tolist()
        w += 1
        y -= 1


def test_a_numpy_array_that_is_used_and_returned_is_each_calls_own(x):
    @ca.jit
    def f(a):
        grid = np.ones(3, "float32")
        return a * grid, grid

    grids = [f(x)[1] for _ in range(3)]
    grids[0] *= 5
    assert [grid[0] for grid in grids] == [5, 1, 1]


def test_rare_ways_to_a_changing_value(x):
    class Pair(collections.namedtuple("Pair", "w")):
        first: int

    names, pair = {**vars(np)}, Pair(x)
    functions = [
        ca.jit(eval(compile("lambda a: a * K", "<formula>", "eval"), names)),
        ca.jit(lambda a: ca.grad(lambda p: (p.w * a * p.k).sum())(pair).w),
        ca.jit(lambda a: a * (len(Pair.__annotations__) - 1)),
    ]
    for k in range(1, 5):
        names["K"] = pair.k = Pair.__annotations__[str(k)] = k
        assert [f(x).tolist() for f in functions] == [(x * k).tolist()] * 3


def test_a_generator_is_restarted_in_each_call():
    rng = ca.random.default_rng(0)
    state, outer = rng.__getstate__(), ca.random.default_rng(1)

    def draws():
        rng.__setstate__(state)
        seed = [1]
        ca.random.seed(seed)
        seed[0] = 2
        inner = ca.random.default_rng(5)
        inner.__setstate__(state)
        outer.__init__(3)
        return rng.random(3), ca.random.rand(3), inner.random(3), outer.random(3)

    f = ca.jit(draws)
    for _ in range(3):
        assert [x.tolist() for x in (*f(), outer.random(3))] == [x.tolist() for x in (*draws(), outer.random(3))]


def test_a_sparse_array_is_given_the_values_that_it_has(x):
    matrix = ca.sparse.csr_array(np.eye(3, dtype="float32"))
    matrix.data = x
    f = ca.jit(lambda values: setattr(matrix, "data", values))
    for values in (x, x, 2 * x, x):
        f(values)
        assert matrix.data.tolist() == values.tolist()


def test_changes_that_python_and_numpy_make_unseen(x):
    first, second = type("First", (), {}), type("Second", (), {})
    child, grid = type("Child", (first,), {"shape": [1]}), types.SimpleNamespace()
    own, record = child(), np.array([(1, 2)], [("k", "f4"), ("j", "f4")])
    loose = type("Loose", (str,), {"__eq__": lambda *_: True, "__hash__": lambda _: 0})
    own.exp, grid.name = lambda: 1.0, loose("a")
    numbers = [
        lambda: record[0]["k"],
        lambda: 1 + isinstance(own, second),
        lambda: np.shape(own)[0],
        lambda: np.exp(own),
    ]
    functions = [functools.partial(ca.jit(lambda a, number=number: a * number()), x) for number in numbers]
    named = ca.jit(lambda a, name: a * (1 + name.isupper()))
    functions.append(lambda: named(x, grid.name))
    assert [f().tolist() for f in functions * 3] == [[1, 2, 4]] * 15
    record.dtype.names, child.__bases__, child.shape[0] = ("j", "k"), (second,), 2
    own.exp, grid.name = lambda: 2.0, loose("A")
    assert [f().tolist() for f in functions] == [[2, 4, 8]] * 5


def test_a_generator_that_is_seeded_inside_and_drawn_from_by_a_rule(x):
    def loss(a):
        rng = ca.random.default_rng(0)
        return ca.elementwise("x", lambda g: g * rng.random(g.shape, ca.float32))(a).sum()

    gradient = ca.grad(ca.jit(loss))
    assert [gradient(x).tolist() for _ in range(3)] == [ca.grad(loss)(x).tolist()] * 3


def test_changes_of_names_alone(x):
    def scale(*, a=1, b=2):
        return a

    settings, module = type("Settings", (), {}), types.ModuleType("settings")
    settings.first, record = 2, np.dtype([("a", "f4"), ("b", "f4")])
    numbers = [
        lambda: vars(settings).get("second", 1),
        lambda: scale(),
        lambda: getattr(module, "k", 1),
        lambda: 1 + record.names.index("a"),
    ]
    functions = [ca.jit(lambda a, number=number: a * number()) for number in numbers]
    assert [f(x).tolist() for f in functions * 3] == [[1, 2, 4]] * 12
    del settings.first
    settings.second, scale.__kwdefaults__, record.names = 2, {"b": 1, "a": 2}, ("b", "a")
    module.__getattr__ = lambda name: 2
    assert [f(x).tolist() for f in functions] == [[2, 4, 8]] * 4


def test_a_submodule_that_is_imported_again(x, tmp_path, monkeypatch):
    @ca.jit
    def f(a):
        import rates_package.rates

        return a * rates_package.rates.RATE

    (tmp_path / "rates_package").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    for rate in (2, 30):
        (tmp_path / "rates_package/rates.py").write_text(f"RATE = {rate}")
        assert [f(x).tolist() for _ in range(3)] == [(x * rate).tolist()] * 3
        del sys.modules["rates_package.rates"]
    del sys.modules["rates_package"]
