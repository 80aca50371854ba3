"""A jitted call gives eager's result, whatever has changed around the function, and watches nothing else."""

import collections
import copy
import gc
import logging
import sys
import textwrap
import time
import tracemalloc
import types
import warnings

import numpy as np
import pytest

import clarrays as ca

pytestmark = pytest.mark.filterwarnings("error:jit:RuntimeWarning")

IMPORTS = """
import argparse, array, collections, contextlib, contextvars, copy, dataclasses, enum, functools, itertools, operator
import io, os, random, sys, threading, types, weakref
import numpy as np, scipy.stats, clarrays as ca
"""
# Each defines `f(x)`, and the statement after "---" changes its result. `ARGUMENTS` are passed after `x`.
CHANGES = {
    "super": """
        class Base:
            def forward(self, x): return x * (2.0 if self.training else 3.0)
        class Net(Base):
            training = True
            def forward(self, x): return super().forward(x) + 1.0
        net = Net()
        def f(x): return net.forward(x)
        --- net.training = False""",
    "a cleared cache": """
        k = 2.0
        @functools.cache
        def scale(): return k
        scale()
        def f(x): return x * scale()
        --- k = 3.0; scale.cache_clear()""",
    "a bounded cache, cleared and filled again": """
        k = 2.0
        @functools.lru_cache(4)
        def scale(n): return k * n
        scale(1)
        def f(x): return x * scale(1)
        --- k = 3.0; scale.cache_clear(); scale(1)""",
    "replaced defaults": """
        def f(x, k=2.0): return x * k
        --- f.__defaults__ = (3.0,)""",
    "a keyword's default": """
        def f(x, *, k=2.0): return x * k
        --- f.__kwdefaults__["k"] = 3.0""",
    "a partial's changed keyword": """
        scaled = functools.partial(lambda x, k: x * k, k=2.0)
        def f(x): return scaled(x)
        --- scaled.keywords["k"] = 3.0""",
    "a base's attribute": """
        class Base: k = 2.0
        class Net(Base):
            k = 5.0
            def __call__(self, x): return x * super().k
        f = Net()
        --- Base.k = 3.0""",
    "slots": """
        class C: __slots__ = ("k",)
        c = C(); c.k = 2.0
        def f(x): return x * c.k
        --- c.k = 3.0""",
    "a dataclass with slots as an argument": """
        C = dataclasses.make_dataclass("C", ["k"], slots=True, eq=False)
        ARGUMENTS = [C(2.0)]
        def f(x, c): return x * c.k
        --- ARGUMENTS[0].k = 3.0""",
    "an equal argument": """
        C = dataclasses.make_dataclass("C", [("k", float, dataclasses.field(compare=False))], frozen=True)
        ARGUMENTS = [C(2.0)]
        def f(x, c): return x * c.k
        --- ARGUMENTS = [C(3.0)]""",
    "an attribute of a dict argument": """
        class D(dict): pass
        ARGUMENTS = [D(a=1.0)]; ARGUMENTS[0].k = 2.0
        def f(x, d): return x * d.k
        --- ARGUMENTS[0].k = 3.0""",
    "a static method": """
        k = 2.0
        class C:
            @staticmethod
            def g(x): return x * k
        def f(x): return C.g(x)
        --- k = 3.0""",
    "a class method": """
        class C:
            k = 2.0
            @classmethod
            def g(cls, x): return x * cls.k
        def f(x): return C().g(x)
        --- C.k = 3.0""",
    "an operator's closure": """
        def make():
            k = 2.0
            class C:
                def __rmul__(self, x): return x * k
            def change():
                nonlocal k
                k = 3.0
            return C(), change
        c, change = make()
        def f(x): return x * c
        --- change()""",
    "__getitem__": """
        class C:
            def __getitem__(self, name): return self.table[name]
        c = C(); c.table = {"k": 2.0}
        def f(x): return x * c["k"]
        --- c.table["k"] = 3.0""",
    "__getattr__": """
        class D(dict): __getattr__ = dict.__getitem__
        d = D(k=2.0)
        def f(x): return x * d.k
        --- d["k"] = 3.0""",
    "a bound method as an argument": """
        class C:
            def g(self, x): return x * self.k
        c = C(); c.k = 2.0; ARGUMENTS = [c.g]
        def f(x, g): return g(x)
        --- c.k = 3.0; ARGUMENTS = [c.g]""",
    "a property's result": """
        class C:
            @property
            def inner(self): return self._inner
        c = C(); c._inner = types.SimpleNamespace(k=2.0)
        def f(x): return x * c.inner.k
        --- c._inner.k = 3.0""",
    "a replaced method": """
        class C:
            def __call__(self, x): return x * 2.0
        c = C()
        def f(x): return c(x)
        --- C.__call__ = lambda self, x: x * 3.0""",
    "the called object's class": """
        class C:
            def __call__(self, x): return x * 2.0
        f = C()
        --- C.__call__ = lambda self, x: x * 3.0""",
    "new code": """
        def f(x): return x * 2.0
        --- f.__code__ = (lambda x: x * 3.0).__code__""",
    "getattr": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * getattr(c, 'K'.lower())\n--- c.k = 3.0",
    "a new attribute": "c = argparse.Namespace()\ndef f(x): return x * getattr(c, 'k', 2.0)\n--- c.k = 3.0",
    "vars": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * vars(c)['k']\n--- c.k = 3.0",
    "attrgetter": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * operator.attrgetter('k')(c)\n--- c.k = 3.0",
    "format": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * float('{0.k}'.format(c))\n--- c.k = 3.0",
    "asdict": """
        c = dataclasses.make_dataclass("C", ["k"])(2.0)
        def f(x): return x * dataclasses.asdict(c)["k"]
        --- c.k = 3.0""",
    "a copy": "c = argparse.Namespace(k=2.0)\ndef f(x): return x * copy.deepcopy(c).k\n--- c.k = 3.0",
    "match": """
        C = dataclasses.make_dataclass("C", ["k"]); c = C(2.0)
        def f(x):
            match c:
                case C(k=k): return x * k
        --- c.k = 3.0""",
    "get": "d = {}\ndef f(x): return x * d.get('k', 2.0)\n--- d['k'] = 3.0",
    "in": "d = {}\ndef f(x): return x * (2.0 + ('k' in d))\n--- d['k'] = 0",
    "keywords": "d = {'k': 2.0}\ndef f(x): return (lambda k: x * k)(**d)\n--- d['k'] = 3.0",
    "star": "a = [2.0]\ndef f(x): return x * (lambda *k: max(k))(*a)\n--- a.append(3.0)",
    "through *args": "a = [2.0]\ndef f(x): return x * (lambda *k, **n: max(*k))(a)\n--- a.append(3.0)",
    "a long list": "a = [1.0] * 3000\ndef f(x): return x * sum(a)\n--- a[2999] = 3.0",
    "objects in a list": """
        a = [types.SimpleNamespace(k=2.0) for _ in range(3)]
        def f(x): return x * sum([item.k for _, item in enumerate(a)])
        --- a[1].k = 3.0""",
    "a set": "s = {1}\ndef f(x): return x * float(sum(s))\n--- s.add(2)",
    "a deque": "q = collections.deque([2.0])\ndef f(x): return x * q[-1]\n--- q.append(3.0)",
    "an array.array": "a = array.array('d', [2.0])\ndef f(x): return x * a[0]\n--- a[0] = 3.0",
    "a ChainMap": "m = collections.ChainMap({}, {'k': 2.0})\ndef f(x): return x * m['k']\n--- m['k'] = 3.0",
    "a named tuple": "t = collections.namedtuple('T', 'a')([2.0])\ndef f(x): return x * t.a[0]\n--- t.a[0] = 3.0",
    "an enum": """
        Mode = enum.Enum("Mode", "a b"); mode = Mode.a
        def f(x): return x * float(mode.value)
        --- mode = Mode.b""",
    "a sign of zero": "k = 0.0\ndef f(x): return x * float(np.copysign(1, k))\n--- k = -0.0",
    "None for a freed array": "w = ca.ones(3, 'f4')\ndef f(x): return x if w is None else x * 2.0\n--- w = None",
    "a large NumPy array": "a = np.ones(400_000)\ndef f(x): return x * float(a.sum())\n--- a[-1] = 3",
    "part of a NumPy array": "a = np.ones((9, 9))\ndef f(x): return x * float(a[2:4, 1].sum())\n--- a[3, 1] = 3",
    "a default": "d = [2.0]\ndef f(x, *, d=d): return x * d[0]\n--- d[0] = 3.0",
    "a partial": "d = [2.0]\nf = functools.partial(lambda d, x: x * d[0], d)\n--- d[0] = 3.0",
    "a decorator": """
        @contextlib.contextmanager
        def scale(): yield k
        k = 2.0
        def f(x):
            with scale() as s: return x * s
        --- k = 3.0""",
    "a memoised object": """
        @functools.cache
        def settings(): return types.SimpleNamespace(k=2.0)
        def f(x): return x * settings().k
        --- settings().k = 3.0""",
    "singledispatch": "k = 2.0\nf = functools.singledispatch(lambda x: x * k)\n--- k = 3.0",
    "a weak reference": "c = argparse.Namespace(k=2.0); r = weakref.ref(c)\ndef f(x): return x * r().k\n--- c.k = 3.0",
    "a thread's own": "c = threading.local(); c.k = 2.0\ndef f(x): return x * c.k\n--- c.k = 3.0",
    "a context variable": "v = contextvars.ContextVar('v')\ndef f(x): return x * v.get(2.0)\n--- v.set(3.0)",
    "the environment": """
        patch.setenv("SOME_SCALE", "2")
        def f(x): return x * float(os.environ["SOME_SCALE"])
        --- patch.setenv("SOME_SCALE", "3")""",
    "an import inside": """
        module = types.ModuleType("some_settings"); module.k = 2.0; patch.setitem(sys.modules, "some_settings", module)
        def f(x):
            from some_settings import k
            return x * k
        --- module.k = 3.0""",
    "a frozen dataclass of arrays": """
        C = dataclasses.make_dataclass("C", ["w"], frozen=True); c = C(ca.ones(3, "f4"))
        def f(x): return x * c.w
        --- c = C(c.w * 3.0)""",
    "an equal frozen dataclass": """
        C = dataclasses.make_dataclass("C", [("k", float, dataclasses.field(compare=False))], frozen=True); c = C(2.0)
        def f(x): return x * c.k
        --- c = C(3.0)""",
    "an equal object": """
        class C:
            def __eq__(self, other): return True
            def __hash__(self): return 0
        c = C(); c.k = 2.0
        def f(x): return x * c.k
        --- c = C(); c.k = 3.0""",
    "a mapped attrgetter": """
        a = [types.SimpleNamespace(k=2.0)]
        def f(x): return x * sum(map(operator.attrgetter("k"), a))
        --- a[0].k = 3.0""",
    "an array of objects": "a = np.array([argparse.Namespace(k=2.0)])\ndef f(x): return x * a[0].k\n--- a[0].k = 3.0",
    "a mask": "a = np.ma.array([1.0, 2.0])\ndef f(x): return x * float(a.sum())\n--- a[0] = np.ma.masked",
    "a polynomial": "p = np.polynomial.Polynomial([1.0, 2.0])\ndef f(x): return x * float(p(2))\n--- p.coef[0] = 3",
    "a poly1d": "p = np.poly1d([1.0, 2.0])\ndef f(x): return x * float(p(2))\n--- p[0] = 3",
    "an event": "e = threading.Event()\ndef f(x): return x * (2.0 + e.is_set())\n--- e.set()",
    "a dict's view": "d = {'k': 2.0}; v = d.values()\ndef f(x): return x * sum(v)\n--- d['k'] = 3.0",
    "a weak dict": """
        c = argparse.Namespace(k=2.0); d = weakref.WeakValueDictionary(c=c)
        def f(x): return x * d["c"].k
        --- c.k = 3.0""",
    "globals()": "k = 2.0\ndef f(x): return x * globals()['k']\n--- k = 3.0",
    "eval": "k = 2.0\ndef f(x): return x * eval('k')\n--- k = 3.0",
    "a differentiated dict": """
        p = {"w": ca.ones(3, "f4")}
        def f(x): return ca.grad(lambda p: (p["w"] * p["w"] * x).sum())(p)["w"]
        --- old = p["w"]; p["w"] = old * 3.0""",
    "a custom rule": """
        k = 2.0
        g = ca.custom_vjp(lambda x: x); g.defvjp(lambda x: (x, None), lambda _, d: (d * k,))
        f = ca.grad(lambda x: g(x).sum())
        --- k = 3.0""",
    "after many constants": "k = 2.0\ndef f(x):\n"
    + "".join(f"    c.a{i} = {i}.5\n" for i in range(300))
    + "    return x * k\nc = argparse.Namespace()\n--- k = 3.0",
}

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
    "an open file": "file = io.StringIO('1\\n2\\n3\\n4')\ndef f(x): return x * float(file.readline())",
    "a file's next line": "file = io.StringIO('1\\n2\\n3\\n4')\ndef f(x): return x * float(next(file))",
    "an iterator": "steps = itertools.count(1.0)\ndef f(x): return x * next(steps)",
}


def load(source, patch=None):
    world = {"__name__": "a_users_script", "ARGUMENTS": [], "patch": patch}
    exec(IMPORTS + textwrap.dedent(source), world)
    return world


@pytest.fixture
def x():
    return ca.asarray([1, 2, 4], "float32")


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_outside_is_seen(name, x, monkeypatch):
    source, change = CHANGES[name].split("--- ")
    world = load(source, monkeypatch)
    jitted = ca.jit(world["f"])
    for _ in range(12):  # enough to be warned, if each call traced
        before = jitted(x, *world["ARGUMENTS"]).tolist()
    exec(change, world)
    assert jitted(x, *world["ARGUMENTS"]).tolist() == world["f"](x, *world["ARGUMENTS"]).tolist() != before


@pytest.mark.parametrize("name", STATEFUL)
def test_a_function_that_changes_what_it_reads(name, x):
    def results(transform):
        function = transform(load(STATEFUL[name])["f"])
        return [function(x).tolist() for _ in range(4)]

    assert results(ca.jit) == results(lambda f: f)


@pytest.mark.parametrize("name", ["a count, raised first", "a shrinking list", "a generator", "a NumPy array"])
def test_state_advances_once_under_a_gradient(name, x):
    def results(transform):
        function = transform(load(STATEFUL[name])["f"])
        return [ca.grad(lambda x: function(x).sum())(x).tolist() for _ in range(3)]

    assert results(ca.jit) == results(lambda f: f)


def test_what_cannot_be_repeated_is_refused_by_name(x):
    function = ca.jit(load(STATEFUL["an iterator"])["f"])
    with pytest.raises(TypeError, match="iterator `steps`"):
        ca.grad(lambda x: function(x).sum())(x)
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


@pytest.mark.parametrize("source", [lambda: np.random.default_rng().random(), lambda: time.perf_counter_ns() % 9973.0])
def test_entropy_and_clocks_are_read_in_each_call(source, x):
    jitted = ca.jit(lambda x: x * source())
    assert len({jitted(x).tolist()[0] for _ in range(4)}) > 1


def test_a_returned_numpy_array_is_each_calls_own():
    jitted = ca.jit(lambda: np.zeros(2))
    jitted()[0] = 1
    assert jitted().tolist() == [0, 0]


def test_only_what_ran_is_watched(x):
    images = [np.zeros((64, 1024)) for _ in range(50)]
    state = {"w": ca.ones(3, "float32"), "losses": [], "images": images, "table": np.ones((2000, 1000), "float32")}
    counts, traces, log = collections.Counter(), [], logging.getLogger("some.model")

    class Model:
        calls = 0

        def loss(self, x, state, row):
            self.calls += 1
            counts["loss"] += 1
            traces.append(f"{x.shape}")
            log.warning("tracing")
            if state["images"] and state.get("debug") and state["losses"] is not None:
                print(state["losses"], images)
            scale = np.random.default_rng(0).random() * len(images) * state["table"].shape[0]
            return (x * state["w"] * state["table"][row, : row + 2] * scale).sum() + ca.random.default_rng().random()

    model = Model()
    jitted = ca.jit(lambda x: ca.grad(model.loss)(x, state, 1))
    jitted(x)
    tracemalloc.start()
    for step in range(5):
        state["losses"].append(step)
        state["table"][0] = images[7][0] = step
        np.random.rand()
        jitted(x)
    ca.jit(lambda x: ca.grad(model.loss)(x, state, 1))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(traces) == 2 and peak < 4e6


def test_a_flag_that_goes_back_finds_its_trace(x):
    net, traces = types.SimpleNamespace(training=True), []
    jitted = ca.jit(lambda x: (traces.append(1), x * (2.0 if net.training else 3.0))[1])
    for step in range(6):
        net.training = step % 2 == 0
        assert jitted(x).tolist()[0] == 2 + step % 2
    assert len(traces) == 2


def test_a_function_that_keeps_retracing_names_the_cause(x):
    def warning(call):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for step in range(20):
                call(step)
        (only,) = caught
        assert only.filename == __file__
        return str(only.message)

    options = types.SimpleNamespace()
    reading, counting = ca.jit(lambda x: x * options.rate), ca.jit(lambda x, steps: x * float(steps))
    assert "`options.rate` keeps changing" in warning(lambda step: (setattr(options, "rate", step / 2), reading(x)))
    assert "argument `steps`" in warning(lambda step: counting(x, step))
    for name, cause in [("a count, raised first", "changes `t`"), ("a generator", "draws from `rng`")]:
        jitted = ca.jit(load(STATEFUL[name])["f"])
        assert cause in warning(lambda step, jitted=jitted: jitted(x))


def test_a_debugger_still_sees_the_functions_lines(x):
    lines, scale = [], [2.0]

    def function(x):
        return x * scale[0]

    def debugger(frame, event, argument):
        if frame.f_code is function.__code__:
            lines.append(event)
            return debugger

    before, jitted = sys.gettrace(), ca.jit(function)
    sys.settrace(debugger)
    try:
        jitted(x)
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    scale[0] = 3.0
    assert lines == ["call", "line", "return"] and jitted(x).tolist() == [3, 6, 12]


def test_a_frozen_dataclass_with_the_same_fields_keeps_its_trace(x):
    world = load("""
        C = dataclasses.make_dataclass("C", ["k"], frozen=True); c = C(2.0); traces = []
        def f(x): traces.append(1); return x * c.k""")
    jitted = ca.jit(world["f"])
    for _ in range(3):
        world["c"] = world["C"](2.0)
        jitted(x)
    assert len(world["traces"]) == 1


@pytest.mark.parametrize("read", [lambda path: (path.parent / "k").read_text(), lambda path: np.genfromtxt(path)])
def test_a_file_is_read_in_each_call(read, x, tmp_path):
    path = tmp_path / "k"
    jitted = ca.jit(lambda x: x * float(read(path)))
    for k in (2, 3):
        path.write_text(str(k))
        assert jitted(x).tolist()[0] == k


def test_what_the_garbage_collector_runs_is_not_the_functions_work():
    times, traces = [], []

    def note_time(phase, details):  # as profilers and Hypothesis do
        times.append(time.perf_counter())

    @ca.jit
    def litter(x):
        traces.append(None)
        return x + len(list(map(list, [()] * 5000)))

    gc.callbacks.append(note_time)
    try:
        for _ in range(3):
            assert litter(ca.zeros(2)).tolist() == [5000, 5000]
            gc.collect(0)
    finally:
        gc.callbacks.remove(note_time)
    assert len(traces) == 1
    assert gc.isenabled()
