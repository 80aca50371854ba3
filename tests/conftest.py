import dataclasses
import gc
import hashlib
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from gpu_kernels_on_intel import unvectorise
from gpu_kernels_on_pocl import hasten
from hypothesis import HealthCheck, settings
from sampling import ProgramBudget, mark_the_rest_slow, skip_covered_combinations

import clarrays as ca
from clarrays._codegen import walk
from clarrays._core.plan_cache import forget_plans
from clarrays._core.saved import shared_storages
from clarrays._loop_kernels import choice, kernel
from clarrays._runtime import caches, pocl_source, programs, racing, selection
from clarrays._runtime.pocl import is_wheel
from clarrays._runtime.queue import Queue
from clarrays._runtime.templates import render
from clarrays._transforms.control_flow.drafts import _holder
from clarrays._transforms.jit.cache import _Signature

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported
# The tests build more programs than clarrays keeps in its own folder for PoCL, which has not started yet.
if caches.pocl_folder().name == caches.OWN_POCL_FOLDER:
    os.environ["POCL_CACHE_DIR"] = str(caches.usual_pocl_folder())

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@cache
def disguised(**traits):
    """The default device, claiming other traits, so that it runs the kernels that such a device would."""
    return claiming(**traits)


def claiming(**traits):
    """A new device object. The traits are fields of `Device` or of its `Capabilities`."""
    device = ca.default_device()
    own = {"is_judged": False} | {name: traits.pop(name) for name in vars(device._capabilities) if name in traits}
    return dataclasses.replace(device, _capabilities=dataclasses.replace(device._capabilities, **own), **traits)


@pytest.fixture(autouse=True, scope="session")
def _default_tuning(tmp_path_factory):
    """Keeps the user's own tuning files out of the tests, and the card's speed from choosing what they run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("CLARRAYS_RACE", "0")
        patch.setattr(racing.judges, "try_form", lambda device, form: racing.FASTER)
        yield


@pytest.fixture(autouse=True)
def _no_shared_memory_left():
    """While an earlier test's garbage shares memory with pyopencl, `jit` would run each first call unfused."""
    if shared_storages:
        gc.collect()


def pytest_addoption(parser):
    parser.addoption(
        "--platform", help="refuse to run unless this is part of the device's platform and driver, or its kind"
    )
    parser.addoption("--save-gpu-kernels", type=Path, metavar="FOLDER", help="run a GPU's kernels, and save them there")
    parser.addoption("--all-combinations", action="store_true", help="on pip's PoCL, run `pairwise` sweeps in full too")


def is_on_pips_pocl():
    return ca.default_device().kind == "cpu" and is_wheel(ca.default_device()._handle)


def pytest_configure(config):
    wanted, device = config.getoption("--platform"), ca.default_device()
    if wanted and wanted != device.kind and wanted not in f"{device.platform} {device.driver}":
        raise pytest.UsageError(f"needs {wanted}, but got the {device.kind} {device}, driver {device.driver}")
    if is_on_pips_pocl():  # other drivers get other kernels, and build them faster
        config.pluginmanager.register(budget := ProgramBudget())
        Queue.build = budget.count(Queue.build)
        pocl_source.quick_to_build = hasten(pocl_source.quick_to_build)
    elif (device.kind, device.platform) == ("cpu", "Intel(R) OpenCL"):
        programs.render = unvectorise(programs.render)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    mark_the_rest_slow(items)
    if is_on_pips_pocl() and not config.getoption("--all-combinations"):
        skip_covered_combinations(items)


@pytest.fixture(autouse=True, scope="session")
def _saved_kernels(request):
    folder = request.config.getoption("--save-gpu-kernels")
    if not folder:
        yield
        return

    def saving(template, **parameters):
        source = render(template, **parameters)
        if "no_such_thing" not in (text := source.text()):
            (folder / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.cl").write_text(text, encoding="utf-8")
        return source

    with pytest.MonkeyPatch.context() as patch:
        device = disguised(is_serial=False, compute_units=4)
        patch.setattr(selection, "_process_default", lambda: device)
        patch.setattr(programs, "render", saving)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Where there is no float64, a test that asks for it is skipped."""
    try:
        return (yield)
    except Exception as error:
        errors = getattr(error, "exceptions", [error])
        if not ca.default_device().has_float64 and all("has no float64" in str(each) for each in errors):
            pytest.skip("needs float64")
        raise


def pytest_report_header():
    return f"clarrays device: {ca.default_device()}"


@pytest.fixture
def rng():
    return np.random.default_rng(20260101)


@pytest.fixture(params=["own kernels", pytest.param("GPU kernels", marks=[pytest.mark.slow, pytest.mark.gpu_kernels])])
def each_form(request):
    """Runs a test with the device's own kernels and, on a CPU, again with a GPU's."""
    device = ca.default_device()
    if request.param == "GPU kernels":
        if not device._capabilities.is_serial:
            pytest.skip("these are the device's own")
        device = disguised(is_serial=False, compute_units=4)
    with ca.use_device(device):
        yield


@pytest.fixture(autouse=True)
def _no_refused_loop_kernels(monkeypatch):
    """The loop would run step by step, which hides a kernel that does not compile."""
    monkeypatch.setattr(kernel, "_refused", lambda: pytest.fail("the driver refuses a loop's kernel"))


@pytest.fixture
def stepwise_loops(monkeypatch):
    """Makes small loops run step by step, as large ones do."""
    _holder.cache_clear()
    monkeypatch.setattr(choice, "_LONGEST_CODE", -1)
    yield
    _holder.cache_clear()


@pytest.fixture
def replays_only(monkeypatch):
    """Fails if a jitted function would have to run its Python in every call."""
    monkeypatch.setattr(_Signature, "is_repeatable", lambda _, why_not, *rest: not why_not or pytest.fail(why_not))


@pytest.fixture
def basic_device():
    """A device with no float64 and no 64-bit atomics."""
    with ca.use_device(disguised(has_float64=False, has_atomics64=False)) as device:
        yield device


@pytest.fixture
def wide_indices(monkeypatch):
    """Makes small arrays take the 64-bit kernels of huge ones."""
    forget_plans()
    monkeypatch.setattr(walk, "NARROW_LIMIT", 2)
    yield
    forget_plans()
