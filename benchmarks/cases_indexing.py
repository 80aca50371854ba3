"""Gathers, masks, scans and accumulation, with every index on the device and checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.harness import Case, randoms
from clarrays._core.views import storage_of
from clarrays._runtime.settings import is_portable

_UPDATES = 4_000_037
_SPREAD_TARGET = 0.3 if is_portable() else 0.8


def _uniform(bins: int, count: int) -> np.ndarray:
    return np.random.default_rng(1).integers(0, bins, count)


def _zipf(bins: int, count: int) -> np.ndarray:
    weights = 1 / np.arange(1, bins + 1)
    return np.random.default_rng(2).choice(bins, count, p=weights / weights.sum())


def _all_equal(bins: int, count: int) -> np.ndarray:
    return np.full(count, bins // 3)


def _add_at(xp: Any, table: Any, index: Any, values: Any) -> Any:
    xp.add.at(table, index, values)
    return table


def _accumulation(
    name: str, table: tuple[int, ...], count: int, draw: Callable[..., np.ndarray], target: float | None
) -> Case:
    return Case(
        f"add.at, {name}",
        lambda: [np.zeros(table, np.float32), draw(table[0], count), *randoms((count, *table[1:]))],
        _add_at,
        {
            "torch": [lambda torch, table, index, values: table.index_add_(0, index, values)],
            "jax": [lambda jnp, table, index, values: table.at[index].add(values)],
        },
        target,
        in_place=True,
        tolerance=1e-2,  # the peers add millions of floats to one total, one at a time
    )


def _middle_axis(xp: Any, x: Any, index: Any) -> Any:
    return x[:, index, :]


def _rewritten_index(ca: Any, x: Any, index: Any) -> Any:
    storage_of(index).watchers = None  # forgets the bounds check, as a write to the index would
    return x[:, index, :]


def _gather(name: str, ours: Callable[..., Any]) -> Case:
    return Case(
        name,
        lambda: [*randoms((60, 2004, 300)), _uniform(2004, 2000)],
        _middle_axis,
        {"clarrays": [ours], "torch": [_middle_axis, lambda torch, x, index: x.index_select(1, index)]},
        target=0.8,
    )


CASES = [
    _gather("x[:, idx, :]", _middle_axis),
    _gather("x[:, idx, :], idx checked anew", _rewritten_index),
    Case(
        "x[mask], half true",
        lambda: [*randoms((36_000_007,)), _uniform(2, 36_000_007).astype(bool)],
        lambda xp, x, mask: x[mask],
        {"jax": []},  # it cannot compile a result whose shape depends on values
        target=1.1,
    ),
    Case("cumsum, int64", lambda: [_uniform(1000, 36_000_007)], lambda xp, x: x.cumsum(0), target=0.8),
    _accumulation("37 bins", (37,), _UPDATES, _uniform, 5),
    *(
        _accumulation(f"{bins:,} bins", (bins,), _UPDATES, _uniform, _SPREAD_TARGET)
        for bins in (1009, 4099, 65_537, 4_000_003)
    ),
    _accumulation("4,000,003 bins, Zipf", (4_000_003,), _UPDATES, _zipf, None),
    _accumulation("4,000,003 bins, all equal", (4_000_003,), _UPDATES, _all_equal, None),
    _accumulation("Zipf rows of 50,021 × 250", (50_021, 250), 65_539, _zipf, _SPREAD_TARGET),
]
