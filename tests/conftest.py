import dataclasses
import os
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import clarrays as ca
from clarrays._core.bind import _plan
from clarrays._primitives import walk

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@cache
def disguised(**traits):
    """The default device, claiming other traits, so that it runs the kernels that such a device would."""
    return dataclasses.replace(ca.default_device(), **traits)


@pytest.fixture(autouse=True, scope="session")
def _default_tuning(tmp_path_factory):
    """Keeps the user's own tuning files out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLARRAYS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def pytest_report_header():
    return f"clarrays device: {ca.default_device()}"


@pytest.fixture
def rng():
    return np.random.default_rng(20260101)


@pytest.fixture(params=["own kernels", "GPU kernels"])
def each_form(request):
    """Runs a test with the device's own kernels and, on a CPU, again with a GPU's."""
    device = ca.default_device()
    if request.param == "GPU kernels":
        if not device._serial:
            pytest.skip("these are the device's own")
        device = disguised(_serial=False, compute_units=4)
    with ca.use_device(device):
        yield


@pytest.fixture
def basic_device():
    """A device with no float64 and no 64-bit atomics."""
    with ca.use_device(disguised(has_float64=False, has_atomics64=False)) as device:
        yield device


@pytest.fixture
def wide_indices(monkeypatch):
    """Makes small arrays take the 64-bit kernels of huge ones."""
    _plan.cache_clear()
    monkeypatch.setattr(walk, "NARROW_LIMIT", 2)
    yield
    _plan.cache_clear()
