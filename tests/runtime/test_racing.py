"""The library judges a vendor's forms, and races tilings, on the user's card."""

import dataclasses
import json

import numpy as np
import pytest
from conftest import claiming

import clarrays as ca
from clarrays._cli.bench import bench
from clarrays._codegen import atomics
from clarrays._primitives.indexing import scatter_atomic
from clarrays._primitives.matmul.tilings import Tiling, default_tilings, tilings
from clarrays._runtime import findings, racing, tuning_file
from clarrays._tuning import products, races, trials

FLOAT32, LARGE = np.dtype("float32"), ("matmul", "float32", "large")
WINNER = Tiling(192, 128, 128, 6, 16)

pytestmark = pytest.mark.skipif(ca.default_device().kind != "cpu", reason="its tilings and forms are a CPU's")
needs_cpu_tilings = pytest.mark.skipif(not ca.default_device()._capabilities.is_serial, reason="`WINNER` is a CPU's")


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Makes devices that stand for one untuned card, each in a process of its own."""
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("CLARRAYS_RACE")
    monkeypatch.setattr(racing.judges, "try_form", trials.try_form)
    monkeypatch.setattr(racing, "NOTICEABLE_SECONDS", 2e-5)  # a few small launches
    monkeypatch.setattr(racing._Contest, "quiet_until", 0)
    return lambda **traits: claiming(is_judged=True, **traits)


@pytest.fixture
def timed(monkeypatch):
    """Lists the candidates that races time, and makes `WINNER` the fastest."""
    candidates = []
    monkeypatch.setattr(products._Product, "seconds", lambda _, x: candidates.append(x) or (1 if x == WINNER else 2))
    monkeypatch.setattr(products, "_candidates", lambda *_: [WINNER._replace(tile_k=64), WINNER])
    return candidates


def square(x):
    return x @ x


def in_a_loop(x):
    return ca.fori_loop(0, 300, lambda _, y: x @ x, x)


def uses_the_winner(function, device, calls=1):
    host = np.random.default_rng(0).integers(-2, 3, (70, 70)).astype("float32")
    x = ca.asarray(host, device=device)
    for _ in range(calls):
        function(x)
    with ca.profile() as p:
        np.testing.assert_array_equal(function(x).get(), host @ host)
    return any("#define TILE_M 192" in run.source for run in p.kernels)


@pytest.mark.slow
@pytest.mark.parametrize("make", [lambda: square, lambda: ca.jit(square), lambda: ca.jit(in_a_loop)])
def test_a_running_program_takes_up_the_winner_which_is_kept(card, timed, make):
    function, device = make(), card()
    assert uses_the_winner(function, device, calls=20)
    with ca.deterministic():
        assert not uses_the_winner(function, device)
    assert len(timed) == 3
    assert uses_the_winner(make(), card(), calls=20) and len(timed) == 3


@pytest.mark.slow
def test_what_turns_racing_off(card, timed, monkeypatch):
    with ca.deterministic():
        assert not uses_the_winner(square, card(), calls=20)
    with monkeypatch.context() as patch:
        patch.setenv("CLARRAYS_RACE", "0")
        assert not uses_the_winner(square, card(), calls=20)
    with monkeypatch.context() as patch:
        patch.setattr(racing, "NOTICEABLE_SECONDS", 1000)
        assert not uses_the_winner(square, card(), calls=20)
    tuning_file.save(card(), {"matmul": {}})
    assert not uses_the_winner(square, card(), calls=20) and not timed


def test_a_race_and_a_trial_without_memory_to_spare(card, timed, monkeypatch):
    def lacking(device, form):
        timed.append(form)
        raise MemoryError

    monkeypatch.setattr(racing.judges, "try_form", lacking)
    device = card(memory_bytes=1 << 29)
    assert not races.race(device, LARGE)
    assert not any(racing.trusts(device, "shuffles") for _ in range(3)) and len(timed) == 1
    with ca.deterministic(), pytest.raises(MemoryError):
        racing.trusts(device, "shuffles")


def test_a_race_ends_in_time(card, timed, monkeypatch):
    monkeypatch.setattr(races, "SECONDS", 0)
    races.race(device := card(), LARGE)
    assert len(timed) == 2 and timed[0] == default_tilings(device, FLOAT32)["large"]


@pytest.mark.slow
def test_a_wrong_tiling_wins_no_race(card, monkeypatch):
    device, product = card(), products.tiled_product
    default = default_tilings(device, FLOAT32)["large"]
    monkeypatch.setattr(races, "MOST_CANDIDATES", 2)
    monkeypatch.setattr(products, "tiled_product", lambda tiling, *rest: product(tiling, *rest) + (tiling == default))
    assert races.race(device, LARGE) and tilings(card(), FLOAT32)["large"] != default


@pytest.mark.parametrize("damaged", ["", "[]", '{"matmul": 3, "forms": []}', '{"matmul": {"float32": {"large": {}}}}'])
@needs_cpu_tilings
def test_damaged_findings_are_found_again(card, timed, damaged):
    findings.path(card()).parent.mkdir()
    findings.path(card()).write_text(damaged)
    assert tilings(card(), FLOAT32) == default_tilings(card(), FLOAT32)
    assert races.race(card(), LARGE) and tilings(card(), FLOAT32)["large"] == WINNER


@needs_cpu_tilings
def test_findings_hold_for_one_driver_and_need_no_folder(card, timed, tmp_path, monkeypatch):
    races.race(card(), LARGE)
    assert tilings(card(driver="newer"), FLOAT32)["large"] != WINNER
    (tmp_path / "file").touch()
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path / "file"))
    assert races.race(device := card(), LARGE) and tilings(device, FLOAT32)["large"] == WINNER


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "verdict"), [(None, racing.FASTER), ("time", racing.SLOWER), ("result", racing.WRONG)]
)
def test_a_vendors_form_serves_only_if_it_is_right_and_no_slower(card, monkeypatch, fault, verdict):
    """The planted form of an atomic sum subtracts the negated term or, if it is wrong, the term itself."""
    tried = []

    def is_on_trial():
        return bool(ca.default_device()._capabilities.on_trial)

    def added(size, dtype):
        places, values = ca.arange(3001) % 7, ca.ones(3001, dtype)
        tried.append(atomics.atomic_methods(ca.default_device(), "add", FLOAT32))
        ufunc = ca.subtract if is_on_trial() else ca.add
        values *= -1 if is_on_trial() and fault != "result" else 1
        return [lambda: (ufunc.at(totals := ca.zeros(7, dtype), places, values), totals)[1]]

    monkeypatch.setattr(scatter_atomic, "atomic_methods", lambda *_: ["swap"])  # PoCL cannot build the real one
    monkeypatch.setitem(trials._TRIALS, "atomic sums", added)
    monkeypatch.setattr(trials, "seconds_per_call", lambda _: 2 if fault == "time" and is_on_trial() else 1)
    for _ in range(2):  # the second finds the verdict on disk
        methods = atomics.atomic_methods(card(ptx_level=90), "add", FLOAT32)
        assert methods == (["swap"] if fault else ["nvidia", "swap"])
    assert tried == [["swap"], ["nvidia", "swap"]]
    assert json.loads(findings.path(card()).read_text())["forms"] == {"atomic sums, float32": verdict}


@pytest.mark.slow
@pytest.mark.parametrize("name", trials._TRIALS)
def test_each_trial_runs(card, monkeypatch, name):
    monkeypatch.setattr(trials, "seconds_per_call", lambda call: 1)
    dtype = ("float16",) if "matrix units" in name else ("float32",) * (name == "atomic sums")
    assert trials.try_form(card(compute_units=2), (name, *dtype)) == racing.REFUSED  # a CPU has no such form


@pytest.mark.slow
def test_bench_prints_a_row_for_each_family(capsys):
    bench(dataclasses.replace(ca.default_device()), "the device", side=128)
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines() if line.startswith("| ")][1:]
    assert len({row[0] for row in rows}) == 11
    assert all(float(row[3]) > 0 and (row[4] + row[5]).strip() for row in rows)
