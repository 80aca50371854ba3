"""Sums by scatter that are as accurate as float64 ones, on any device. NumPy's histograms take theirs in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clarrays._codegen.scalar import ScalarOp, promoted
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import COMPLEX64, FLOAT64, is_complex, is_real_float
from clarrays._primitives.indexing.op import Scatter, accumulate
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.reduce.op import SUM, Reduction
from clarrays._runtime.settings import is_deterministic

# Without float64, the two parts of a complex64 hold a total and its rounding error.
_PAIR_SUM = Reduction("sum", ScalarOp("add_pairs", promoted, {"c": "complex_add_as_pairs(x, y)"}), lambda _: 0)


def add_precisely(table: CLArray, indices: Sequence[CLArray], values: Any) -> None:
    """As `accumulate(SUM, ...)`, but each total is rounded to the table's dtype only once. It copies the table."""
    if is_complex(table.dtype):
        add_precisely(table.real, indices, values.real)
        add_precisely(table.imag, indices, values.imag)
    elif not is_real_float(table.dtype) or table.dtype == FLOAT64:
        accumulate(SUM, table, indices, values)
    else:
        reduction, dtype = (SUM, FLOAT64) if table.device.has_float64 else (_PAIR_SUM, COMPLEX64)
        totals = table.astype(dtype)
        bind(Scatter(reduction, is_deterministic()), (values, *indices), totals)
        bind(ASSIGN, (totals.real,), table)
