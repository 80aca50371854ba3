"""Numbering the connected regions of boolean images, as an operation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clarrays._codegen.walk import NARROW_LIMIT, ceil_div, division, launch_shape, pack
from clarrays._core.array import CLArray
from clarrays._core.bind import bind_all
from clarrays._core.dtypes import INT32, INT64
from clarrays._core.layout import Layout, contiguous
from clarrays._core.op import Batched, Op
from clarrays._core.plan import Plan
from clarrays._primitives.map.filling import ASSIGN
from clarrays._primitives.reduce.op import SUM
from clarrays._primitives.scan.op import Scan
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch
from clarrays._runtime.pacing import WORK_OF_A_BYTE
from clarrays._runtime.programs import program

_WORD = 32  # pixels
_CPU_WORDS_EACH, _GPU_PAINTERS = 512, 8
_SLABS_PER_CORE = 2
_WORK_OF_A_CLIMB = 8 * 32 * WORK_OF_A_BYTE  # a few steps up a tree, each of which fetches from anywhere


@dataclass(frozen=True)
class Label(Op):
    """From a boolean image, or a stack of them, to the labels and each image's count. `label.mako` has the fields."""

    rank: int
    joins_row: bool
    neighbours: tuple[tuple[int, ...], ...]

    stops_gradient = True

    @staticmethod
    def of(structure: np.ndarray) -> Label:
        """For a symmetric boolean structure with three elements along each of at least one axis."""
        rows = structure.reshape(-1, 3)
        earlier = zip(np.ndindex(structure.shape[:-1]), rows[: len(rows) // 2], strict=False)
        neighbours = tuple((*(at - 1 for at in place), *map(int, row)) for place, row in earlier if row.any())
        return Label(structure.ndim, bool(rows[len(rows) // 2, 0]), neighbours)

    def __str__(self) -> str:
        return "label"

    def __call__(self, image: CLArray) -> Sequence[CLArray]:
        return bind_all(self, (image,), [None, None])

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        (image,) = inputs
        if image.size >= NARROW_LIMIT:
            raise ValueError(f"label: an image must have fewer than {NARROW_LIMIT} elements, not {image.size}")
        results = [contiguous(INT32, image.shape), contiguous(INT64, image.shape[: -self.rank])]
        return Plan(device, inputs, results, partial(self._launches, device, image))

    def _launches(self, device: Device, image: Layout, *operands: ArrayArgument) -> Iterator[Launch]:
        pixels, labels, totals = operands
        if image.strides != (dense := contiguous(image.dtype, image.shape)).strides:
            pixels = ArrayArgument(Scratch(image.size))
            yield from ASSIGN.plan(device, [image], [dense]).launches_on(operands[0], pixels)
        *row_axes, width = image.shape[-self.rank :]
        rows, row_words = image.size // width, ceil_div(width, _WORD)
        words, most_runs = rows * row_words, rows * (ceil_div(width, 2) if self.joins_row else width)
        extents = row_words, math.prod(row_axes) * row_words, *(row_axes or [1])
        is_serial = device._capabilities.is_serial
        reach = row_words * sum(math.prod(row_axes[axis + 1 :]) for axis in range(len(row_axes)))
        slab = max(ceil_div(rows, _SLABS_PER_CORE * device.compute_units) * row_words, reach)
        grid = pack([words, width, slab, reach, *(field for n in extents for field in (n, *division(n, False)))], False)
        words_each, painters = (_CPU_WORDS_EACH, 1) if is_serial else (1, _GPU_PAINTERS)
        built = program(
            device,
            "ndimage/label",
            words_each=words_each,
            painters=painters,
            row_axes=len(row_axes),
            joins_row=self.joins_row,
            neighbours=self.neighbours,
            group_size=launch_shape(device, 1, words_each)[1],
        )

        def launch(name: str, *arguments: Any, climbs: int = most_runs, items_each: int = 1) -> Launch:
            shape = launch_shape(device, ceil_div(words, words_each) * items_each, words_each)
            return Launch(built.kernel(f"label_{name}"), *shape, (*arguments, grid), climbs * _WORK_OF_A_CLIMB)

        bits, starts, counts, run_ends, region_ends = (Scratch(4 * words) for _ in range(5))
        parents, roots, firsts = (Scratch(4 * most_runs) for _ in range(3))
        numbers = parents  # which are no longer needed by then
        running_sum = Scan(SUM, None, 0, INT32).plan(device, [contiguous(INT32, (words,))], [None])
        yield launch("pack", *pixels, bits, starts, counts, climbs=words)
        yield from running_sum.launches_on(ArrayArgument(counts), ArrayArgument(run_ends))
        yield launch("plant", run_ends, parents, firsts, climbs=words)
        if self.neighbours and is_serial:
            for at_seams, items in enumerate([ceil_div(words, slab), 1]):
                yield Launch(built.kernel("label_join"), items, 1, (bits, starts, run_ends, parents, at_seams, grid))
        elif self.neighbours:
            contacts = most_runs * sum(sum(neighbour[-3:]) for neighbour in self.neighbours)
            yield launch("join", bits, starts, run_ends, parents, climbs=contacts)
        yield launch("find_roots", run_ends, parents, roots)
        if not is_serial:
            yield launch("find_firsts", run_ends, roots, firsts)
        yield launch("count", run_ends, roots, firsts, counts)
        yield from running_sum.launches_on(ArrayArgument(counts), ArrayArgument(region_ends))
        yield launch("number", run_ends, roots, firsts, region_ends, numbers, *totals)
        yield launch("paint", bits, starts, run_ends, roots, numbers, *labels, items_each=painters)

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return self(call.inputs[0]) if call.inputs[0].size < NARROW_LIMIT else call.by_example()
