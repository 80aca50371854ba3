"""`jit` gives what eager code gives, whatever changes between calls."""

import contextlib
import copy
import gc
import itertools
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import scipy.sparse
from helpers import Tally, assert_same, sample
from random_programs import SHAPE, random_program

import clarrays as ca


def counted(function):
    """The function under `jit`, and a list that grows with each trace."""
    traces = Tally()

    def counting(*arguments, **options):
        print(file=traces)
        return function(*arguments, **options)

    return ca.jit(counting), traces


def check_program(seed, length):
    program, rng = random_program(seed, length), np.random.default_rng(seed)
    hosts = [sample(rng, SHAPE, "float64") for _ in range(3)]
    jitted = ca.jit(partial(program, ca))

    def outcome(function, move):
        arrays = list(map(move, hosts))
        arrays[2] = arrays[0][::-1] if seed % 3 == 0 else arrays[2]
        return [*function(*arrays), *arrays]

    expected = outcome(partial(program, np), np.array)
    for function in (partial(program, ca), jitted, jitted):
        for ours, theirs in zip(outcome(function, ca.asarray), expected, strict=True):
            assert_same(ours, theirs, ulps=1e4, scale=1)

    def loss(xp, *arrays):
        return sum((result * result).sum() for result in program(xp, *(x.copy() for x in arrays)))

    ours, places = partial(loss, ca), (0, 1, 2)
    eager = ca.grad(ours, places)(*hosts)
    way = sample(rng, SHAPE, "float64") * 1e-7
    slope = (loss(np, hosts[0] + way, *hosts[1:]) - loss(np, hosts[0] - way, *hosts[1:])) / 2
    assert np.vdot(eager[0].get(), way) == pytest.approx(slope, rel=1e-4, abs=1e-10)
    gradient = ca.jit(ca.grad(ours, places)) if seed % 2 else ca.grad(ca.jit(ours), places)
    for found, expected in zip(gradient(*hosts), eager, strict=True):
        assert_same(found, expected.get(), ulps=1e5, scale=1)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 10))])
def test_random_programs(seed, each_form):
    check_program(seed, 6)


def test_one_trace_for_each_signature(rng):
    jitted, traces = counted(lambda tree, *, power=1: {"sum": [tree["x"] ** power + tree["rest"][0]], "none": None})
    data = ca.asarray(sample(rng, (40, 8)))
    for start in (0, 8, 16):
        result = jitted({"x": data[start : start + 8], "rest": (data[start + 1],)}, power=2)
        assert_same(result["sum"][0], data.get()[start : start + 8] ** 2 + data.get()[start + 1])
    assert traces.pairs == 1 and result["none"] is None
    jitted({"x": data[:9], "rest": (data[0],)}, power=2)
    jitted({"x": data[:9], "rest": (data[0],)}, power=1)
    assert traces.pairs == 3
    # Offsets that differ in their alignment, and a NumPy argument.
    flat = data.reshape(-1)
    for start in range(5):
        assert_same(jitted({"x": flat[start:][:9], "rest": (np.ones(9, "f4"),)})["sum"][0], flat.get()[start:][:9] + 1)


def test_a_changing_float_neither_traces_nor_compiles():
    def step(w, rate):
        w -= rate / (1 - 0.5**rate) * ca.grad(lambda w: ((rate * w) ** 2).sum())(w)
        w[0] = rate
        return 2 * rate if rate > 0 else ca.full(3, rate)

    jitted, traces = counted(step)
    ours, eager = ca.ones(50, "float32"), ca.ones(50, "float32")
    for which, rate in enumerate([0.1, 0.2, 0.35]):
        with ca.profile() as p:
            assert jitted(ours, rate) == 2 * rate
        assert not (which and p.compiles)
        step(eager, rate)
        assert_same(ours, eager.get(), ulps=4)
    assert traces.pairs == 1
    assert jitted(ours, -1.5).tolist() == [-1.5] * 3


def test_a_float_that_python_reads_is_still_right():
    jitted = ca.jit(lambda x, s: x * math.sqrt(s) + x**s + np.exp(s).astype("f4") * isinstance(s, float))
    x = np.float32([1, 2, 3])
    for s in (4.0, 2.0, 0.5, 4.0):
        assert_same(jitted(x, s), x * math.sqrt(s) + x**s + np.exp(s).astype("f4"), ulps=16)


def test_captured_values_may_change():
    class Model:
        bias = ca.zeros(3)

    weight, host, scale = ca.ones(3), np.zeros(3), 1.0
    jitted = ca.jit(lambda x: x * weight * scale + host + Model.bias)
    x = ca.ones(3)
    assert jitted(x).tolist() == [1, 1, 1]
    weight += 1
    assert jitted(x).tolist() == [2, 2, 2]
    old, weight = weight, weight * 2
    assert jitted(x).tolist() == [4, 4, 4] and old.tolist() == [2, 2, 2]
    host[1], scale = 1, 2.0
    assert jitted(x).tolist() == [8, 9, 8]
    host[2] = 2
    assert jitted(x).tolist() == [8, 9, 10]
    Model.bias = ca.ones(3)
    assert jitted(x).tolist() == [9, 10, 11]


def test_an_installed_library_is_watched_too():
    library = {"__name__": "library", "scale": 1.0}
    exec(compile("def scaled(x): return x * scale", "/home/someone/lib/site-packages/library.py", "exec"), library)
    scaled, masked = library["scaled"], np.ma.masked
    jitted = ca.jit(lambda x: scaled(x) if masked is not None else x)
    assert jitted(ca.ones(1)).item() == 1
    library["scale"] = 2.0
    assert jitted(ca.ones(1)).item() == 2


def test_what_is_reached_through_items_attributes_and_other_functions():
    class Model:
        def __init__(self):
            self.layers, self.host, self.scale, self.calls = [{"w": ca.ones(2)}], np.ones(2), 1.0, 0

        def scaled(self, x):
            return x * self.scale * shift

        def __call__(self, x):
            return (self.scaled(x) * self.layers[0]["w"] * (2 * self.host)).sum()

    model, shift, x = Model(), 1.0, ca.ones(2)
    (jitted, traces), gradient = counted(model), ca.grad(ca.jit(model))

    def check(expected):
        assert float(jitted(x)) == 2 * expected and gradient(x).tolist() == [expected] * 2

    check(2)
    model.calls += 1  # which it never reads
    check(2)
    assert traces.pairs == 1
    best = model.layers[0]["w"]
    model.layers[0]["w"] = best * 3
    check(6)
    model.host[:] = 2
    check(12)
    model.scale = 2.0
    check(24)
    shift = 0.5
    check(12)


def test_a_method_does_not_keep_its_object_alive():
    class Model:
        def __init__(self):
            self.layers = [ca.ones(10**5)]

        @ca.jit
        def total(self):
            return self.layers[0].sum()

    gc.collect()
    before = ca.memory_info()["used"]
    assert [float(Model().total()) for _ in range(3)] == [10**5] * 3
    assert ca.memory_info()["used"] == before


def test_unusual_uses_of_floats_and_slices():
    def function(x, s, part):
        try:
            factor = 1 / (copy.deepcopy(s) - 0.25)
        except ZeroDivisionError:
            factor = 0.0
        return ca.quantile(x[part], s) * factor + (x / np.float32(2)).argmax().astype("f4")

    x, jitted = ca.arange(5, dtype="float32"), ca.jit(function)
    for s in (0.25, 0.5):
        assert_same(jitted(x, s, slice(1, 4)), function(x, s, slice(1, 4)).get())


def test_grad_of_jit_takes_what_grad_takes():
    def with_own_rule(x):
        doubled, identity = x * 2, ca.custom_vjp(lambda y: y)
        identity.defvjp(lambda y: (y, None), lambda _, g: (g * ca.stop_gradient(doubled),))
        return identity(x)

    both = ca.jit(lambda x: (x * x, ca.stop_gradient(x * 2)))
    assert float(ca.grad(lambda x: both(x)[0] * float(both(x)[1]))(3.0)) == 36
    assert float(ca.grad(ca.jit(with_own_rule))(3.0)) == 6


def test_aliases_between_arguments_and_captured_arrays():
    total = ca.zeros(3)

    @ca.jit
    def accumulate(a, b):
        total[...] += a
        a += 1
        return b + total

    a, b = ca.ones(3), ca.ones(3)
    assert accumulate(a, b).tolist() == [2] * 3
    assert accumulate(a, a).tolist() == [6] * 3
    assert accumulate(total, b).tolist() == [8] * 3
    assert (a.tolist(), total.tolist()) == ([3] * 3, [7] * 3)


def test_results_share_memory_exactly_as_eager_ones_do():
    @ca.jit
    def function(x, y):
        x[...], y[...] = y.copy(), x.copy()
        doubled = x * 2
        return x, x[1:], x.copy(), doubled, doubled[::-1], x * 2, ca.asarray([1.0, 2.0]), ca.empty(2)

    for _ in range(2):
        x, y = ca.zeros(2), ca.ones(2)
        same, view, copied, doubled, flipped, twin, constant, unset = function(x, y)
        assert same is x and unset.shape == (2,) and (x.tolist(), y.tolist()) == ([1, 1], [0, 0])
        view[0], doubled[0] = 5, 7
        assert [part.tolist() for part in (x, copied, flipped, twin, constant)] == [
            [1, 5],
            [1, 1],
            [2, 7],
            [2, 2],
            [1, 2],
        ]
        constant += 1


def test_a_write_keeps_what_a_pullback_saved():
    x = ca.asarray([1.0, 2.0])
    _, pullback = ca.vjp(lambda w: w * x, ca.ones(2))
    ca.jit(lambda x: x.fill(0))(x)
    assert pullback(ca.ones(2))[0].tolist() == [1, 2]


def test_an_index_out_of_range_writes_nothing():
    @ca.jit
    def update(table, index):
        table[index + 1] = 7
        return table[index]

    table, index = ca.zeros(5), ca.asarray([0, 1])
    assert update(table, index).tolist() == [0, 7]
    index[1] = 4
    with pytest.raises(IndexError, match="index 5 is out of bounds for axis 0 with size 5"):
        update(table, index)
    assert table.tolist() == [0, 7, 7, 0, 0]
    with pytest.raises(IndexError, match="index 4"):
        ca.jit(lambda table, index: table[index])(table[:3], index)
    with pytest.raises(ValueError, match="negative integer powers"):
        ca.jit(lambda index: 2 ** (index - 1))(index)


def test_an_index_is_checked_as_it_was_when_it_was_used():
    @ca.jit
    def look_up(v, i, shift):
        i = i + 0
        found = v[i]
        i[:2] += shift
        return found, i

    v = ca.arange(5, dtype="float32")
    found, moved = look_up(v, ca.asarray([0, 1, 2]), 1000)
    assert found.tolist() == [0, 1, 2]
    with pytest.raises(IndexError, match="index 1001"):
        v[moved]
    with pytest.raises(IndexError, match="index -1000"):
        look_up(v, ca.asarray([-1000, -999, 2]), 1000)


def test_an_interrupt_at_any_call_leaves_the_library_usable():
    x, kept = ca.ones(3, "float32"), ca.zeros(3, "float32")

    def loss(x):
        kept[...] = x
        return x[0, ...]

    def interrupted(work, after):
        def interrupt(frame, event, argument):
            # Python never delivers a signal just before a C function, such as the release that ends `with lock`.
            if event != "c_call" and next(events) == after:
                raise KeyboardInterrupt

        events = itertools.count()
        with contextlib.suppress(KeyboardInterrupt):  # an error in the hook removes it
            sys.setprofile(interrupt)
            work()
            sys.setprofile(None)
        return next(events) > after

    hook, stderr_hook, sys.unraisablehook = sys.gettrace(), sys.unraisablehook, lambda _: None
    try:
        for work in (lambda: ca.jit(lambda x: x)(x), lambda: ca.vjp(loss, x)):
            work()
            for after in itertools.takewhile(partial(interrupted, work), itertools.count()):
                assert sys.gettrace() is hook and (kept * 0 + x).tolist() == [1, 1, 1], after
    finally:
        sys.unraisablehook = stderr_hook


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ca.nonzero(x),
        lambda x: float(x.sum()),
        lambda x: x if x[0] > 0 else -x,
        lambda x: np.asarray(x),
        lambda x: print(x),
    ],
)
def test_a_read_to_the_host_points_at_the_line(function):
    with pytest.raises(
        TypeError, match=rf"(?s)line {function.__code__.co_firstlineno} of .*test_jit.py.*lambda x.*where"
    ):
        ca.jit(function)(ca.ones(3))


@pytest.mark.slow
def test_masks_and_counts_from_the_host_are_constants():
    x = np.arange(3.0)
    for function in (lambda xp, x: x[np.array([True, False, True])], lambda xp, x: xp.repeat(x, [2, 0, 1])):
        assert_same(ca.jit(partial(function, ca))(x), function(np, x))


def test_misuse_is_explained():
    leaked = []
    ca.jit(lambda x: ca.fori_loop(0, 2, lambda i, x: leaked.append(x + 1) or x, x))(ca.ones(3))
    for use in (leaked[0].get, lambda: leaked[0] + 1, ca.jit(lambda: leaked[0] + 1)):
        with pytest.raises(TypeError, match="escaped"):
            use()
    with pytest.raises(TypeError, match="cannot be hashed"):
        ca.jit(lambda x: x)({1, 2})
    with pytest.raises(ValueError, match="read-only"):
        ca.jit(lambda x: x.fill(0))(np.ones(3))


def test_nesting_and_higher_gradients():
    cube = ca.jit(lambda x: ca.jit(ca.square)(x) * x)
    x = ca.asarray(2.0)
    forms = [ca.grad(ca.grad(cube)), ca.jit(ca.grad(ca.grad(cube))), ca.grad(ca.jit(ca.grad(cube)))]
    assert [float(form(x)) for form in forms] == [12, 12, 12]
    # A captured array that is being differentiated, and a write into an argument that is.
    assert float(ca.grad(lambda w: ca.jit(lambda x: x * w)(x))(3.0)) == 2
    assert float(ca.grad(lambda w: [ca.jit(lambda w: w.__imul__(x))(w), w][1])(ca.asarray(3.0))) == 2
    _, pullback = ca.vjp(ca.jit(lambda w: w * x), 3.0)
    x += 1
    assert float(pullback(1.0)[0]) == 2


def test_sparse_arguments_and_results(rng):
    host = scipy.sparse.random_array((37, 29), density=0.2, format="csr", dtype="float32", rng=rng)
    matrix, x = ca.sparse.csr_array(host), ca.asarray(sample(rng, (29, 5)))
    gradient = ca.grad(lambda matrix, x: ca.tanh(matrix @ x).sum(), (0, 1))
    for found, expected in zip(ca.jit(gradient)(matrix, x), gradient(matrix, x), strict=True):
        found, expected = (
            getattr(part, "data", part) if hasattr(part, "indptr") else part for part in (found, expected)
        )
        assert_same(found, expected.get(), ulps=8, scale=1)

    @ca.jit
    def negate(matrix):
        matrix.data *= -1

    for sign in (-1, 1):
        negate(matrix)
        assert_same(matrix.data, sign * host.data)
    product = ca.jit(ca.sparse.sparse_dense)
    indices, indptr = ca.asarray(host.indices), ca.asarray(host.indptr)
    for _ in range(2):
        assert_same(product(x.T, matrix.data, indices, indptr), (host @ x.get()).T, ulps=8, scale=1)
        indices[0] = host.indices[0] = 28


def _double(x):
    return x * 2


@ca.jit
def _triple(x):
    return x * 3


def test_methods_threads_pickles_and_memory():
    class Layer:
        @ca.jit
        def __call__(self, x):
            return x * 2

    x, layer = ca.ones(1000), Layer()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda k: float(layer(x * k)[0]), range(40))) == list(range(0, 80, 2))
    assert pickle.loads(pickle.dumps(_triple)) is _triple
    assert float(pickle.loads(pickle.dumps(ca.jit(_double)))(x)[0]) == 2
    gc.collect()
    before, jitted = ca.memory_info()["used"], ca.jit(_double)
    jitted(ca.ones(10**5))
    assert ca.memory_info()["used"] == before


class TestElementwise:
    @staticmethod
    def softsign():
        return ca.elementwise(
            "x / (y + fabs(x))",
            lambda g, x, y: g * y / (y + abs(x)) ** 2,
            lambda g, x, out: -g * out * out / x,
            name="softsign",
        )

    def test_it_broadcasts_fuses_and_differentiates(self, rng):
        x, y, softsign = sample(rng, (5, 300)), sample(rng, 300) + 3, self.softsign()
        assert_same(softsign(x, y), x / (y + abs(x)))
        assert_same(softsign(ca.arange(3), 1), np.arange(3) / np.arange(1, 4))
        other = ca.elementwise({"iu": "x << 1", "f": "x * 2.0 // not y"}, name="softsign")
        with ca.profile() as p:
            assert_same(ca.jit(lambda x, y: other(softsign(x + 1, y)))(x, y), 2 * ((x + 1) / (y + abs(x + 1))))
        assert len(p.kernels) == 1
        for found, expected in zip(
            *(
                ca.grad(lambda x, y, f=f: f(x, y).sum(), (0, 1))(x, y)
                for f in (softsign, lambda x, y: x / (y + abs(x)))
            ),
            strict=True,
        ):
            assert_same(found, expected.get(), ulps=16, scale=1)
        with pytest.raises(TypeError, match="no gradient"):
            ca.grad(other)(1.0)
        assert ca.elementwise("x > y", dtypes_like=np.greater)(x, 0).dtype == bool

    def test_a_build_error_shows_the_expression_and_the_compilers_message(self):
        broken = ca.elementwise("x + no_such_thing")
        for call in (broken, ca.jit(lambda x: broken(x) + 1)):
            with pytest.raises(ValueError, match=r"(?s)x \+ no_such_thing\n.*no_such_thing"):
                call(ca.ones(3))

    @pytest.mark.parametrize(
        ("arguments", "options"),
        [([3], {}), (["x * y", lambda g: g], {}), (["x", lambda grad: grad], {}), (["x"], {"name": "a(); b"})],
    )
    def test_bad_definitions(self, arguments, options):
        with pytest.raises((TypeError, ValueError), match="elementwise"):
            ca.elementwise(*arguments, **options)
