"""A distribution is a map of each element's position, the number of the draw, the key and the parameters."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

from clarrays._codegen.c_types import CType
from clarrays._codegen.expression import Function
from clarrays._codegen.scalar import Operand, ScalarOp
from clarrays._core.array import CLArray, allocate
from clarrays._core.bind import bind
from clarrays._core.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType, is_inexact
from clarrays._core.layout import contiguous
from clarrays._core.op import RESULT, Backward, Forward
from clarrays._primitives.map.op import Map
from clarrays._random.domains import Domain

_COUNTERS = 2  # the draw and the key come before the parameters

# A value's derivative for one parameter, as array code. It takes `again(distribution, *parameters)`, which draws from
# the same bits, then the values, and then the parameters.
Slope: TypeAlias = Callable[..., Any]


class Relation(NamedTuple):
    """What the parameters must satisfy together."""

    condition: str  # in C, and in the error's message
    is_broken: Callable[..., Any]  # as array code


@dataclass(frozen=True, eq=False)
class Distribution(ScalarOp):
    """Make these with `continuous` and `discrete`."""

    parameters: Mapping[str, Domain] = field(default_factory=dict)
    slopes: Mapping[str, Slope] = field(default_factory=dict)
    relation: Relation | None = None
    is_discrete: bool = False
    is_single: bool = False  # it computes in float32, whatever its parameters' precision

    def function(self, dtypes: Sequence[DType], width: int = 1) -> Function:
        *arguments, result = map(CType, dtypes)
        conditions = [each for name, domain in self.parameters.items() for each in domain.conditions(name)]
        conditions += [self.relation.condition] if self.relation else []
        body = self.code["f"].replace("$stream", "(Stream){position, draw, key}")
        body = body.replace("$bits", "philox(position, draw, key)")
        if conditions:  # NaN comes here, and under `jit` so does a bad parameter, before the call is refused
            body = f"{' && '.join(conditions)} ? ({body}) : {-1 if self.is_discrete else 'NAN'}"
        real = CType(FLOAT64 if FLOAT64 in dtypes and not self.is_single else FLOAT32)
        names = "position", "draw", "key", *self.parameters
        return Function(f"draw_{self.name}", body, tuple(arguments), result, typed_as=real, parameters=names)


def _loop(domains: Sequence[Domain], inputs: Sequence[Operand], out: Any, dtype: Any, casting: Any) -> Sequence[DType]:
    real = out if is_inexact(out) else FLOAT64
    return [UINT64, UINT64, UINT64, *(INT64 if domain.is_count else real for domain in domains), out]


def continuous(name: str, code: str, parameters: Mapping[str, Domain], **options: Any) -> Distribution:
    """`code` is C in the parameters' names, the element's `$stream`, and `$bits`, its first block. `T` is a float."""
    return Distribution(name, partial(_loop, list(parameters.values())), {"f": code}, parameters=parameters, **options)


discrete = partial(continuous, is_discrete=True)


@dataclass(frozen=True, eq=False)
class Draw(Map):
    """A map whose gradient rules can draw from the same bits again. Make these with `draw_op`."""

    def gradient_reads(self, wanted: Collection[int], count: int) -> Collection[int]:
        return (*range(count), RESULT)

    def backward(self, call: Backward) -> None:
        for position in filter(call.wants, range(_COUNTERS, len(call.inputs))):
            call.accumulate(position, call.gradient * self._slope(call, position))

    def forward(self, call: Forward) -> Sequence[CLArray | None]:
        if not is_inexact(call.plan.results[0].dtype):
            return [None]
        parts = [x * self._slope(call, position) for position, x in enumerate(call.tangents) if x is not None]
        return [sum(parts[1:], parts[0]) if parts else None]

    def _slope(self, call: Backward | Forward, position: int) -> Any:
        distribution, (values,) = self.scalars[0], call.results
        assert isinstance(distribution, Distribution)
        name = list(distribution.parameters)[position - _COUNTERS]
        if name not in distribution.slopes:
            raise TypeError(f"{self} has no gradient for {name}; wrap that in stop_gradient")

        def again(other: Distribution, *parameters: Any) -> CLArray:
            out = allocate(values.device, contiguous(values.dtype, values.shape))
            return bind(draw_op(other, self.batch_axes), (*call.inputs[:_COUNTERS], *parameters), out)

        parameters = call.inputs[_COUNTERS:]
        parameters = [x.astype(values.dtype, copy=False) if isinstance(x, CLArray) else x for x in parameters]
        return distribution.slopes[name](again, values, *parameters)


@lru_cache(maxsize=1024)
def draw_op(distribution: Distribution, batch_axes: int = 0) -> Draw:
    return Draw((distribution,), None, "same_kind", "K", masked=False, counts=True, batch_axes=batch_axes)
