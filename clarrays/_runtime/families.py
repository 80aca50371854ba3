"""Tells the kinds of GPU apart whose kernels differ."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Literal, TypeAlias

# PCI's numbers, which OpenCL uses too.
NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086

Family: TypeAlias = Literal["", "rdna2", "rdna3", "rdna4", "cdna", "xe-lp", "arc-a", "arc-b"]

_AMD_NAMES: dict[Family, str] = {
    "rdna2": r"gfx10\d\d|navi[12]\d|vangogh|rembrandt|raphael_mendocino",  # and the first RDNA
    "rdna3": r"gfx11\d\d|navi3\d|phoenix",
    "rdna4": r"gfx120\d",
    "cdna": r"gfx(90a|9[45]\d)|mi200",
}
_INTEL_NAMES: dict[Family, str] = {"arc-a": r"\(dg2\)", "arc-b": r"\((bmg|lnl|ptl)\b|arc\(tm\) (pro )?b\d"}
INTELS_FAMILIES: tuple[Family, ...] = ("xe-lp", "arc-a", "arc-b")


def family_of(vendor: int, name: str, extensions: Collection[str]) -> Family:
    """AMD's drivers name a card by its compiler's target, and Mesa by its chip. Intel's tell it by its instructions."""
    patterns = {AMD: _AMD_NAMES, INTEL: _INTEL_NAMES}.get(vendor, {})
    named: Family = next((family for family, pattern in patterns.items() if re.search(pattern, name.lower())), "")
    if named or vendor != INTEL:
        return named
    if "cl_intel_subgroup_matrix_multiply_accumulate" not in extensions:
        return "xe-lp"
    return "arc-b" if "cl_intel_subgroup_2d_block_io" in extensions else "arc-a"
