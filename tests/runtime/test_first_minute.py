"""Programs are built side by side, a long wait shows on a terminal, and the disk caches stay within their bounds."""

import io
import os
import signal
import sys
import threading
import time

import numpy as np
import pyopencl as cl
import pytest
from conftest import claiming
from test_faults import ADDITION, assert_prints, on_the_pocl_wheel

import clarrays as ca
from clarrays._runtime import batches, binaries, caches, pocl_cache, progress, templates
from clarrays._runtime.source import ProgramSource

SOURCES = [ProgramSource((str(number),)) for number in range(20)]


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(batches, "_usable_cores", lambda: 4)


def built_as_batch(builder, sources=SOURCES, side_by_side=True):
    results = []

    def build_each():
        for source in sources:
            try:
                results.append(batches.build(builder, source, side_by_side))
            except ValueError as error:
                results.append(error)

    batches.run_as_batch(sources, build_each)
    return results


@pytest.mark.parametrize(("side_by_side", "threads"), [(True, 4), (False, 1)])
def test_each_program_is_built_once_and_has_its_own_error(four_cores, side_by_side, threads):
    together, calls, refusal = threading.Barrier(threads, timeout=60), [], ValueError()

    def builder(source):
        calls.append(threading.current_thread())
        together.wait()
        if source is SOURCES[5]:
            raise refusal
        return source.text()

    assert built_as_batch(builder, side_by_side=side_by_side) == [refusal if n == 5 else str(n) for n in range(20)]
    assert (len(calls), len(set(calls))) == (20, threads)
    assert {thread for thread in calls if thread.is_alive()} == {threading.current_thread()}


def test_ctrl_c_begins_no_more_builds_and_leaves_no_thread(four_cores, monkeypatch):
    together, is_awaited, calls = threading.Barrier(4, timeout=60), threading.Event(), []
    join, caller = threading.Thread.join, threading.current_thread()
    monkeypatch.setattr(threading.Thread, "join", lambda thread: (is_awaited.set(), join(thread)))

    def builder(source):
        calls.append(threading.current_thread())
        together.wait()
        if threading.current_thread() is caller:
            signal.default_int_handler(signal.SIGINT, None)
        return is_awaited.wait(60)

    with pytest.raises(KeyboardInterrupt):
        built_as_batch(builder)
    assert len(calls) == 4 and [thread for thread in calls if thread.is_alive()] == [caller]


def test_programs_are_built_where_no_thread_can_start(four_cores, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    monkeypatch.setattr(sys, "stderr", Terminal())
    assert built_as_batch(ProgramSource.text) == [source.text() for source in SOURCES]


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, shown = [], progress.shown
    monkeypatch.setattr(progress, "shown", lambda count: (sizes.append(count), shown(count))[1])
    return sizes


def positive_definite(n):
    root = np.random.default_rng(0).normal(size=(n, n)).astype("float32")
    return root @ root.T + n * np.eye(n, dtype="float32")


def test_a_factorisation_builds_its_programs_in_one_batch(batch_sizes):
    host = positive_definite(100)
    with ca.use_device(claiming()), ca.profile() as profile:
        factor = ca.linalg.cholesky(ca.asarray(host))
    np.testing.assert_allclose(factor.get(), np.linalg.cholesky(host), atol=1e-4)
    assert batch_sizes == [profile.compiles] == [len({run.source for run in profile.kernels})]
    assert profile.compiles > 2


def test_a_replay_builds_only_the_programs_that_it_runs_in_one_batch(batch_sizes):
    host = positive_definite(20)
    with ca.use_device(claiming()), ca.profile() as profile:
        result = ca.jit(lambda x: (x @ x).cumsum(0))(ca.asarray(host))
    np.testing.assert_allclose(result.get(), (host @ host).cumsum(0), rtol=1e-4, atol=1e-2)
    assert batch_sizes == [profile.compiles] == [len({run.source for run in profile.kernels})]
    assert profile.compiles > 1


@pytest.mark.slow
def test_a_form_that_is_refused_in_a_batch_gives_way(monkeypatch):
    build, refused = binaries._build, []

    def refusing(context, handle, options, source):
        if any(f"void matmul_{name}(" in source.text() for name in ("cpu", "tiled")):
            refused.append(source)
            raise cl.RuntimeError("BUILD_PROGRAM_FAILURE")
        return build(context, handle, options, source)

    monkeypatch.setattr(binaries, "_build", refusing)
    with ca.use_device(claiming()):
        for host in map(positive_definite, (100, 104)):
            np.testing.assert_allclose(ca.linalg.cholesky(ca.asarray(host)).get(), np.linalg.cholesky(host), atol=1e-4)
    assert 0 < len(refused) == len(set(refused))


@pytest.mark.slow
@pytest.mark.gpu_kernels
def test_single_small_systems_share_a_program_on_a_gpu():
    with ca.use_device(claiming(is_serial=False, compute_units=4)), ca.profile() as profile:
        for host in map(positive_definite, range(9, 13)):
            x = ca.linalg.solve(ca.asarray(host), ca.asarray(host[0]))
            np.testing.assert_allclose(x.get(), np.eye(len(host))[0], atol=1e-5)
    assert len({run.source for run in profile.kernels if run.name == "small_lu_solution"}) == 1


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "patience", "is_shown"), [(Terminal, 0, True), (Terminal, 600, False), (io.StringIO, 0, False)]
)
def test_only_a_long_wait_on_a_terminal_shows(monkeypatch, stream, patience, is_shown):
    monkeypatch.setattr(sys, "stderr", output := stream())
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", patience)
    monkeypatch.setattr(progress, "_streak", progress._Streak())

    def builder(source):
        deadline = time.monotonic() + (60 if is_shown else 0.05)
        while f"{source.text()} of 2 done" not in output.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        return source

    threads = set(threading.enumerate())
    built_as_batch(builder, SOURCES[:2], side_by_side=False)
    assert set(threading.enumerate()) <= threads
    if is_shown:
        *_, last, wiped, rest = output.getvalue().split("\r")
        assert "building kernels" in last and wiped == " " * len(last) and not rest
    else:
        assert not output.getvalue()


@pytest.mark.slow
def test_a_start_method_can_be_chosen_after_progress_was_shown():
    script = """
        import multiprocessing
        from clarrays._runtime import progress
        progress._bar_class()(total=1).close()
        print(multiprocessing.get_start_method(allow_none=True))
    """
    assert_prints("None", script)


def test_a_template_is_compiled_again_only_if_it_or_its_file_in_the_cache_changes(monkeypatch, tmp_path):
    monkeypatch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(templates, "KERNELS", tmp_path)
    compiled, compile = [], templates.Template
    monkeypatch.setattr(templates, "Template", lambda text, **rest: (compiled.append(text), compile(text, **rest))[1])

    def rendered(text):
        (tmp_path / "own.mako").write_text(text)
        return templates._template.__wrapped__("own.mako").render(x=3), len(compiled)

    assert [rendered(text) for text in ("${x + 1}", "${x + 1}", "${x + 2}")] == [("4", 1), ("4", 1), ("5", 2)]
    for file in (tmp_path / "parsed").iterdir():
        file.write_bytes(file.read_bytes()[:-9] + b"scribbled")
    assert [rendered("${x + 1}") for _ in range(2)] == [("4", 3), ("4", 3)]


def pocl_programs(folder, count):
    """Of 1,000 bytes each, from the least recently used."""
    programs = [folder / "AB" / (letter * 37) for letter in "PONMLKJI"[:count]]
    for seconds, program in enumerate(programs):
        (program / "fill" / "1-1-1").mkdir(parents=True)
        (program / "fill" / "1-1-1" / "fill.so").write_bytes(b"\x7fELF".ljust(1000))
        (program / "last_accessed").touch()
        os.utime(program / "last_accessed", (seconds, seconds))
    return programs


@pytest.mark.skipif(os.name != "posix", reason="only there is PoCL's folder ours")
@pytest.mark.parametrize(("name", "kept"), [(caches.OWN_POCL_FOLDER, 3), ("the user's", 6)])
def test_only_our_own_folder_for_pocl_is_pruned(monkeypatch, tmp_path, name, kept):
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path / name))
    monkeypatch.setattr(pocl_cache, "LIMIT_BYTES", 4000)
    programs, users = pocl_programs(tmp_path / name, 6), tmp_path / name / "AB" / "notes"
    users.write_bytes(bytes(10_000))
    pocl_cache.open_for_process.__wrapped__()
    assert [program for program in programs if program.exists()] == programs[-kept:] and users.exists()


@pytest.mark.skipif(os.name != "posix", reason="only there is PoCL's folder ours")
def test_pocls_folder_is_not_pruned_while_it_is_in_use(monkeypatch, tmp_path):
    monkeypatch.setenv("POCL_CACHE_DIR", str(folder := tmp_path / caches.OWN_POCL_FOLDER))
    programs = pocl_programs(folder, 6)
    pocl_cache.open_for_process.__wrapped__()
    (draft := folder / "tempfile_Ab12Cd.so").touch()
    monkeypatch.setattr(pocl_cache, "LIMIT_BYTES", 0)
    pocl_cache.open_for_process.__wrapped__()  # it opens the lock anew, as a second process would
    assert all(path.exists() for path in [*programs, draft])


@pytest.mark.slow
@on_the_pocl_wheel
def test_pocl_fills_our_folder_and_works_after_it_is_pruned(tmp_path):
    def libraries_after(script):
        assert_prints("[2. 2.]", script, POCL_CACHE_DIR="", CLARRAYS_CACHE_DIR=str(tmp_path))
        return sorted(path.name for path in (tmp_path / caches.OWN_POCL_FOLDER).rglob("*.so"))

    assert libraries_after(ADDITION) == ["map_add.so", "map_copy.so"]
    without_room = "from clarrays._runtime import pocl_cache; pocl_cache.LIMIT_BYTES = 0; "
    assert libraries_after(without_room + ADDITION.replace("+ 1", "* 2")) == ["map_copy.so", "map_multiply.so"]
