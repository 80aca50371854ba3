import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from conftest import disguised
from helpers import assert_same, sample

import clarrays as ca
from clarrays import interop


def python(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment)


def test_importing_touches_no_device():
    result = python("-c", "import pyopencl; pyopencl.get_platforms = None; import clarrays")
    assert (result.returncode, result.stderr) == (0, "")


def test_synchronize_waits_for_work_that_was_flushed():
    commands, x = interop.to_pyopencl(ca.zeros(1, "float32")).queue, ca.ones(1 << 22, "float32")
    for _ in range(10):
        x += 1
    last = cl.enqueue_marker(commands)
    commands.flush()
    ca.synchronize()
    assert last.command_execution_status == cl.command_execution_status.COMPLETE


def test_large_transfers_pass_through_pinned_chunks(rng):
    hosts = [rng.random((1701 + which, 1003)).astype("float32").repeat(2, 1) for which in range(3)]
    with ca.use_device(disguised(name="own memory")) as device:
        device._queue.has_own_memory = True
        with ThreadPoolExecutor(3) as pool:
            arrays = list(pool.map(lambda host: ca.asarray(host, device=device), hosts))
            tails = list(pool.map(lambda x: x[7:].get(), arrays))
        for host, x, tail in zip(hosts, arrays, tails, strict=True):
            assert np.array_equal(tail, host[7:])
            assert np.array_equal(x[::500].get(), host[::500])  # small enough to take the direct way


def test_another_thread_cannot_write_between_the_chunks_of_a_transfer():
    with ca.use_device(disguised(name="own memory")) as device, ThreadPoolExecutor(1) as pool:
        device._queue.has_own_memory = True
        x = ca.zeros(2**23, "int32")
        for _ in range(5):
            fetching = pool.submit(x.get)
            while not fetching.done():
                x += 1
                ca.synchronize()
            assert np.ptp(fetching.result()) == 0


@pytest.mark.slow
@pytest.mark.parametrize("when", ["atexit.register(work)", "threading.Timer(0.2, work).start()"])
def test_large_transfers_work_while_python_exits(when):
    script = f"""import atexit, threading
def work():
    import clarrays as ca
    ca.default_device()._queue.has_own_memory = True
    print(ca.ones(2**24, bool).get().sum())
{when}"""
    assert python("-c", script).stdout == f"{2**24}\n"


def test_the_command_lists_devices():
    listing = python("-m", "clarrays").stdout
    assert f"{ca.default_device().name} ({ca.default_device().kind})  <- chosen" in listing
    assert "local memory" in listing
    refused = python("-m", "clarrays", CLARRAYS_DEVICE="abacus")
    assert refused.returncode == 1
    assert refused.stderr.startswith("CLARRAYS_DEVICE: no OpenCL device matches 'abacus'")


def test_choosing_a_device():
    best = ca.devices()[0]
    assert best.kind == "gpu" or all(device.kind != "gpu" for device in ca.devices())
    for wanted in (0, "0", best, best.kind, best.name.upper()[1:]):
        with ca.use_device(wanted):
            assert ca.default_device() is ca.empty(1).device is best
    with pytest.raises(ValueError, match="choose from 0: "):
        ca.zeros(1, device=99)


def test_two_devices():
    x = ca.arange(3)
    y = x.to_device(disguised(name="other"))
    assert x.to_device(x.device) is x
    assert (y + np.ones(3, int)).device is y.device
    with pytest.raises(ValueError, match=r"two devices.*other"):
        x + y


def test_the_pool_reuses_and_releases_memory():
    with ca.use_device(disguised(name="pool")):
        x = ca.zeros(10**6, "float32")
        for _ in range(100):
            x = x + 1
        info = ca.memory_info()
        assert info["used"] == x.nbytes
        assert x.nbytes <= info["cached"] < 2 * x.nbytes
        del x
        ca.free_cached_memory()
        assert ca.memory_info() == {"used": 0, "cached": 0, "total": ca.default_device().memory_bytes}


def test_many_launches_without_a_read():
    x = ca.zeros(3, "float32")
    for _ in range(10_000):
        x = x + 1
    assert_same(x, np.full(3, 10_000, "float32"))


def test_profile():
    host = np.ones(1000, "float32")
    with ca.use_device(disguised(name="profile")), ca.profile() as outer:
        x = ca.asarray(host)
        with ca.profile() as p:
            ca.exp(x)[:10].get()
    (kernel,) = p.kernels
    assert kernel.name in kernel.source
    assert kernel.seconds > 0
    assert len(kernel.binary) > 100
    assert (p.compiles, p.peak_bytes, outer.peak_bytes) == (1, 4000, 8000)
    assert [(t.direction, t.nbytes) for t in outer.transfers] == [("to_device", 4000), ("to_host", 40)]
    assert "map_exp" in str(p)


def test_new_shapes_offsets_and_scalars_compile_nothing(each_form):
    def work(rows, columns):
        a = ca.full((rows + 1, columns), float(rows), "float32")[1:]
        b = ca.ones((columns, rows), "float32")
        return a * columns, a + a[0], a + b.T, a.sum(), a.sum(0), a.argmax(1), ca.repeat(a, inner=(2, columns % 3 + 2))

    work(5, 7)
    with ca.profile() as p:
        for shape in [(2, 3), (64, 64), (1031, 517), (3, 70_001), (70_001, 3)]:
            work(*shape)
    assert p.compiles == 0


@pytest.mark.slow
def test_kernels_are_cached_on_disk(tmp_path):
    caches = {
        name: str(tmp_path) for name in ("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME", "CLARRAYS_CACHE_DIR")
    }
    script = "import clarrays as ca; print(ca.cbrt(ca.full(1, 8, 'float32')))"

    def binaries():
        assert python("-c", script, **caches).stdout == "[2.]\n"
        files = (path for path in tmp_path.rglob("*") if path.is_file() and "temp" not in str(path))
        return {(path.name, path.suffix in (".so", ".bc") and path.stat().st_mtime_ns) for path in files}

    first = binaries()
    assert first
    assert binaries() == first


def test_threads_share_kernels_safely():
    def work(seed):
        host = sample(np.random.default_rng(seed), 1000 + seed, "int32") >> 12
        x = ca.asarray(host)
        for _ in range(200):
            x = x + seed
        assert_same(x.sum(), (host + 200 * seed).sum())
        assert_same(ca.grad(lambda y: (y * y).sum())(ca.full(seed + 1, float(seed))), np.full(seed + 1, 2.0 * seed))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            for _ in range(4):
                ca.free_cached_memory()  # so that threads allocate while others launch
                assert len(list(pool.map(work, range(16)))) == 16
    finally:
        sys.setswitchinterval(interval)
