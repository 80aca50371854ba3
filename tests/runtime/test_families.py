"""What AMD's and Intel's cards are taken for. They are mocks, with the names that their drivers give."""

import pytest
from runtime.test_gpu_choice import FULL, RDNA, card

from clarrays._codegen.atomics import atomic_methods
from clarrays._core.dtypes import FLOAT32, FLOAT64
from clarrays._runtime.device import describe
from clarrays._runtime.families import AMD, INTEL, NVIDIA

ROCM = f"{FULL} cl_amd_device_attribute_query"
XE = "cl_intel_subgroups cl_ext_float_atomics"
ARC = f"{XE} cl_intel_subgroup_matrix_multiply_accumulate"

# Each with its family, its shuffles, and its fastest atomic sums of float32 and float64.
CARDS = [
    (card("gfx1030", AMD, 36, 1, ROCM, **RDNA), "rdna2", "amd", "swap swap"),
    (card("gfx1100", AMD, 48, 1, ROCM, **RDNA), "rdna3", "amd", "amd swap"),
    (card("gfx1103", AMD, 6, 1, ROCM, **RDNA, host_unified_memory=True), "rdna3", "amd", "swap swap"),
    (card("gfx1201", AMD, 32, 1, ROCM, **RDNA), "rdna4", "amd", "amd swap"),
    (card("gfx90a:sramecc+:xnack-", AMD, 104, 1, ROCM, wavefront_width_amd=64), "cdna", "amd", "amd amd"),
    (card("gfx906", AMD, 60, 1, ROCM, wavefront_width_amd=64), "", "", "swap swap"),
    (card("AMD Radeon RX 6800 (radeonsi, navi21, LLVM 19.1.7)", AMD, 60, 1, ""), "rdna2", "", "swap swap"),
    (card("AMD Radeon RX 7900 XTX (radeonsi, navi31, LLVM 19.1.7)", AMD, 96, 1, ""), "rdna3", "", "swap swap"),
    (card("Intel(R) Iris(R) Xe Graphics", INTEL, 96, 1, XE), "xe-lp", "intel", "swap swap"),
    (card("Intel(R) Arc(TM) A770 Graphics", INTEL, 512, 1, ARC), "arc-a", "intel", "intel swap"),
    (card("Intel(R) Arc(TM) B580 Graphics", INTEL, 160, 1, ARC), "arc-b", "intel", "intel intel"),
    (card("Intel(R) Graphics", INTEL, 64, 1, f"{ARC} cl_intel_subgroup_2d_block_io"), "arc-b", "intel", "intel intel"),
    (card("Mesa Intel(R) Xe Graphics (TGL GT2)", INTEL, 6, 1, ""), "xe-lp", "", "swap swap"),
    (card("Mesa Intel(R) Arc(tm) A770 Graphics (DG2)", INTEL, 32, 1, ""), "arc-a", "", "swap swap"),
    (card("NVIDIA GeForce RTX 4090", NVIDIA, 128, 1, FULL), "", "", "swap swap"),
]


def traits_of(handle):
    device = describe(handle)
    methods = (atomic_methods(device, "add", dtype)[0] for dtype in (FLOAT32, FLOAT64))
    return device._capabilities.family, device._capabilities.shuffles, " ".join(methods)


@pytest.mark.parametrize("row", CARDS, ids=lambda row: row[0].name)
def test_a_card_gets_its_vendors_instructions_unless_portable(row, monkeypatch):
    monkeypatch.delenv("CLARRAYS_PORTABLE", raising=False)
    assert traits_of(row[0]) == row[1:]
    monkeypatch.setenv("CLARRAYS_PORTABLE", "1")
    assert traits_of(row[0]) == ("", "", "swap swap")
