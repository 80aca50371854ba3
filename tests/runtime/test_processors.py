"""pip's PoCL must compile for the processor that its built-ins were built for. `ci/processors` runs some for real."""

import mmap
from pathlib import Path
from types import SimpleNamespace

import pytest
from test_faults import ADDITION, assert_prints, caches_in, on_the_pocl_wheel

from clarrays._runtime import cpuid, pocl

PENRYN = "ssse3 sse4_1"
HASWELL = f"{PENRYN} avx f16c avx2 fma bmi1 bmi2 abm"


@pytest.mark.parametrize(
    ("features", "width", "name"),
    [
        (f"{HASWELL} avx512f", 16, "skylake-avx512"),
        (f"{HASWELL} avx512f", 8, "haswell"),
        (f"{HASWELL} avx512f", 4, "penryn"),
        (HASWELL, 8, "haswell"),
        (f"{HASWELL} xop fma4", 8, "haswell"),
        *((HASWELL.replace(hidden, ""), 8, "ivybridge") for hidden in ("avx2", "fma", "bmi1", "bmi2", "abm")),
        (HASWELL.replace("f16c", ""), 8, "sandybridge"),
        (f"{PENRYN} avx xop fma4 f16c fma", 8, "bdver1"),
        (f"{PENRYN} avx fma4", 8, "sandybridge"),
        (PENRYN, 4, "penryn"),
        ("ssse3", 4, "core2"),
        ("", 4, "x86-64"),
    ],
)
def test_the_name(monkeypatch, features, width, name):
    monkeypatch.setattr(cpuid, "features", lambda: set(features.split()))
    assert pocl._processor_of(SimpleNamespace(native_vector_width_float=width)) == name.encode()


@on_the_pocl_wheel
def test_features_with_and_without_executable_memory(monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    known = set().union(*cpuid._BITS.values())
    listed = known.intersection(Path("/proc/cpuinfo").read_text().split())
    assert listed <= cpuid.features() <= known  # Linux leaves out what it has turned off
    monkeypatch.setattr(mmap, "mmap", refuse)
    assert cpuid.features.__wrapped__() & known == listed


@pytest.mark.sampled(1)
@on_the_pocl_wheel
@pytest.mark.parametrize(
    ("wrong_name", "start"),
    [("generic", "ca.asarray(host)"), ("x86-64", "ca.asarray(used.get())"), ("x86-64", "from_pyopencl(used)")],
)
def test_a_wrong_name_is_corrected(tmp_path, wrong_name, start):
    """PoCL's record of the device is made to look as it does where its LLVM misnames the processor."""
    script = f"""
        import ctypes, numpy as np, pyopencl as cl, clarrays as ca
        from clarrays._runtime import pocl
        from clarrays.interop import from_pyopencl
        from pyopencl.array import to_device
        (handle,) = next(p for p in cl.get_platforms() if "3.0-rc2" in p.version).get_devices()
        name = b"{wrong_name}"
        ctypes.c_char_p.from_address(handle.int_ptr + pocl._CPU_NAME_OFFSET).value = name
        host = np.linspace(-2, 2, 1024, dtype="float32")
        if name != b"generic":  # which builds nothing
            queue = cl.CommandQueue(cl.Context([handle]))
            used = to_device(queue, host)
            program = cl.Program(queue.context, "kernel void own(global float *x) {{ *x = -2; }}").build()
            program.own(queue, (1,), (1,), used.data)
        print(np.allclose(ca.exp({start}).get(), np.exp(host)))
    """
    assert_prints("True", script, **caches_in(tmp_path))


@pytest.mark.slow
@on_the_pocl_wheel
def test_kernels_that_were_cached_under_an_unchecked_name_are_not_reused(tmp_path):
    unchecked = f"from clarrays._runtime import pocl; pocl.cache_options = lambda _: []; {ADDITION}"
    assert_prints("[2. 2.]", unchecked, **caches_in(tmp_path))
    stale = set(tmp_path.rglob("map*.so"))
    assert_prints("[2. 2.]", ADDITION, **caches_in(tmp_path))
    assert len(set(tmp_path.rglob("map*.so"))) == 2 * len(stale) > 0
