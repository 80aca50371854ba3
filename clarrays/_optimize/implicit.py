"""A problem's optimum, which is differentiated by the implicit function theorem and not through the iterations.

At the optimum, each parameter is either held at a bound or has a zero gradient. That stays so as the problem's arrays
change, which gives a linear system with the Hessian.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_inexact
from clarrays._core.trees import leaves, with_leaves
from clarrays._numpy.creation.filled import eye
from clarrays._numpy.ordering.searching import where
from clarrays._optimize.positive_systems import solve_positive
from clarrays._optimize.problem import Problem
from clarrays._sparse.linalg.operators import LinearOperator
from clarrays._sparse.linalg.solvers import cg
from clarrays._transforms.autodiff.gradients import vjp
from clarrays._transforms.autodiff.jacobians import jacfwd
from clarrays._transforms.autodiff.tangents import jvp
from clarrays._transforms.autodiff.undefined import undefined_unless
from clarrays._transforms.custom_rules.decorator import custom_vjp
from clarrays._transforms.custom_rules.rules import needs_rules

_LARGEST_DENSE_HESSIAN = 500
_RESIDUAL_OF_CG = {4: 1e-4, 8: 1e-10}  # by the size of a float


def optimum(problem: Problem, start: CLArray) -> dict[str, Any]:
    """The results of `problem.solve` and of `problem.at`."""
    found, values = _optimum(problem, start)
    if needs_rules(inputs := [*leaves(problem), start]):
        values = {
            name: undefined_unless(found["success"], x, inputs) for name, x in (values | {"x": found["x"]}).items()
        }
    return found | values


@custom_vjp
def _optimum(problem: Problem, start: CLArray) -> tuple[dict[str, Any], dict[str, CLArray]]:
    return problem.compiled(_solved)(problem, start)


def _solved(problem: Problem, start: CLArray) -> tuple[dict[str, Any], dict[str, CLArray]]:
    problem = replace(problem, function=problem.function.hoisted())
    found = problem.solve(problem.clipped(start))
    return found, problem.at(found["x"])


def _forward(problem: Problem, start: CLArray) -> tuple[Any, Any]:
    found, values = _optimum(problem, start)
    return (found, values), (problem, found["x"], found["success"])


def _backward(residuals: tuple[Problem, CLArray, CLArray], cotangents: Any) -> tuple[Any, None]:
    problem = residuals[0]
    return with_leaves(problem, problem.compiled(_pulled_back)(*residuals, cotangents[0]["x"], cotangents[1])), None


_optimum.defvjp(_forward, _backward)


def _pulled_back(
    problem: Problem, x: CLArray, success: CLArray, of_x: CLArray, of_values: dict[str, CLArray]
) -> list[CLArray | None]:
    """The gradient for each of the problem's arrays. It is zero for a failure, which may be masked out."""
    arrays, is_held = leaves(problem), problem.is_held(x, problem.gradient(x))
    floats = {place: array for place, array in enumerate(arrays) if is_inexact(array.dtype)}

    def changed(floats: dict[int, CLArray]) -> Problem:
        return with_leaves(problem, (floats.get(place, array) for place, array in enumerate(arrays)))

    def with_free_fixed(floats: dict[int, CLArray]) -> tuple[dict[str, CLArray], CLArray, CLArray]:
        own = changed(floats)
        point = x if own.box is None else where(is_held, where(x <= own.box.lower, own.box.lower, own.box.upper), x)
        return own.at(point), point, own.gradient(point)

    # Forward mode transposes this function, and then needs the masks on this side.
    of_x, of_values = where(success, of_x, 0), {name: where(success, y, 0) for name, y in of_values.items()}
    total = problem.free_part(of_x + vjp(problem.at, x)[1](of_values)[0], is_held)
    of_gradient = -problem.free_part(_solve_with_hessian(problem, x, is_held, total), is_held)
    (gradients,) = vjp(with_free_fixed, floats)[1]((of_values, of_x, of_gradient))
    return [where(success, gradients[place], 0) if place in floats else None for place in range(len(arrays))]


def _solve_with_hessian(problem: Problem, x: CLArray, is_held: Any, vector: CLArray) -> CLArray:
    """The rows and columns of held parameters are the identity's."""
    if x.size <= _LARGEST_DENSE_HESSIAN:
        hessian = jacfwd(problem.gradient)(x)
        if problem.box is not None:
            hessian = where(is_held | is_held[:, None], eye(x.size, dtype=x.dtype, device=x.device), hessian)
        return solve_positive(hessian, vector)

    def product(direction: CLArray) -> CLArray:
        return where(is_held, direction, jvp(problem.gradient, (x,), (problem.free_part(direction, is_held),))[1])

    operator = LinearOperator((x.size, x.size), product, product, dtype=x.dtype)  # type: ignore[arg-type, call-arg, misc]
    solution, info = cg(operator, vector, rtol=_RESIDUAL_OF_CG[x.itemsize])
    return solution * where(info == 0, 1, math.nan).astype(x.dtype)
