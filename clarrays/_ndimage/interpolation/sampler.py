"""The sampler: a spline's values, or its derivatives, at given points. And its transpose."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

from clarrays._codegen import walk
from clarrays._codegen.c_types import CType
from clarrays._codegen.fused import PLAIN, Around, Fusible
from clarrays._codegen.walk import Axes, any_is_wide, ceil_div, index_dtype, launch_shape, pack
from clarrays._codegen.work import traffic
from clarrays._core.array import CLArray
from clarrays._core.bind import bind
from clarrays._core.dtypes import FLOAT32, FLOAT64, DType, computed_as
from clarrays._core.layout import Layout, Shape, contiguous
from clarrays._core.op import Backward, Batched, Forward, Op
from clarrays._core.plan import Plan
from clarrays._core.views import arranged
from clarrays._ndimage.arguments import Mode
from clarrays._ndimage.float64 import is_emulated, stored_as, work_of_an_operation
from clarrays._ndimage.interpolation.splines import tap_polynomials
from clarrays._numpy.creation.conversion import asarray
from clarrays._numpy.manipulation.joining import stack
from clarrays._numpy.manipulation.shapes import broadcast_arrays
from clarrays._primitives.indexing.op import Scatter
from clarrays._primitives.map.filling import clearing, counting
from clarrays._primitives.reduce.op import SUM
from clarrays._runtime.device import Device
from clarrays._runtime.launches import ArrayArgument, Launch, Scratch, flattened
from clarrays._runtime.programs import program
from clarrays._runtime.settings import is_deterministic

_MODES = get_args(Mode)
_LANES = 4  # on a GPU
_WORK_OF_A_COORDINATE = 1000  # with float64 slow or emulated
_TERMS_AT_ONCE = 2**21  # that the transpose may list, however few the points are


@dataclass(frozen=True)
class Sampling:
    """Which spline is evaluated, and where.

    The points form an array of `shape`. Every operand has as many leading axes, which broadcast to that. The image has
    the spline's axes after them. The *geometry* is one to three operands, with a row for each of the spline's axes:

        offset                   the coordinates themselves
        offset, matrix           offset + matrix @ index
        offset, matrix, origin   offset + matrix * (index + origin), in which the origin has no gradient

    `index` is a point's own position along `index_axes`. A uint64 in the geometry holds the bits of a float64.
    """

    shape: Shape
    index_axes: Shape
    order: int
    mode: Mode
    margin: int  # the pixels that were added at each end of the image, and which coordinates do not count
    derivatives: Shape  # how often the spline is differentiated along each axis
    total: DType  # what the sum is computed in. At order 0 it may be any dtype
    reads_bits: bool = False  # the image is an emulated float64

    @property
    def taps(self) -> int:
        return int((self.order + 1) ** len(self.derivatives))

    def batched(self, size: int) -> Sampling:
        return replace(self, shape=(size, *self.shape), index_axes=tuple(axis + 1 for axis in self.index_axes))

    def launch(
        self, device: Device, image: Layout, geometry: Sequence[Layout], gradient: Layout | None = None, **own: Any
    ) -> tuple[Launch, bool]:
        """A launch with only its structs, and whether its indices are wide. With a `gradient` it is the transpose's."""
        count, operands = len(self.shape), (image, gradient or contiguous(self.total, self.shape), *geometry)
        strides = [x.permuted(range(count)).strides_within(self.shape) for x in operands]
        strides += [tuple(int(axis == own_axis) for axis in range(count)) for own_axis in self.index_axes]
        points = Axes(self.shape, tuple(strides)).merged()
        sizes = image.shape[count:]
        wide = points.is_wide or any_is_wide(image, *geometry) or 2 * max(sizes) >= walk.NARROW_LIMIT
        lanes = 1 if gradient else device._capabilities.choose(cpu=walk.CPU_LANES, gpu=_LANES)
        pieces = points.walk(wide) if gradient else points.streaming_walk(device, wide, lanes)
        items, group = launch_shape(device, pieces.pieces, lanes)
        are_floats = len(geometry) == 1 and computed_as(geometry[0].dtype) == FLOAT32 and self.total != FLOAT64
        built = program(
            device,
            "ndimage/sample",
            rank=points.rank,
            polynomials=tuple(tap_polynomials(self.order, times) for times in self.derivatives),
            derivatives=self.derivatives,
            fixed=() if gradient else self._fixed_axes(len(geometry), pieces.steps[2:]),
            geometry=tuple(CType(x.dtype) for x in geometry),
            columns=len(self.index_axes),
            arithmetic="float" if are_floats else "double" if device.has_float64 else "emulated",
            modes=_MODES,
            has_border=self.mode == "grid-constant",
            image=CType((gradient or image).dtype),
            total=CType(stored_as(self.total, device)),
            emulates=is_emulated(self.total, device),
            reads_bits=self.reads_bits,
            lists=gradient is not None,
            wide=wide,
            lanes=lanes,
            group_size=group,
            **own,
        )
        rows, column = [x.strides[count] for x in geometry], geometry[-1].strides[-1]
        space = pack([_MODES.index(self.mode), self.margin, *sizes, *image.strides[count:], *rows, column], wide)
        kernel = built.kernel("list_taps" if gradient else "sample_spline")
        return Launch(kernel, items, group, (pieces.struct, space), points.size * self.work_of_a_point(device)), wide

    def _fixed_axes(self, parts: int, steps: Shape) -> Shape:
        """Those whose coordinate is the same in every lane, given the steps of the geometry's parts and the index."""
        of_index, axes = steps[parts:], range(len(self.derivatives))
        moves = of_index if parts == 3 else [any(of_index)] * len(axes)
        return () if any(steps[:parts]) else tuple(axis for axis in axes if not moves[axis])

    def work_of_a_point(self, device: Device) -> int:
        of_a_tap = traffic(self.total) + len(self.derivatives) * work_of_an_operation(self.total, device)
        return self.taps * of_a_tap + len(self.derivatives) * _WORK_OF_A_COORDINATE

    def slopes(self, image: CLArray, geometry: Sequence[CLArray], cval: bytes = b"") -> CLArray:
        """The derivatives at each point by its coordinates, along a new last axis."""

        def along(axis: int) -> CLArray:
            derivatives = tuple(times + (own == axis) for own, times in enumerate(self.derivatives))
            if derivatives[axis] > self.order:
                return asarray(0, self.total, device=image.device)[(None,) * len(self.shape)]
            return bind(Sample(replace(self, derivatives=derivatives), self.total, cval), (image, *geometry))

        return stack(broadcast_arrays(*map(along, range(len(self.derivatives)))), -1)

    def _indices(self, device: Device) -> list[CLArray]:
        """The components of `index`, each shaped to broadcast with `slopes`."""
        places = range(len(self.shape) + 1)
        return [
            arranged(counting(device, self.shape[axis]), [0 if own == axis else None for own in places]).astype(
                self.total
            )
            for axis in self.index_axes
        ]

    def pull_back(self, call: Backward, by_coordinates: CLArray) -> None:
        """Pass the coordinates' gradient on to the geometry, which follows one other input."""
        if call.wants(1):
            call.accumulate(1, by_coordinates)
        if len(call.inputs) == 2 or not call.wants(2):
            return
        indices, count = self._indices(by_coordinates.device), len(self.shape)
        shared = tuple(axis for axis in range(count) if call.layout(2).shape[axis] == 1)
        if len(call.inputs) == 3:
            call.accumulate(2, stack([(by_coordinates * x).sum(shared, keepdims=True) for x in indices], -1))
        else:
            terms = (by_coordinates[..., row] * x[..., 0] for row, x in enumerate(indices))
            call.accumulate(2, stack([x.sum(shared, keepdims=True) for x in terms], -1))

    def movement(self, tangents: Sequence[CLArray | None]) -> Any:
        """The coordinates' tangent, given the geometry's."""
        offset, matrix = [*tangents, None][:2]
        total = 0 if offset is None else offset
        if matrix is None:
            return total
        indices = self._indices(matrix.device)
        if len(tangents) == 2:
            return sum((matrix[..., column] * x for column, x in enumerate(indices)), total)
        return total + stack(broadcast_arrays(*(matrix[..., row] * x[..., 0] for row, x in enumerate(indices))), -1)


def _reads(wanted: Collection[int], count: int) -> Collection[int]:
    return range(0 if any(wanted) else 1, count)


@dataclass(frozen=True)
class Sample(Fusible):
    """Its inputs are the image, which is not empty, and the geometry. An integer result is rounded and clipped."""

    sampling: Sampling
    dtype: DType
    cval: bytes = b""  # as the kernel takes it, since a NaN would not do in a key. If empty, it is zero

    def __str__(self) -> str:
        return "interpolation"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        result = contiguous(stored_as(self.dtype, device), self.sampling.shape)
        return Plan(device, inputs, [result], lambda *operands: self.launches(device, [*inputs, result], operands))

    def can_fuse(self, plan: Any) -> bool:
        return bool(plan.results[0].size)

    def launches(
        self, device: Device, layouts: Sequence[Layout], operands: Sequence[ArrayArgument], around: Around = PLAIN
    ) -> Iterator[Launch]:
        (image, *geometry, out), sampling = layouts, self.sampling
        fused = around.code if around.code and around.code.outs else None
        writes_bits = is_emulated(self.dtype, device)
        launch, _ = sampling.launch(device, image, geometry, out=CType(out.dtype), writes_bits=writes_bits, fused=fused)
        written = (*around.inputs, *around.outs) if fused else operands[-1]
        arguments = *flattened(operands[:-1]), *launch.arguments, *written, self.cval or CType(sampling.total).pack(0)
        yield launch._replace(arguments=arguments)

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return _reads(wanted, count)

    def backward(self, call: Backward) -> None:
        (image, *geometry), sampling = call.inputs, self._in_floats
        if call.wants(0):
            spread = Spread(sampling, call.layout(0).shape, is_deterministic())
            call.accumulate(0, bind(spread, (call.gradient, *geometry)))
        if sampling.order and any(map(call.wants, range(1, len(call.inputs)))):
            sampling.pull_back(call, call.gradient[..., None] * sampling.slopes(image, geometry, self.cval))

    @property
    def _in_floats(self) -> Sampling:
        """Order 0 may copy 16-bit floats, whose adjoints are summed in float32."""
        return replace(self.sampling, total=computed_as(self.sampling.total))

    def has_forward_rule(self, plan: Any) -> bool:
        return True

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        (image, *geometry), (of_image, *of_geometry), sampling = call.inputs, call.tangents, self.sampling
        tangent = None if of_image is None else bind(replace(self, cval=b""), (of_image, *geometry))
        if not sampling.order or all(x is None for x in of_geometry):
            return [tangent]
        moved = (sampling.slopes(image, geometry, self.cval) * sampling.movement(of_geometry)).sum(-1)
        return [moved if tangent is None else tangent + moved]

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return [bind(replace(self, sampling=self.sampling.batched(call.size)), call.inputs)]


@dataclass(frozen=True)
class Spread(Op):
    """The transpose. Its inputs are a value for each point, and the geometry. It lists the terms for a scatter."""

    sampling: Sampling
    shape: Shape  # of the image
    ordered: bool

    def __str__(self) -> str:
        return "interpolation"

    def plan(self, device: Device, inputs: Sequence[Any], outs: Sequence[Layout | None]) -> Plan:
        result = contiguous(self.sampling.total, self.shape)
        return Plan(device, inputs, [result], lambda *operands: self._launches(device, inputs, result, operands))

    def _launches(
        self, device: Device, inputs: Sequence[Layout], image: Layout, operands: Sequence[ArrayArgument]
    ) -> Iterator[Launch]:
        (gradient, *geometry), sampling, (*sources, out) = inputs, self.sampling, operands
        yield from clearing(device, image, out)
        if not (points := math.prod(sampling.shape)):
            return
        launch, wide = sampling.launch(device, image, geometry, gradient, out=CType(image.dtype), fused=None)
        # The points are taken in rounds, so that the list takes no more memory than a few results.
        count = ceil_div(points, ceil_div(points * sampling.taps, max(points, _TERMS_AT_ONCE)))
        lists = [contiguous(dtype, (count * sampling.taps,)) for dtype in (image.dtype, index_dtype(wide))]
        terms, targets = (Scratch(x.nbytes) for x in lists)
        scatter = Scatter(SUM, self.ordered).plan(device, lists, [contiguous(image.dtype, (1, image.size))])
        adding = list(scatter.launches_on(ArrayArgument(terms), ArrayArgument(targets), out))
        for first in range(0, points, count):
            arguments = *flattened(sources), *launch.arguments, targets, terms, first, count, image.size
            work = 2 * count * sampling.work_of_a_point(device)
            yield Launch(launch.kernel, *launch_shape(device, count), arguments, work)
            yield from adding

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return _reads(wanted, count)

    def backward(self, call: Backward) -> None:
        (values, *geometry), sampling = call.inputs, self.sampling
        if call.wants(0):
            call.accumulate(0, bind(Sample(sampling, sampling.total), (call.gradient, *geometry)))
        if sampling.order and any(map(call.wants, range(1, len(call.inputs)))):
            sampling.pull_back(call, values[..., None] * sampling.slopes(call.gradient, geometry))

    def batched(self, call: Batched) -> Sequence[CLArray]:
        return [bind(Spread(self.sampling.batched(call.size), (call.size, *self.shape), self.ordered), call.inputs)]
