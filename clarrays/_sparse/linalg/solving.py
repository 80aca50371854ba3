"""Runs a method on a problem, and differentiates its solution by solving the adjoint system."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from clarrays._core.array import CLArray
from clarrays._core.dtypes import is_inexact
from clarrays._core.host_reads import refuse_if
from clarrays._core.stack import innermost_scope
from clarrays._core.trees import leaves, outline, with_leaves
from clarrays._core.views import has_values
from clarrays._numpy.creation.filled import zeros_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import fmin, isfinite
from clarrays._sparse.linalg.gradient_methods import ConjugateGradients
from clarrays._sparse.linalg.system import Method, Problem, System, is_as_good_as_can_be, norm, started
from clarrays._sparse.linalg.traced import TracedProduct
from clarrays._transforms.autodiff.gradients import stop_gradient
from clarrays._transforms.control_flow.body import Body
from clarrays._transforms.custom_rules.rules import Rules, called, needs_rules
from clarrays._transforms.jit.jitted import jit

DEFAULT_RTOL = 1e-5
_MOST_COMPILED = 32
_REMEDY = "raise maxiter or rtol, or use a preconditioner or another solver"


class Solver(NamedTuple):
    name: str
    method: Method
    callback: Callable[[Any], object] | None = None

    def solve(self, problem: Problem) -> Sequence[CLArray]:
        """`x` and `info`."""
        rules = _Rules(self, outline(problem), differentiated_places(problem.A))
        return called(Rules(self.name, rules.function, rules.forward, rules.backward), leaves(problem))

    def iterate(self, problem: Problem) -> list[CLArray]:
        """As `solve`, for arrays that no gradient follows."""
        if innermost_scope() is None:
            problem = problem._replace(A=problem.A.without_patterns(), M=problem.M and problem.M.without_patterns())
        if self.callback is None:
            return list(self._compiled(_solution, problem)(problem))
        (system, state), step = self._compiled(started, problem)(problem), self._compiled(_step, problem)
        while state.goes_on:
            before, state = state, step(system, state)
            self.method.report(system, before, state, self.callback)
            if not state.goes_on:
                state = self._compiled(_checked, problem)(system, state)
        return [state.x * system.scale, state.info]

    def _compiled(self, function: Callable[..., Any], problem: Problem) -> Callable[..., Any]:
        return _compiled(function, self.method, [x for x in (problem.A, problem.M) if x])


def run_compiled(function: Callable[..., Any], settings: Hashable, *operands: Any) -> Any:
    """`function(settings, *operands)` under `jit`, for products and arrays that no gradient follows."""
    if innermost_scope() is None:
        operands = tuple(x.without_patterns() if isinstance(x, TracedProduct) else x for x in operands)
    return _compiled(function, settings, [x for x in operands if isinstance(x, TracedProduct)])(*operands)


def differentiated_places(A: TracedProduct) -> list[int]:
    return [place for place, x in enumerate(A.arrays) if is_inexact(x.dtype) and needs_rules([x])]


def _compiled(function: Callable[..., Any], settings: Hashable, products: list[TracedProduct]) -> Callable[..., Any]:
    is_kept = not any(x.holds_memory for x in products)
    return (_jitted if is_kept else _jitted.__wrapped__)(function, settings, *(x.body for x in products))


@lru_cache(maxsize=_MOST_COMPILED)
def _jitted(function: Callable[..., Any], settings: Hashable, *bodies: Body) -> jit:
    """There is one for each operator, as a single one would warn the user that it keeps being traced."""
    return jit(partial(function, settings))


def _solution(method: Method, problem: Problem) -> tuple[CLArray, CLArray]:
    system, state = started(method, problem)
    state = method.run(system, state)
    return state.x * system.scale, state.info


def _step(method: Method, system: System, state: Any) -> Any:
    return method.step(system, state)


def _checked(method: Method, system: System, state: Any) -> Any:
    return method.checked(system, state)


def has_failed(problem: Problem, x: CLArray, info: CLArray) -> CLArray:
    """A solution that misses the tolerance only by rounding is as good as a dense solve's, and so is its gradient."""
    misses = info != 0
    if has_values(misses) and not misses:
        return misses
    return misses & ~is_as_good_as_can_be(*stop_gradient((problem, x)))


class _Rules(NamedTuple):
    """They take the leaves of a problem, which begin with the arrays of `A`. Those at `places` may need a gradient."""

    solver: Solver
    structure: Problem
    places: Sequence[int]

    def function(self, arrays: Sequence[CLArray]) -> list[CLArray]:
        return self.solver.iterate(with_leaves(self.structure, arrays))

    def forward(self, arrays: Sequence[CLArray]) -> tuple[list[CLArray], Any]:
        x, info = self.solver.solve(with_leaves(self.structure, arrays))  # an outer gradient needs these rules too
        return [x, info], (list(arrays), x, info)

    def backward(self, residuals: Any, cotangents: Sequence[Any]) -> list[Any]:
        """With `A x = b` and `Aᴴ y = g`, the gradient of `b` is `y`, and `A` gets that of its product, given `-y`."""
        (arrays, x, info), gradient, (name, method, _) = residuals, cotangents[0], self.solver
        A, M, b, _, rtol, atol, maxiter = problem = with_leaves(self.structure, arrays)
        fails = has_failed(problem, x, info)
        refuse_if(fails, f"{name}: no gradient, as the solve did not converge; {_REMEDY}", LinAlgError)
        # `atol` has the units of `b`, which `g` has not.
        rtol = stop_gradient(where(rtol > 0, rtol, fmin(atol / norm(b), DEFAULT_RTOL)))
        if M and not isinstance(method, ConjugateGradients):  # whose preconditioner is Hermitian
            M = M.adjoint()
        problem = Problem(A.adjoint(), M, gradient, None, rtol, zeros_like(atol), maxiter)
        y, info = Solver(name, method).solve(problem)
        fails = has_failed(problem, y, info) & isfinite(gradient).all()  # a NaN passes through, as in any gradient
        refuse_if(fails, f"{name}: no gradient, as the adjoint system did not converge; {_REMEDY}", LinAlgError)
        found = A.gradients(x, -y, self.places) if self.places else {}
        found[len(leaves(self.structure[:2]))] = y
        return list(map(found.get, range(len(arrays))))
