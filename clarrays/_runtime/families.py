"""Tells the kinds of GPU apart whose kernels differ."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Literal, TypeAlias

# PCI's numbers, which OpenCL uses too.
NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086

Family: TypeAlias = Literal["", "rdna2", "rdna3", "rdna4", "cdna", "xe-lp", "arc-a", "arc-b"]

_BY_AMD_TARGET: dict[str, Family] = {"10..": "rdna2", "11..": "rdna3", "12..": "rdna4", "90a|94.|95.": "cdna"}


def family_of(vendor: int, name: str, extensions: Collection[str]) -> Family:
    """AMD's drivers name a card by its compiler's target. Intel's tell it by its instructions."""
    if vendor == AMD:
        return next((family for target, family in _BY_AMD_TARGET.items() if re.search(f"gfx({target})", name)), "")
    if vendor != INTEL:
        return ""
    if "cl_intel_subgroup_matrix_multiply_accumulate" not in extensions:
        return "xe-lp"
    return "arc-b" if "cl_intel_subgroup_2d_block_io" in extensions else "arc-a"
