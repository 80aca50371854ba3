"""The searches for the tiles of attention, and of convolutions with few outputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

import clarrays as ca
from clarrays._core.dtypes import FLOAT32
from clarrays._primitives.attention.source import Source
from clarrays._primitives.attention.tiles import TUNED_WIDTHS, Tiles, contest_of, fitting
from clarrays._primitives.matmul.tilings import Tiling, default_few_column_tilings
from clarrays._runtime import tuning_file
from clarrays._runtime.device import Device
from clarrays._runtime.findings import put
from clarrays._tuning import references
from clarrays._tuning.search import Search, seconds_per_call

_LENGTH = 1024  # of attention's queries and keys
_TAPS, _CHANNELS, _PLACES = 9, 64, 4096  # of a convolution
_TOLERANCE = 1e-3  # of a result's largest value
_NEVER = 1e-9  # the speed of a tile that must not be chosen


def _seconds_if_right(call: Callable[[], Any], expected: tuple[np.ndarray, ...]) -> float | None:
    """`expected` has the first member of each result."""
    is_right = all(
        np.allclose(result[0].get(), right, rtol=0, atol=_TOLERANCE * abs(right).max())
        for result, right in zip(ca.tree.leaves(call()), expected, strict=True)
    )
    return seconds_per_call(call) if is_right else None


class _Attention(Search):
    """A shape's tile is chosen from all that fit, by their speeds, so those are what is stored."""

    def __init__(self, device: Device, is_backward: bool, kind: str) -> None:
        width = TUNED_WIDTHS[kind]
        self._is_backward, self._source = is_backward, Source(width, width)
        self._shape = max(device.compute_units // 2, 1), _LENGTH, width
        with tuning_file.assuming({}):
            self._all = sorted(fitting(device, FLOAT32, self._source, is_backward), key=self._speed, reverse=True)
        flops = (10 if is_backward else 4) * self._shape[0] * _LENGTH**2 * width
        super().__init__(contest_of(self._source, is_backward), self._all, flops)

    def _speed(self, tiles: Tiles) -> float:
        return tiles.speed(self._source)

    @cached_property
    def _arrays(self) -> tuple[list[ca.CLArray], tuple[np.ndarray, ...]]:
        hosts = np.random.default_rng(0).standard_normal((4, *self._shape), FLOAT32)
        q, k, v, g = hosts[:, 0]
        expected = references.attention(q, k, v, g)
        return list(map(ca.asarray, hosts)), expected[1:] if self._is_backward else expected[:1]

    def seconds(self, candidate: Tiles) -> float | None:
        (q, k, v, gradient), expected = self._arrays
        speeds = {tiles.name: 1 if tiles == candidate else _NEVER for tiles in self._all}
        with tuning_file.assuming(put({}, self.place, speeds)):
            if self._is_backward:
                return _seconds_if_right(partial(ca.vjp(ca.nn.attention, q, k, v)[1], gradient), expected)
            return _seconds_if_right(partial(ca.nn.attention, q, k, v), expected)

    def entry(self, seconds: dict[Tiles, float]) -> dict[str, float]:
        """On the scale of the default speeds, which the tiles that were not tried keep."""
        first = next(iter(seconds))
        scale = self._speed(first) * seconds[first]
        return {tiles.name: scale / seconds[tiles] if tiles in seconds else _NEVER for tiles in self.candidates}


class _FewColumns(Search):
    def __init__(self, device: Device, default: Tiling) -> None:
        columns = default.tile_n
        self._shapes = (max(device.compute_units // 4, 1), _PLACES, _CHANNELS), (_TAPS, _CHANNELS, columns)
        others = (
            Tiling(rows, columns, depth, item_m, 4, slices)
            for rows, depth, item_m, slices in product((128, 256, 64), (16, 8), (4, 8), (1, 2, 4))
        )
        candidates = (x for x in (default, *others) if x.group_size >= 64 and x.fits(device, FLOAT32))
        flops = 2 * self._shapes[0][0] * _PLACES // 2 * _TAPS * _CHANNELS * columns
        super().__init__(("few_columns", str(columns)), candidates, flops)

    @cached_property
    def _arrays(self) -> tuple[list[ca.CLArray], np.ndarray]:
        x, w = (np.random.default_rng(0).standard_normal(shape, FLOAT32) for shape in self._shapes)
        return [ca.asarray(x), ca.asarray(w)], references.convolution(x[:1], w, groups=1)[0]

    def seconds(self, candidate: Tiling) -> float | None:
        (x, w), expected = self._arrays
        with tuning_file.assuming(put({}, self.place, candidate._asdict())):
            return _seconds_if_right(partial(ca.nn.conv, x, w, stride=2, padding=1), (expected,))


def attention_searches(device: Device) -> list[Search]:
    return [_Attention(device, is_backward, kind) for is_backward, kind in product((False, True), TUNED_WIDTHS)]


def convolution_searches(device: Device) -> list[Search]:
    return (
        []
        if device._capabilities.is_serial
        else [_FewColumns(device, default) for default in default_few_column_tilings(device)]
    )
