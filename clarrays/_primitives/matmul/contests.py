"""Which entry of the tuning a product's tiling came from."""

from __future__ import annotations

from clarrays._core.dtypes import FLOAT32, DType, computed_as, is_16_bit_float
from clarrays._primitives.matmul.forms import AnyTiling
from clarrays._primitives.matmul.matrix_units import WarpTiling, warp_tiling_sets
from clarrays._primitives.matmul.tilings import TUNED_DTYPES, Tiling, few_column_tilings, tilings
from clarrays._runtime.device import Device
from clarrays._runtime.findings import Place


def contest_of(device: Device, dtype: DType, tiling: AnyTiling | None) -> Place:
    """It is empty for a tiling that is never tuned."""
    total = computed_as(dtype)
    if isinstance(tiling, WarpTiling) and is_16_bit_float(dtype):
        by_role = warp_tiling_sets(device, dtype)[0]
        return next((("matrix_units", role) for role, own in by_role.items() if own == tiling), ())
    if not isinstance(tiling, Tiling) or total not in TUNED_DTYPES:
        return ()
    if total == FLOAT32 and tiling in few_column_tilings(device, dtype):
        return "few_columns", str(tiling.tile_n)
    roles = (role for role, own in tilings(device, dtype).items() if tiling in (own, own.mirrored()))
    return next((("matmul", total.name, role) for role in roles), ())
