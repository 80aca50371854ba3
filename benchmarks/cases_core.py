"""Maps, reductions, `repeat` and its adjoint, on about 36 M float32 values."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.harness import Case, randoms

# JAX is up to 2.5× slower where sizes are odd, so the cases with a target use even ones.
MATRIX, ODD_MATRIX = (6000, 6004), (6001, 6003)


def _reduction(name: str, axis: int | None) -> Case:
    return Case(
        f"{name}(axis={axis})",
        partial(randoms, MATRIX),
        lambda xp, a: getattr(a, name)(axis),
        {"pyopencl": [lambda cl, a: cl.array.sum(a)]} if (name, axis) == ("sum", None) else {},
        target=0.9,
    )


def _repeats(shape: tuple[int, int], inner: tuple[int, int], outer: tuple[int, int]) -> list[Case]:
    split = (outer[0], shape[0], inner[0], outer[1], shape[1], inner[1])
    result = (outer[0] * shape[0] * inner[0], outer[1] * shape[1] * inner[1])
    counts: Any = {"inner": inner, "outer": outer}
    forward = Case(
        f"repeat, inner={inner}, outer={outer}",
        partial(randoms, shape),
        lambda xp, x: xp.broadcast_to(x[None, :, None, None, :, None], split).reshape(result),
        {"clarrays": [lambda ca, x: ca.repeat(x, **counts)]},
        target=1.3,
    )
    adjoint = Case(
        f"repeat_adjoint, inner={inner}, outer={outer}",
        partial(randoms, result),
        lambda xp, g: g.reshape(split).sum((0, 2, 3, 5)),
        {"clarrays": [lambda ca, g: ca.repeat_adjoint(g, shape, **counts)]},
        target=0.95,
    )
    return [forward, adjoint]


def _add(xp: Any, a: Any, b: Any) -> Any:
    return a + b


CASES = [
    Case("a + b", partial(randoms, MATRIX, MATRIX), _add, {"pyopencl": [_add]}, target=0.95),
    Case(
        "exp(a)",
        partial(randoms, MATRIX),
        lambda xp, a: xp.exp(a),
        {"pyopencl": [lambda cl, a: cl.clmath.exp(a)]},
        target=0.95,
    ),
    Case("matrix * row", partial(randoms, MATRIX, MATRIX[1:]), lambda xp, a, row: a * row, target=1),
    Case("matrix * row, odd sizes", partial(randoms, ODD_MATRIX, ODD_MATRIX[1:]), lambda xp, a, row: a * row),
    Case("a + b.T", partial(randoms, MATRIX, MATRIX[::-1]), lambda xp, a, b: a + b.T, target=0.95),
    *(_reduction(name, axis) for name in ("sum", "argmax") for axis in (None, 0, 1)),
    *_repeats((1000, 1004), inner=(2, 3), outer=(3, 2)),
    *_repeats((2452, 2444), inner=(2, 1), outer=(1, 3)),
    Case(
        "repeat_adjoint, a million onto each of 36",
        partial(randoms, (36_000_108,)),
        lambda xp, g: g.reshape(36, -1).sum(1),
        {"clarrays": [lambda ca, g: ca.repeat_adjoint(g, 36, inner=1_000_003)]},
    ),
    Case("a + b, 300 elements", partial(randoms, (300,), (300,)), _add, {"pyopencl": [_add]}, 0.8, rival="cupy"),
]
