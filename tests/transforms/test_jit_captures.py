"""A jitted call gives eager's result, whatever has changed around the function, and watches nothing else."""

import dis
import fractions
import gc
import heapq
import inspect
import logging
import re
import subprocess
import sys
import textwrap
import time
import tracemalloc
import types
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import Tally
from outside_changes import UNWATCHED, WATCHED
from scripts import load

import clarrays as ca
from clarrays._transforms.captures import bytecode

pytestmark = pytest.mark.filterwarnings("error:jit:RuntimeWarning")


@pytest.fixture
def x():
    return ca.asarray([1, 2, 4], "float32")


def check_change(script, x, patch, calls):
    source, change = script.split("--- ")
    world = load(source, patch)
    jitted = ca.jit(world["f"])
    before = jitted(x, *world["ARGUMENTS"]).tolist()
    for _ in range(calls):
        assert jitted(x, *world["ARGUMENTS"]).tolist() == before
    exec(change, world)
    assert jitted(x, *world["ARGUMENTS"]).tolist() == world["f"](x, *world["ARGUMENTS"]).tolist() != before


@pytest.mark.parametrize("name", WATCHED)
def test_a_change_outside_is_seen(name, x, monkeypatch):
    check_change(WATCHED[name], x, monkeypatch, 12)  # enough to be warned, if each call ran the Python


@pytest.mark.parametrize("name", UNWATCHED)
def test_what_cannot_be_watched_is_read_in_each_call(name, x, monkeypatch):
    check_change(UNWATCHED[name], x, monkeypatch, 4)


@pytest.mark.parametrize(
    "source",
    [
        "np.random.default_rng().random()",
        "time.perf_counter_ns() % 9973",
        "datetime.datetime.now().microsecond",
        "time.process_time_ns() % 9973",
    ],
)
def test_entropy_and_clocks_are_read_in_each_call(source, x):
    jitted = ca.jit(load(f"import time\ndef f(x): return x * ({source})")["f"])
    assert len({jitted(x).tolist()[0] for _ in range(4) if not time.sleep(0.02)}) > 1


def test_the_date_is_formatted_in_each_call(x):
    runs = Tally()
    jitted = ca.jit(lambda x: (print(file=runs), x * len(time.strftime("%c")))[1])
    for _ in range(3):
        jitted(x)
    assert len(runs) == 3


@pytest.mark.parametrize("dates", [["2020", "now"], ("2020", "Today"), b"NOW"])
def test_numpy_reads_the_clock_in_each_call(dates, x):
    runs = Tally()
    jitted = ca.jit(lambda x: (print(file=runs), x * np.array(dates, "datetime64[s]").size)[1])
    for _ in range(4):
        jitted(x)
    assert len(runs) == 4


def test_numpys_settings_are_watched(x):
    thirds, zeros = np.ones(2) / 3, np.zeros(1)
    plain = lambda x: x * len(str(thirds))  # noqa: E731
    printing, dividing = ca.jit(plain), ca.jit(lambda x: x * float(np.isinf(1 / zeros)[0]))
    for precision in (8, 2) * 12:  # each setting finds its trace again, so there is no warning
        with np.printoptions(precision=precision), np.errstate(all="ignore"):
            assert printing(x).tolist() == plain(x).tolist() and dividing(x).tolist() == [1, 2, 4]
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        dividing(x)


def test_numpys_settings_are_watched_only_if_it_may_use_numpy(x):
    runs, zeros = Tally(), [np.int64(0)]
    jitted = ca.jit(lambda x: (print(file=runs), x * 2)[1])
    jitted(x)
    count = len(runs)
    with np.errstate(all="raise"), np.printoptions(precision=2):
        assert jitted(x).tolist() == [2, 4, 8] and len(runs) == count
    for function, argument in [
        (lambda x, _: x * bool(1 / sum(zeros)), 0),
        (lambda x, _: x * bool(1 / x.dtype.type(0)), 0),
        (lambda x, _: x * bool(ca.finfo(x.dtype).max * 2), 0),
        (lambda x, zero: x * bool(1 / zero), zeros[0]),
    ]:
        jitted = ca.jit(function)
        with np.errstate(all="ignore"):
            assert jitted(x, argument).tolist() == [1, 2, 4]
        with np.errstate(all="raise"), pytest.raises(FloatingPointError):
            jitted(x, argument)


def test_a_bounded_cache_drops_the_entry_that_it_would_without_jit(x):
    def results(transform):
        world = load("""
            k = 2.0
            get = functools.lru_cache(2)(lambda key: k)
            def a(x): return x * get("a")
            def b(x): return x * get("b")""")
        a, b = transform(world["a"]), transform(world["b"])
        for function in (a, b, a, a, b, b, a):
            function(x)
        world["k"] = 3.0
        world["get"]("c")
        return a(x).tolist(), b(x).tolist()

    assert results(ca.jit) == results(lambda f: f) == ([2, 4, 8], [3, 6, 12])


def test_only_what_ran_is_watched(x):
    images = [np.zeros((64, 1024)) for _ in range(50)]
    state = {"w": ca.ones(3, "float32"), "losses": [], "images": images, "table": np.ones((2000, 1000), "float32")}
    traces, log = Tally(), logging.getLogger("some.model")

    class Model:
        def loss(self, x, state, row):
            print(file=traces)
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
    assert traces.pairs == 2 and peak < 4e6


def test_a_flag_that_goes_back_finds_its_trace(x):
    net, traces = types.SimpleNamespace(training=True), Tally()
    jitted = ca.jit(lambda x: (print(file=traces), x * (2.0 if net.training else 3.0))[1])
    for step in range(6):
        net.training = step % 2 == 0
        assert jitted(x).tolist()[0] == 2 + step % 2
    assert traces.pairs == 2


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
    reading, stepping = ca.jit(lambda x: x * options.rate), ca.jit(lambda x, steps: x * float(steps))
    assert "`options.rate` keeps changing" in warning(lambda step: (setattr(options, "rate", step / 2), reading(x)))
    assert "argument `steps`" in warning(lambda step: stepping(x, step))
    rng, series, state = np.random.default_rng(0), pd.Series({"lr": 1.0}), {"step": 0}

    def counting(x):
        state["step"] += 1

    for function, line, cause in [
        (counting, 1, "changes `state['step']`"),
        (lambda x: x * rng.random(), 0, "draws from `rng`"),
        (lambda x: x * series["lr"], 0, "uses `"),
        (lambda x: x * time.time(), 0, "uses `time.time`"),
    ]:
        jitted, line = ca.jit(function), function.__code__.co_firstlineno + line
        assert f"line {line} of {__file__} {cause}" in warning(lambda step, jitted=jitted: jitted(x))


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
        C = dataclasses.make_dataclass("C", ["k"], frozen=True); c = C(2.0)
        def f(x): print(file=traces); return x * c.k""")
    jitted, world["traces"] = ca.jit(world["f"]), Tally()
    for _ in range(3):
        world["c"] = world["C"](2.0)
        jitted(x)
    assert world["traces"].pairs == 1


@pytest.mark.parametrize("read", [lambda path: (path.parent / "k").read_text(), lambda path: np.genfromtxt(path)])
def test_a_file_is_read_in_each_call(read, x, tmp_path):
    path = tmp_path / "k"
    jitted = ca.jit(lambda x: x * float(read(path)))
    for k in (2, 3):
        path.write_text(str(k))
        assert jitted(x).tolist()[0] == k


def test_what_the_garbage_collector_runs_is_not_the_functions_work():
    times, traces = [], Tally()

    def note_time(phase, details):  # as profilers and Hypothesis do
        times.append(time.perf_counter())

    @ca.jit
    def litter(x):
        print(file=traces)
        return x + len(list(map(list, [()] * 5000)))

    gc.callbacks.append(note_time)
    try:
        for _ in range(3):
            assert litter(ca.zeros(2)).tolist() == [5000, 5000]
            gc.collect(0)
    finally:
        gc.callbacks.remove(note_time)
    assert traces.pairs == 1
    assert gc.isenabled()


@pytest.mark.parametrize("instruction", ["LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF", "CALL"])
def test_an_unknown_instruction_is_slow_and_right(instruction, x, monkeypatch):
    monkeypatch.delitem(bytecode._handlers, instruction)
    options = types.SimpleNamespace(k=2.0)
    jitted = ca.jit(lambda x: x * float(options.k))
    for options.k in (2.0, 3.0, 4.0):
        assert jitted(x).tolist()[0] == options.k


def test_every_instruction_of_ordinary_code_is_known():
    """A new Python that fails this makes `jit` slow."""
    modules = [textwrap, heapq, fractions, ca.linalg.solve, ca.einsum, ca.scan, ca.histogram, ca.pad]
    codes = [compile(inspect.getsource(inspect.getmodule(module)), "", "exec") for module in modules]
    names = set()
    while codes:
        code = codes.pop()
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        if code.co_flags & inspect.CO_OPTIMIZED and code.co_name != "__annotate__":
            names |= {instruction.opname for instruction in dis.get_instructions(code)}
    assert names - bytecode._handlers.keys() <= {"EXTENDED_ARG", "NOT_TAKEN", "MATCH_CLASS"}


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("program", "typed"),
    [
        ("breakpoint()", "p scaled(x).tolist()\noptions.k = 3.0\np scaled(x).tolist()\ncontinue\n"),
        ("for k in (2.0, 3.0): options.k = k; print(ca.jit(stopping)(x).tolist())", "next\ncontinue\n" * 2),
        ("for k in (2.0, 3.0): options.k = k; print(ca.vmap(stopping)(x).tolist())", "next\ncontinue\n" * 2),
    ],
    ids=["called at its prompt", "started under jit", "started under vmap"],
)
def test_pdb(program, typed):
    source = f"""
import types, clarrays as ca
options, x = types.SimpleNamespace(k=2.0), ca.ones(1, "float32")
scaled = ca.jit(lambda x: x * options.k)
def stopping(x):
    breakpoint()
    y = x * options.k
    return y
{program}
pass
"""
    run = subprocess.run([sys.executable, "-c", source], input=typed, capture_output=True, text=True, check=True)
    assert re.findall(r"\[\d\.0\]", run.stdout) == ["[2.0]", "[3.0]"] and "nknown" not in run.stdout + run.stderr
