"""Nothing here may hang, crash, or corrupt another array."""

import dataclasses
import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import disguised
from helpers import assert_same

import clarrays as ca
from clarrays._cli import check
from clarrays._runtime import binaries
from clarrays._runtime.caches import Shelf
from clarrays._runtime.source import ProgramSource

ADDITION = "import clarrays as ca; print(ca.ones(2, 'float32') + 1)"
on_the_pocl_wheel = pytest.mark.skipif("3.0-rc2" not in ca.default_device().driver, reason="a trait of that PoCL")


def run(script, **environment):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=500)


def assert_prints(expected, script, **environment):
    result = run(script, **environment)
    assert (result.returncode, result.stdout.strip()) == (0, expected), result.stderr


def caches_in(folder):
    inside = {"POCL_CACHE_DIR": "pocl", "CUDA_CACHE_PATH": "cuda", "CLARRAYS_CACHE_DIR": "clarrays"}
    return {"XDG_CACHE_HOME": str(folder)} | {name: f"{folder}/{part}" for name, part in inside.items()}


def test_the_memory_limit(monkeypatch):
    monkeypatch.setenv("CLARRAYS_MEMORY_LIMIT", "10M")
    with ca.use_device(disguised(name="limited")):
        kept = ca.ones(2**20, "float32")
        for size in (5, 3, 4):  # each fits only once the pool has let go of the last
            ca.empty(size * 2**20, "uint8")
            assert ca.memory_info()["used"] + ca.memory_info()["cached"] <= 10 * 2**20
        with pytest.raises(MemoryError, match=r"8,388,608 bytes.*10,485,760.*CLARRAYS_MEMORY_LIMIT"):
            ca.concatenate([kept, kept])
        assert float((kept + 1).sum()) == 2**21
    monkeypatch.setenv("CLARRAYS_MEMORY_LIMIT", "plenty")
    with pytest.raises(ValueError, match="CLARRAYS_MEMORY_LIMIT"):
        ca.ones(1, device=disguised(name="badly limited"))


def test_shapes_that_cannot_fit_are_refused_at_once():
    with pytest.raises(MemoryError, match="at most"):
        ca.zeros(ca.default_device().max_buffer_bytes + 1, "uint8")
    with pytest.raises(ValueError, match="overflows"):
        ca.zeros((2**40, 2**40))


@pytest.mark.slow
@on_the_pocl_wheel
def test_the_driver_running_out_of_memory():
    script = """
        import resource, clarrays as ca
        kept, held = ca.ones(3, "float32") + 1, []
        kept.get()
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**29, resource.RLIM_INFINITY))
        try:
            while True:
                held.append(ca.empty(2**27, "uint8"))
        except MemoryError as error:
            assert "134,217,728 bytes" in str(error)
        held.clear()  # into the pool, which must give way to another size
        ca.empty(3 * 2**26, "uint8")
        print(kept + 1)
    """
    assert_prints("[3. 3. 3.]", script)


def test_eight_threads_compile_trace_and_differentiate_at_once():
    barrier = threading.Barrier(8)

    def work(seed):
        scaled = ca.elementwise(f"x * {seed % 4}.0", lambda g: g * (seed % 4))  # two threads build each
        x = ca.full(1000 + seed, 2, "float32")
        barrier.wait()
        gradient = ca.grad(lambda x: (scaled(x) * x).sum())
        for function in (gradient, ca.jit(gradient)):
            assert_same(function(x), np.full(x.shape, 4 * (seed % 4), "float32"))

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(work, range(8)))) == 8


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_to_spawn():
    script = """
        import multiprocessing, clarrays as ca

        def refusals():
            for use in (x.get, lambda: x + 1, lambda: ca.zeros(3), ca.synchronize, ca.devices, lambda: ca.cbrt(x)):
                try:
                    use()
                except RuntimeError as error:
                    print("spawn" in str(error), end=" ", flush=True)

        def in_child(work):
            child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
            child.start()
            child.join(60)

        in_child(lambda: print(ca.ones(1, "float32") + 1, end=" ", flush=True))  # nothing has started yet
        x = ca.ones(1, "float32") + 1
        in_child(refusals)
        print(x + 1)
    """
    assert_prints("[2.] " + "True " * 6 + "[3.]", script)


def test_ctrl_c_leaves_the_library_usable():
    script = """
        import signal, threading, clarrays as ca
        signal.signal(signal.SIGINT, signal.default_int_handler)
        x = ca.ones(5000, "float32")
        gradient = ca.grad(lambda x: (x * x).sum())

        def work():
            assert float(gradient(x)[0]) == float(ca.jit(gradient)(x)[0]) == 2

        work()
        for attempt in range(60):
            try:
                threading.Timer(0.001 + attempt * 1e-4, signal.raise_signal, [signal.SIGINT]).start()
                for _ in range(300):  # Python drops an interrupt that lands in a finaliser
                    work()
            except KeyboardInterrupt:
                work()
        print(x.sum())
    """
    assert_prints("5000.0", script)


@pytest.mark.slow
def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()  # even root cannot make folders in it
    unset = dict.fromkeys(["XDG_CACHE_HOME", "POCL_CACHE_DIR", "CLARRAYS_CACHE_DIR"], "")
    assert_prints("[2. 2.]", ADDITION, HOME=str(tmp_path / "file"), **unset)


@pytest.mark.slow
def test_several_processes_fill_a_cold_cache_and_it_survives_damage(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: assert_prints("[2. 2.]", ADDITION, **caches_in(tmp_path)), range(4)))
    for keep, keeps_length in [(700, False), (0, False), (4096, True)]:
        for path in tmp_path.rglob("*.so" if keeps_length else "*"):
            if path.is_file() and "pytools" not in path.parts:
                content = path.read_bytes()
                path.write_bytes(content[:keep].ljust(keeps_length * len(content), b"\0"))
        unfinished = tmp_path / "pocl" / "tempfile_another_process.so"
        unfinished.parent.mkdir(exist_ok=True)
        unfinished.touch()
        assert_prints("[2. 2.]", ADDITION, **caches_in(tmp_path))
        assert unfinished.exists()
    for path in tmp_path.rglob("*.sqlite"):
        path.write_bytes(b"damaged" * 100)
        assert f"delete the folder {tmp_path}/pytools" in run(ADDITION, **caches_in(tmp_path)).stderr


def test_a_driver_without_a_cache_gets_only_whole_binaries(monkeypatch, tmp_path):
    monkeypatch.setattr(binaries, "has_src_build_cache", lambda _: None)
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))

    def stored_by_a_new_device():
        device = dataclasses.replace(ca.default_device())
        assert (ca.asarray([1, 2], "int32", device=device) + 1).tolist() == [2, 3]
        (file,) = (tmp_path / "kernels").iterdir()
        return file, file.stat().st_ino

    file, written = stored_by_a_new_device()
    assert stored_by_a_new_device() == (file, written)
    whole = file.read_bytes()
    for damaged in (whole[:700], whole[:-9] + b"scribbled", b""):
        file.write_bytes(damaged)
        stored_by_a_new_device()
        assert file.read_bytes() != damaged


@pytest.mark.skipif(ca.default_device().platform != "Intel(R) OpenCL", reason="a trait of Intel's CPU driver")
def test_a_new_program_keeps_only_its_binary(monkeypatch, tmp_path):
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))
    program = ca.default_device()._queue.build(ProgramSource(("kernel void fill(global int *x) { *x = 1; }",)))
    assert (program.kernel_names, program.source) == ("fill", "")


def test_the_kernel_cache_drops_the_least_recently_used(monkeypatch, tmp_path):
    monkeypatch.setattr(binaries, "has_src_build_cache", lambda _: None)
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))
    folder = tmp_path / "kernels"

    def build(value):
        ca.default_device()._queue.build(ProgramSource((f"kernel void fill(global int *x) {{ *x = {value}; }}",)))

    build(1)
    (reused,) = folder.iterdir()
    size, old, recent, users = reused.stat().st_size, folder / ("0" * 64), folder / ("1" * 64), folder / "mine.cl"
    for file in (old, recent, users):
        file.write_bytes(bytes(size))
    for seconds, file in enumerate((users, reused, old, recent)):
        os.utime(file, (seconds, seconds))
    with suppress(OSError):  # on Windows a link takes a privilege
        (folder / ("2" * 64)).symlink_to("removed by another process")
    monkeypatch.setattr(binaries, "_BINARIES", Shelf("kernels", int(3.7 * size)))
    build(1)
    build(2)
    assert [file.exists() for file in (reused, old, recent)] == [True, False, True]
    for value in (3, 4, 5):
        build(value)
    assert sum(file.exists() for file in folder.iterdir()) == 3 + 1 and users.exists()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "setresuid"), reason="changes its user")
def test_a_pocl_cache_folder_that_does_not_exist_yet_is_kept():
    script = """
        import os, pathlib, tempfile
        from clarrays._runtime import caches
        with tempfile.TemporaryDirectory() as homes:
            home = pathlib.Path(homes, "user")
            home.mkdir()
            home.chmod(0o777)
            home.parent.chmod(0o555)
            wanted = os.environ["POCL_CACHE_DIR"] = str(home / "kernels")
            user = os.getuid()
            os.setresuid(user or 65534, user or 65534, user)  # root may write anywhere
            caches.choose_folders()
            os.setresuid(user, user, user)
        print(os.environ["POCL_CACHE_DIR"] == wanted)
    """
    assert_prints("True", script)


@pytest.mark.slow
@on_the_pocl_wheel
def test_pocl_without_a_linker(tmp_path):
    result = run(ADDITION, PATH=str(tmp_path))
    assert result.returncode == 1 and "install gcc" in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads Linux's count of resident memory")
@pytest.mark.parametrize(
    ("step", "settled", "rounds", "bytes_per_round"),
    [
        ("x = x + 1", 250_000, 10**6, 44),
        ("(ca.ones((i % 223 + 2, i // 223 + 2), 'float16') * 2).sum(0)", 20_000, 50_000, 440),
    ],
    ids=["one shape", "new shapes"],
)
def test_memory_stays_flat(step, settled, rounds, bytes_per_round):
    """From the round by which the bounded caches have filled."""
    script = f"""
        import resource, clarrays as ca
        x, marks = ca.zeros(3, "float32"), []
        for i in range({rounds}):
            {step}
            if i in ({settled}, {rounds} - 1):
                resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
                marks.append((resident, ca.memory_info()["used"] + ca.memory_info()["cached"]))
        print([late - early < {(rounds - settled) * bytes_per_round} for early, late in zip(*marks)])
    """
    assert_prints("[True, True]", script)


def test_the_check_reports_a_wrong_result_and_an_error(monkeypatch, capsys):
    cases = {
        "right": check.CASES["random bits"],
        "wrong": lambda xp, x, i: x + (xp is ca),
        "broken": lambda xp, x, i: 1 / 0,
    }
    monkeypatch.setattr(check, "CASES", cases)
    monkeypatch.setattr(check, "DOUBLE_CASES", {})
    monkeypatch.setattr(check, "LONG_CASES", {})
    assert not check.check("a device")
    report = capsys.readouterr().out
    assert all(
        part in report for part in ("FAILED wrong: result 0", "FAILED broken: ZeroDivision", "1 of 3", "a device")
    )
