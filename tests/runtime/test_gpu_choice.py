"""Which GPU is the default, and which lack a driver. The cards are mocks, with their makers' figures."""

import sys
from types import SimpleNamespace

import pyopencl as cl
import pytest

from clarrays import __main__ as command
from clarrays._runtime import intel_wheel, selection, vendors
from clarrays._runtime.device import describe
from clarrays._runtime.families import AMD, INTEL, NVIDIA

ATOMICS = "cl_khr_int64_base_atomics"
FULL = f"cl_khr_fp64 {ATOMICS}"


def card(name, vendor, units, megahertz, extensions, **traits):
    usual = dict(
        type=cl.device_type.GPU,
        host_unified_memory=False,
        platform=SimpleNamespace(name="mock", version="OpenCL 3.0"),
        available=True,
        compiler_available=True,
        opencl_c_version="OpenCL C 1.2",
        driver_version="1",
        global_mem_size=2**33,
        max_mem_alloc_size=2**31,
        local_mem_size=2**15,
        max_work_group_size=256,
        native_vector_width_float=1,
        single_fp_config=0,
        max_parameter_size=1024,
    )
    own = dict(name=name, int_ptr=id(name), vendor=hex(vendor), vendor_id=vendor, extensions=extensions)
    return SimpleNamespace(**usual | own | traits, max_compute_units=units, max_clock_frequency=megahertz)


def nvidia(name, units, megahertz, major, minor):
    capability = dict(compute_capability_major_nv=major, compute_capability_minor_nv=minor)
    return card(name, NVIDIA, units, megahertz, f"{FULL} cl_nv_device_attribute_query", **capability)


RTX_4090, RTX_4070 = nvidia("RTX 4090", 128, 2520, 8, 9), nvidia("RTX 4070", 46, 2475, 8, 9)
RTX_3060, RTX_2080_TI = nvidia("RTX 3060", 28, 1777, 8, 6), nvidia("RTX 2080 Ti", 68, 1545, 7, 5)
ARC_A770, ARC_B580 = card("Arc A770", INTEL, 512, 2400, ATOMICS), card("Arc B580", INTEL, 160, 2850, FULL)
UHD_630 = card("UHD 630", INTEL, 24, 1150, FULL, host_unified_memory=True)
RDNA = dict(wavefront_width_amd=32, simd_per_compute_unit_amd=4, simd_width_amd=32)
RADEON_ROCM = card("RX 6800 on ROCm", AMD, 30, 2105, f"{FULL} cl_amd_device_attribute_query", **RDNA)
RADEON_RUSTICL = card("RX 6800 on rusticl", AMD, 60, 2475, "", global_mem_size=2**34)
XEON = card("Xeon", INTEL, 224, 3800, FULL, type=cl.device_type.CPU, native_vector_width_float=16)


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (RTX_4090, ARC_A770),
        (RTX_4070, ARC_B580),
        (RTX_4070, RTX_2080_TI),
        (RTX_4090, RADEON_ROCM),
        (RADEON_ROCM, RTX_3060),
        (RADEON_ROCM, RADEON_RUSTICL),
        (ARC_A770, UHD_630),
        (UHD_630, XEON),
    ],
    ids=lambda handle: handle.name,
)
def test_the_better_device_comes_first(monkeypatch, better, worse):
    monkeypatch.setattr(intel_wheel, "platforms", tuple)
    for handles in ([better, worse], [worse, better]):
        monkeypatch.setattr(cl, "get_platforms", lambda found=handles: [SimpleNamespace(get_devices=lambda: found)])
        assert [device.name for device in selection._discover.__wrapped__()] == [better.name, worse.name]


@pytest.mark.parametrize(
    ("bus", "offered", "missing"),
    [
        ([(NVIDIA, 0x030200)], [XEON], ["NVIDIA"]),
        ([(NVIDIA, 0x030000), (INTEL, 0x030000)], [RTX_4090, XEON], ["Intel"]),
        ([(AMD, 0x120000), (AMD, 0x120000)], [XEON], ["AMD"]),
        ([(AMD, 0x030000)], [RADEON_RUSTICL], []),
        ([(NVIDIA, 0x040300), (INTEL, 0x120000), (0x1234, 0x030000)], [XEON], []),  # sound, neural, a VM's screen
        ([], [XEON], []),
    ],
)
def test_the_command_names_cards_that_lack_a_driver(monkeypatch, tmp_path, capsys, bus, offered, missing):
    for slot, (vendor, kind) in enumerate(bus):
        folder = tmp_path / "pci" / str(slot)
        folder.mkdir(parents=True)
        (folder / "vendor").write_text(f"{vendor:#06x}\n")
        (folder / "class").write_text(f"{kind:#08x}\n")
    monkeypatch.setattr(vendors, "_PCI_DEVICES", tmp_path / "pci")
    monkeypatch.setattr(command, "devices", lambda: list(map(describe, offered)))
    monkeypatch.setattr(sys, "argv", ["clarrays"])
    command._main()
    advice = [line for line in capsys.readouterr().out.splitlines() if "no OpenCL driver offers it. Install" in line]
    assert [line.partition(" GPU")[0] for line in advice] == [f"This machine has an {name}" for name in missing]
