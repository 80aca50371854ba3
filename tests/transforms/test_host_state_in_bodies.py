"""A body's Python runs once for all steps or examples, so one that would differ the second time is refused."""

import io
import sys

import pytest
from scripts import load

import clarrays as ca

TRANSFORMS = {
    "scan": lambda f, x: ca.scan(lambda c, _: (c, f(c)), x, length=3)[1][-1],
    "fori_loop": lambda f, x: ca.fori_loop(0, 1, lambda i, c: f(c), x),
    "while_loop": lambda f, x: ca.while_loop(lambda c: c[0] < 1, lambda c: (c[0] + 1, f(c[1])), (0, x))[1],
    "vmap": lambda f, x: ca.vmap(f)(x),
    "jit of vmap": lambda f, x: ca.jit(ca.vmap(f))(x),
    "vmap of jit": lambda f, x: ca.vmap(ca.jit(f))(x),
    "vmap of grad": lambda f, x: ca.vmap(ca.grad(f))(x) * x,
}
# The last line of each is the one at fault.
DRAWS = [
    "rng = np.random.default_rng(0)\ndef f(x): return x * rng.random()",
    "draw = np.random.RandomState(0).rand\ndef f(x): return x * draw()",
    "def f(x): return x * np.random.rand()",
    "def f(x): return x * np.random.default_rng().random()",
    "def f(x): return x * random.gauss(0, 1)",
    "def f(x): return x * random.SystemRandom().random()",
    "def f(x): return x * float(scipy.stats.norm.rvs())",
    "import scipy\ndef f(x): return x * float(scipy.stats.uniform.rvs())",
    "rngs = {'a': random.Random(0)}\ndef f(x): return x * sum(rng.random() for rng in rngs.values())",
    "def f(x): return x * random.Random().random()",
    "def f(x): return x * np.random.RandomState().rand()",
    "def f(x): return x * np.random.sample()",
    "c = argparse.Namespace(rng=random.Random(0))\ndef f(x): return x * operator.attrgetter('rng')(c).random()",
    "class C: pass\nc = C(); c.rng0 = random.Random(0); get = lambda: c\n"
    "def f(x, i=0): return x * getattr(get(), f'rng{i}').random()",
    "import weakref\nclass C: pass\nc = C(); c.rng = random.Random(0); parent = weakref.ref(c)\n"
    "def f(x): return x * parent().rng.random()",
    "import threading\nc = threading.local(); c.rng = random.Random(0); get = lambda: c\n"
    "def f(x): return x * get().rng.random()",
    "view = types.MappingProxyType({'a': random.Random(0)})\ndef f(x): return x * view['a'].random()",
    "v = contextvars.ContextVar('v', default=random.Random(0))\ndef f(x): return x * v.get().random()",
    "rng = functools.cache(lambda: random.Random(0))\ndef f(x): return x * rng().random()",
    "get = functools.cache(lambda: {'rng': np.random.default_rng(0)})\ndef f(x): return x * get()['rng'].random()",
    "class C: parts = functools.cached_property(lambda self: types.SimpleNamespace(rng=random.Random(0)))\n"
    "c = C()\ndef f(x): return x * c.parts.rng.random()",
    "def f(x): return x * os.urandom(1)[0]",
    "import uuid\ndef f(x): return x * (uuid.uuid4().int % 7)",
    "import secrets\ndef f(x): return x * secrets.randbelow(7)",
    "rng = random.Random(0)\ndef f(x): return x * eval('rng.random()')",
    "rng = random.Random(0)\ndef f(x): return x * globals()['rng'].random()",
    "rng0 = random.Random(0)\ndef f(x, i=0): return x * globals()[f'rng{i}'].random()",
    "def f(x): return x * importlib.import_module('numpy.random').rand()",
    "def f(x): return x * __import__('random').random()",
]
CHANGES = [
    "state = {'n': 0}\ndef f(x): state['n'] += 1; return x * state['n']",
    "counts = {}\ndef f(x): n = counts['n'] = counts.get('n', 0) + 1; return x * n",
    "n = 0\ndef f(x): global n; n += 1; return x * n",
    "c = types.SimpleNamespace(h=None)\ndef f(x): c.h = x if c.h is None else c.h + x; return c.h",
    "a = [1.0, 2.0]\ndef f(x): return x * a.pop()",
    "a = []\ndef f(x): a.append(1); return x * len(a)",
    "a = np.ones(2)\ndef f(x): a[0] *= 2; return x * float(a[0])",
    "a = array.array('d', [1])\ndef f(x): a[0] *= 2; return x * a[0]",
    "p = pd.Series({'lr': 1.0})\ndef f(x): p['lr'] *= 0.5; return x * float(p['lr'])",
    "t = ca.ones(3, 'f4').sum()\ndef f(x): global t; t += 1; return x * t",
    "c = collections.Counter()\ndef f(x): c.update('a'); return x * c['a']",
    "v = contextvars.ContextVar('v')\ndef f(x): v.set(v.get(0) + 1); return x * v.get()",
    "get = functools.cache(lambda: [1.0, 2.0])\ndef f(x): return x * get().pop()",
    "d = collections.UserDict()\ndef f(x): n = d['n'] = d.get('n', 0) + 1; return x * n",
    "a = np.ma.ones(2)\ndef f(x): a[0] *= 2; return x * float(a[0])",
    "n = 0\ndef f(x): globals()['n'] += 1; return x",
    "class C: n = 0\nc = C(); get = lambda: c\ndef f(x): get().n += 1; return x * get().n",
    "class C: pass\nc = C(); get = lambda: c\ndef f(x): get().n = getattr(get(), 'n', 0) + 1; return x * get().n",
    "import threading\nc = threading.local(); c.a = (1,)\ndef f(x): c.a += (1,); return x * len(c.a)",
    "class C: k = functools.cached_property(lambda self: 2)\nc = C()\ndef f(x): c.k += 1; return x * c.k",
    "p = pd.DataFrame({'n': np.ones(300_000)})\ndef f(x): p.loc[0, 'n'] += 1; return x * float(p.loc[0, 'n'])",
    "a = np.ma.ones(300_000)\ndef f(x): a[-1] *= 2; return x * float(a[-1])",
    "p = pd.Series({'rng': random.Random(0), 'f': lambda: 0})\ndef f(x): return x * p['rng'].random()",
    "import weakref\nd = weakref.WeakKeyDictionary()\ndef f(x): d[f] = d.get(f, 0) + 1; return x * d[f]",
    "class C: n0 = 0\nc = C()\ndef f(x, i=0): setattr(c, f'n{i}', getattr(c, f'n{i}') + 1); return x * c.n0",
    "steps = itertools.count()\ndef f(x): return x * next(steps)",
    "steps = (n for n in range(9))\ndef f(x): return x * next(steps)",
    "file = io.StringIO('1\\n2')\ndef f(x): return x * float(file.readline())",
    "file = io.TextIOWrapper(io.BytesIO(b'1\\n2'))\ndef f(x): return x * float(file.buffer.readline())",
    "import mmap\nfile = mmap.mmap(-1, 9)\ndef f(x): return x * file.read_byte()",
    "steps = itertools.count()\ndef f(x): return x * eval('next(steps)')",
    "state = {'n': 0}\ndef f(x): exec('state[\"n\"] += 1'); return x",
    "import tqdm\nbar = tqdm.tqdm(file=io.StringIO())\ndef f(x): bar.update(); return x * bar.n",
]
TIMER = """class Timer:
    def __enter__(self): self.start = time.time(); return self
    def __exit__(self, *_): print(time.time() - self.start)
    @property
    def began(self): return self.start
"""
CLOCKS = [
    "def f(x): m, s = divmod(time.time(), 60); return x * s",
    "def f(x): return x * float(''.join([time.strftime('%S')]))",
    "def f(x): return x * time.time()",
    "from time import perf_counter\ndef f(x): t = perf_counter(); print(t); return x * (t % 1)",
    "def f(x): return x * datetime.datetime.now().microsecond",
    "def f(x): return x * pd.Timestamp('now').microsecond",
    "def f(x): return x * int(time.strftime('%S'))",
    "def f(x): return x if time.time_ns() % 2 else -x",
    "def f(x): return x * np.random.default_rng(time.time_ns()).random()",
    "def f(x): return x * (lambda: time.time())()",
    "def f(x): return x * functools.partial(time.time)()",
    "def f(x): return x * eval('time.time()')",
    "def f(x): t = time.time(); return x * eval('t')",
    "def f(x): y = x.copy(); _ = y.fill(time.time()); return y",
    "def f(x): a = []; a.append(time.time()); return x * a[0]",
    "def f(x): a = b = np.ones(1); b += time.time(); return x * float(a[0])",
    "def f(x): a = np.ones(1); b = np.add(a, time.time(), out=a); return x * float(a[0])",
    "def f(x): s = io.StringIO(); print(time.time(), file=s); return x * float(s.getvalue())",
    "def keep(a, t): a.append(t)\ndef f(x): a = []; keep(a, time.time()); return x * a[0]",
    "def once(t): yield t\ndef f(x): return x * next(once(time.time()))",
    "g = ca.grad(lambda y, t: (y * t).sum())\ndef f(x): return g(x, time.time())",
]
# Each doubles its argument.
HARMLESS = [
    "p = pd.Series({'k': 2.0})\ndef f(x): return x * float(p['k'])",
    "p = pd.DataFrame({'k': [2.0]}, index=['a'])\ndef f(x): return x * float(p.loc['a', 'k'] * p.k.sum() / 2)",
    "def f(x): return x * float(4 * scipy.stats.norm.cdf(0))",
    "def f(x): return x * (2 + 0 * np.random.default_rng([1, 2]).random())",
    "def f(x): return x * float(2 + 0 * np.random.RandomState(0).rand() * scipy.stats.norm.rvs(random_state=0))",
    "c = argparse.Namespace(k0=2, rng=random.Random(0))\ndef f(x): return x * operator.attrgetter('k0')(c)",
    "log, c = [], types.SimpleNamespace()\ndef f(x): log.append(x.shape); c.ndim = x.ndim; return x * 2",
    "file = io.StringIO()\ndef f(x): file.write('a'); print(x.shape, file=file); logging.debug('a'); return x * 2",
    "class C: k = functools.cached_property(lambda self: 2)\nc = C()\ndef f(x): return x * c.k",
    "s, d, a = set(), {}, []\ndef f(x): s.add(1); d.update(k=1); a.append(1); a.pop(); return x * 2",
    "get = functools.cache(lambda: {'k': [2], 'a': np.ma.ones(2)})\ndef f(x): return x * get()['k'][0]",
    "k = functools.lru_cache(lambda n: n)\ndef f(x): return x * k(2)",
    "import re\ndef f(x): return x * int(re.fullmatch('k=(.)', 'k=2')[1])",
    "def f(x):\n    import colorsys\n    from scipy import constants\n    return x * 2",
    "total = ca.zeros(3, 'f4')\ndef f(x): global total; total *= 1; a = [x]; a.append(x); return a.pop() * 2",
    "def f(x): c = types.SimpleNamespace(n=1); c.n += 1; return x * c.n",
    "def f(x): t = time.perf_counter(); y = x * 2; print(f'{time.perf_counter() - t:.1f} s', round(t)); return y",
    "def f(x): logging.getLogger('a').warning('{}'.format(datetime.datetime.now().time())); return x * 2",
    "log, file = [], io.StringIO()\ndef f(x): log.append(time.time()); file.write(time.ctime()); return x * 2",
    "def f(x): m, s = divmod(time.time(), 60); print(m, s, ' '.join([time.ctime()])); return x * 2",
    "def stamp(): return time.strftime('%H')\ndef say(a): print(a)\ndef f(x): say(stamp()); return x * 2",
    "def f(x): return x * time.gmtime(2).tm_sec * datetime.date(2020, 1, 1).day",
    "import tqdm\nbar = tqdm.tqdm(file=io.StringIO(), mininterval=0)\ndef f(x): bar.update(); return x * 2",
    "import tqdm\ndef f(x): return sum(x for _ in tqdm.trange(2))",
    "import pathlib\ndef f(x): return x * 2 * len(pathlib.Path(os.__file__).read_bytes()[:1])",
    "ns = {'k': 2}\ndef f(x): return x * eval('k', ns) * importlib.import_module('math').cos(0)",
    "from time import time\nk0 = 2\ndef f(x, i=0): return x * globals()[f'k{i}']",
    "def f(x):\n    @dataclasses.dataclass\n    class C: input: int = 2\n    return x * C().input",
]


@pytest.fixture
def x():
    return ca.asarray([1, 2, 4], "float32")


def refusal(transform, script, x):
    function = load(script)["f"]
    with pytest.raises(TypeError, match=f"line {function.__code__.co_firstlineno} of <string>") as caught:
        TRANSFORMS[transform](function, x)
    return str(caught.value)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_draw_on_the_host_is_refused(transform, x):
    for script in DRAWS:
        assert "draw from clarrays.random" in refusal(transform, script, x), script


@pytest.mark.sampled(2)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_change_to_what_it_reads_is_refused(transform, x):
    for script in CHANGES:
        assert ("a mapped argument" if "vmap" in transform else "in the carry") in refusal(transform, script, x), script


@pytest.mark.sampled(2)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_use_of_the_time_is_refused(transform, x):
    for script in CLOCKS:
        assert "reads a clock" in refusal(transform, script, x), script


def test_a_timer_may_keep_the_time_and_print_it(x):
    script = TIMER + "kept = Timer()\ndef f(x):\n    with {} as t: y = x * 2\n    return {}"
    for timer in ("Timer()", "kept"):
        assert ca.vmap(load(script.format(timer, "y"))["f"])(x).tolist() == [2, 4, 8]
        for read in (
            "t.start",
            "t.began",
            "[t][0].start",
            "vars(t)['start']",
            "t.__dict__['start']",
            "getattr(t, 'start')",
            "__import__('copy').copy(t).start",
            "operator.attrgetter('start')(t)",
            "next(map(operator.attrgetter('start'), [t]))",
            "next(map(getattr, [t], ['start']))",
            "float('{0.start}'.format(t))",
        ):
            with pytest.raises(TypeError, match="reads a clock"):
                ca.vmap(load("import operator\n" + script.format(timer, f"y * {read}"))["f"])(x)


def test_the_first_bar_of_a_process_may_be_made_in_a_body(x, monkeypatch):
    import multiprocessing.synchronize
    import tempfile

    import tqdm

    monkeypatch.setattr(multiprocessing.synchronize.SemLock, "_rand", tempfile._RandomNameSequence())
    monkeypatch.delattr(tqdm.std.TqdmDefaultWriteLock, "mp_lock", raising=False)
    monkeypatch.delattr(tqdm.tqdm, "_lock", raising=False)
    assert ca.vmap(lambda x: sum(x for _ in tqdm.trange(2)))(x).tolist() == [2, 4, 8]


def test_a_bar_may_write_to_a_stream_that_calls_python(x):
    import tempfile

    import tqdm

    with tempfile.NamedTemporaryFile("wb", 0) as raw, io.TextIOWrapper(raw, "utf-8", write_through=True) as file:
        assert ca.vmap(lambda x: sum(x for _ in tqdm.trange(2, file=file)))(x).tolist() == [2, 4, 8]


def test_input_is_refused(x, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("1\n2\n"))
    for read in ("input", "sys.stdin.readline"):
        assert "advances" in refusal("vmap", f"def f(x): return x * float({read}())", x)


@pytest.mark.parametrize("draw", ["from noise import rng; k = rng", "k = importlib.import_module('noise').rng"])
def test_a_draw_from_a_module_that_it_is_the_first_to_import_is_refused(draw, x, tmp_path, monkeypatch):
    (tmp_path / "noise.py").write_text("import random\nrng = random.Random(0)")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        assert "draws from" in refusal("vmap", f"def f(x): {draw}; return x * k.random()", x)
    finally:
        del sys.modules["noise"]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("transform", ["scan", "vmap", "jit of vmap"])
def test_reads_logs_and_caches_are_allowed(transform, x):
    for script in HARMLESS:
        assert TRANSFORMS[transform](load(script)["f"], x).tolist() == [2, 4, 8], script


@pytest.mark.parametrize(
    "script",
    [
        "rng = functools.cache(lambda: ca.random.default_rng(0))\ndef f(x): return x * rng().random(dtype='f4')",
        "class C: parts = functools.cached_property(lambda self: types.SimpleNamespace(rng=ca.random.default_rng(0)))\n"
        "c = C()\ndef f(x): return x * c.parts.rng.random(dtype='f4')",
    ],
)
def test_a_device_generator_that_is_made_at_first_use_is_refused(script, x):
    for transform in ("scan", "vmap", "jit of vmap"):
        assert "make the generator first" in refusal(transform, script, x)


@pytest.mark.parametrize(
    "step",
    [
        "self.h = x if self.h is None else self.h + x; return self.h",
        "self.h = (x,) if self.h is None else (self.h[0] + x,); return self.h[0]",
        "self.d.update({key: n + 1 for key, n in self.d.items()}); return x * sum(self.d.values())",
        "self.h = 1 if self.h is None else self.h + 1; return x * self.h",
        "self.d['k'] = self.d.get('k', 0) + 1; return x * self.d['k']",
        "self.h = self.h or ca.random.default_rng(0); return x * self.h.random(dtype='f4')",
    ],
)
def test_an_installed_models_state_is_no_cache(step, x):
    world = {"ca": ca, "__name__": "model"}
    source = f"class Cell:\n    h, d = None, {{'n': 0}}\n    def __call__(self, x): {step}"
    exec(compile(source, "site-packages/model.py", "exec"), world)
    with pytest.raises(TypeError, match="which the function also reads"):
        ca.vmap(world["Cell"]())(x)


def test_an_argument_that_is_not_mapped_is_the_callers(x):
    world = load("rng, state = np.random.default_rng(0), {'n': 0}")
    with pytest.raises(TypeError, match="draws from `rng`"):
        ca.vmap(lambda x, rng: x * rng.random(), (0, None))(x, world["rng"])
    with pytest.raises(TypeError, match="changes `state`"):
        ca.vmap(lambda x, state: x * state.pop("n"), (0, None))(x, world["state"])
    with pytest.raises(TypeError, match="draws from"):
        ca.jit(lambda x: ca.apply_along_axis(lambda line: line * world["rng"].random(), 0, x[:, None]))(x)


def test_a_branch_may_draw_but_not_count(x):
    counting, drawing = load(CHANGES[0])["f"], load(DRAWS[0])["f"]
    with pytest.raises(TypeError, match=r"cond: .* changes `state\['n'\]`"):
        ca.cond(x[0] < 0, counting, lambda x: x, x)
    assert ca.cond(x[0] > 0, drawing, lambda x: x, x).tolist() == load(DRAWS[0])["f"](x).tolist()


def test_a_draw_is_refused_at_a_debuggers_prompt(x):
    function, messages = load(DRAWS[0])["f"], []

    def prompt(frame, event, argument):  # Python reports nothing from inside a hook
        with pytest.raises(TypeError, match="draws from `rng`") as caught:
            ca.vmap(function)(x)
        messages.append(caught.value)

    before = sys.gettrace()
    sys.settrace(prompt)
    try:
        (lambda: None)()
    finally:
        sys.settrace(before)
    assert len(messages) == 1


def test_state_is_found_behind_objects_and_arguments(x):
    world = load("""
        @dataclasses.dataclass
        class State:
            x: object
            def advanced(self): return State(self.x * np.random.rand())
        class Queue:
            def __call__(self, x): return x * self.items.pop()
        queue = Queue(); queue.items = [1.0]
        settings = types.ModuleType("settings"); settings.draw = random.random""")
    queue, settings = world["queue"], world["settings"]
    for body, init in [(lambda i, s: s.advanced(), world["State"](x)), (lambda i, x: queue(x), x)]:
        with pytest.raises(TypeError, match="of <string>"):
            ca.fori_loop(0, 2, body, init)
    with pytest.raises(TypeError, match="draws from"):
        ca.vmap(lambda x: x * settings.draw())(x)


def test_an_ordinary_body_is_not_observed(x, monkeypatch):
    world = load("""
        Pair = collections.namedtuple("Pair", "x v")
        class Model:
            def __init__(self): self.weights, self.rate = {"w": ca.ones(3, "f4")}, 0.5
            def force(self, x): return -sum(x * w for w in self.weights.values()) * math.sqrt(4) * np.float32(self.rate)
            def step(self, i, state): return Pair(state.x + state.v, state.v + ca.grad(energy)(state.x, self))
        def energy(x, model): return model.force(x).sum()""")
    monkeypatch.setattr(sys, "settrace", None)
    assert ca.fori_loop(0, 2, world["Model"]().step, world["Pair"](x, 0 * x)).x.tolist() == [0, 1, 3]


def test_a_solvers_operator_is_a_body(x):
    operator = ca.sparse.linalg.LinearOperator((3, 3), load(CHANGES[0])["f"], dtype="float32")
    with pytest.raises(TypeError, match=r"cg: A: line .* changes `state"):
        ca.sparse.linalg.cg(operator, x)


def test_a_condition_and_a_gradients_rule_are_part_of_the_body(x):
    log, drawing = [], load(DRAWS[0])["f"]
    with pytest.raises(TypeError, match="changes `log`"):
        ca.while_loop(lambda x: x[0] < 9 - len(log), lambda x: log.append(1) or x + 1, x)
    noisy = ca.custom_vjp(lambda x: x)
    noisy.defvjp(lambda x: (x, None), lambda _, g: (drawing(g),))
    with pytest.raises(TypeError, match="draws from `rng`"):
        ca.grad(lambda x: ca.vmap(noisy)(x).sum())(x)


@pytest.mark.parametrize("first", ["c.first", "first"])
def test_a_flag_that_the_body_clears_for_the_condition_is_refused(first, x):
    world = load(f"""
        c, first = types.SimpleNamespace(first=True), True
        def body(x): global first; {first} = False; return x * 2
        def condition(x): return (x[0] < 0) | {first}""")
    with pytest.raises(TypeError, match=f"changes `{first}`"):
        ca.while_loop(world["condition"], world["body"], x)


def test_a_carrys_own_containers_may_change(x):
    def step(i, carry):
        carry["x"] = carry["x"] * 2
        return carry

    assert ca.fori_loop(0, 2, step, {"x": x})["x"].tolist() == [4, 8, 16]


def test_a_draw_from_pytorch_is_refused(x):
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match="torch"):
        ca.vmap(lambda a: a * torch.rand(1).item())(x)
    assert ca.vmap(lambda a: a * torch.ones(2).sum().item())(x).tolist() == [2, 4, 8]
