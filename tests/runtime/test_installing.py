"""Getting a driver on each system: the advice, the requirements, and run.py. Other systems and pip are mocks."""

import ctypes
import platform
import runpy
import sys
import sysconfig
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

import clarrays as ca
from clarrays._runtime import intel_wheel, selection

ROOT = Path(__file__).parents[2]
in_a_checkout = pytest.mark.skipif(not (ROOT / "run.py").exists(), reason="needs a checkout")

SYSTEMS = {
    "glibc": ("linux", "linux-x86_64", "x86_64", "glibc"),
    "musl": ("linux", "linux-x86_64", "x86_64", "musl"),
    "musl before Python 3.14": ("linux", "linux-x86_64", "x86_64", ""),
    "Arm Linux": ("linux", "linux-aarch64", "aarch64", "glibc"),
    "Windows": ("win32", "win-amd64", "AMD64", ""),
    "Arm Windows": ("win32", "win-arm64", "ARM64", ""),
    "macOS": ("darwin", "macosx-14.0-arm64", "arm64", ""),
}


def pretend(patch, system):
    name, tag, machine, libc = SYSTEMS[system]
    patch.setattr(sys, "platform", name)
    patch.setattr(sysconfig, "get_platform", lambda: tag)
    patch.setattr(platform, "machine", lambda: machine)
    patch.setattr(platform, "libc_ver", lambda: (libc, ""))


@pytest.mark.parametrize(
    ("system", "remedy"),
    [
        ("glibc", "pip install pocl-binary-distribution"),
        ("musl", "PoCL, from your distribution"),
        ("Arm Linux", "pocl-opencl-icd"),
        ("Windows", 'pip install "intel-opencl-rt'),
        ("Arm Windows", "display driver"),
        ("macOS", "pyopencl pocl"),
    ],
)
def test_with_no_device_the_error_has_this_systems_remedy(system, remedy):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RuntimeError, match="no usable OpenCL device") as error:
        pretend(patch, system)
        patch.setattr(selection, "devices", list)
        ca.zeros(1, device=0)
    assert remedy in str(error.value)
    assert ("pip install" in str(error.value)) == ("pip install" in remedy)
    assert ("opencl-icd" in str(error.value)) == (SYSTEMS[system][0] == "linux")


@pytest.mark.parametrize("file", [None, Path("absent.dll")], ids=["not installed", "cannot be loaded"])
def test_without_intels_wheel_there_is_no_further_platform(file):
    assert intel_wheel._installed_file("intelocl64.dll", "no-such-wheel") is None
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch, "Windows")
        patch.setattr(intel_wheel, "_installed_file", lambda *_: file)
        assert intel_wheel.platforms.__wrapped__() == ()


def test_a_driver_that_only_a_loader_can_start_is_left_alone():
    with pytest.MonkeyPatch.context() as patch:
        pretend(patch, "Windows")
        patch.setattr(intel_wheel, "_installed_file", lambda *_: Path("later.dll"))
        patch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(clGetExtensionFunctionAddress=lambda name: 1))
        patch.setattr(intel_wheel, "_LIST_PLATFORMS", None)
        assert intel_wheel.platforms.__wrapped__() == ()


@in_a_checkout
@pytest.mark.parametrize("system", ["glibc", "musl", "musl before Python 3.14"])
def test_pocls_wheel_is_required_only_with_glibc(system):
    overrides = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        patch.setitem(sys.modules, "setuptools", SimpleNamespace(setup=overrides.update))
        pretend(patch, system)
        runpy.run_path("setup.py")
    if system == "glibc":
        assert not overrides
    else:
        required = " ".join(overrides["install_requires"])
        assert "pyopencl" in required and "pocl" not in required


@pytest.fixture
def run(monkeypatch, tmp_path):
    """run.py in an empty checkout. `run.calls` has the last word of each command that would have changed something."""
    module = import_module("run")
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "python"):
        (tmp_path / name).touch()
    calls = []
    mocks = dict(ROOT=tmp_path, VENV=tmp_path, PYTHON=tmp_path / "python", calls=calls, error_of=lambda *_: "")
    for name, mock in (mocks | {"call": lambda *command: calls.append(command[-1])}).items():
        monkeypatch.setattr(module, name, mock, raising=False)
    return module


@in_a_checkout
def test_pip_runs_only_for_new_extras_or_requirements(run):
    for extra in ("test", "test", "lint", "test", "lint"):
        run.set_up({extra})
    assert run.calls == [".[test]", ".[lint]"]
    (run.ROOT / "setup.cfg").write_bytes(b"changed")
    run.set_up({"test"})
    run.PYTHON.unlink()
    run.set_up({"test"})
    assert run.calls[2:] == [".[test]", run.VENV, ".[test]"]


@in_a_checkout
@pytest.mark.parametrize(
    ("system", "is_root", "installed"),
    [
        ("Windows", False, ["intel-opencl-rt==2026.*"]),
        ("glibc", True, ["-qq", "gcc"]),
        ("Arm Linux", True, ["-qq", "pocl-opencl-icd"]),
        ("glibc", False, []),
        ("macOS", False, []),
    ],
)
def test_with_no_device_a_driver_is_installed_or_the_advice_shown(run, system, is_root, installed):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="the advice"):
        pretend(patch, system)
        patch.setattr(run, "can_install_from_debian", lambda: is_root)
        patch.setattr(run, "device_error", lambda: "the advice")
        run.set_up({"test"})
    assert run.calls == [".[test]", *installed]
    run.set_up({"test"})  # the failure was not noted as done
    assert run.calls == [".[test]", *installed, ".[test]"]
