"""One step of each method, of a given size."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

from clarrays._core.array import CLArray
from clarrays._linalg.solving_ops import inverted
from clarrays._numpy.creation.filled import arange, eye, ones_like
from clarrays._numpy.ordering.searching import where
from clarrays._numpy.ufuncs.logic import isfinite, maximum
from clarrays._transforms.autodiff.jacobians import jacfwd
from clarrays._transforms.autodiff.tangents import jvp

Slope: TypeAlias = Callable[[CLArray, CLArray], CLArray]
Table: TypeAlias = Sequence[Sequence[float]]

_MOST_ROWS_IN_REGISTERS = 8
_WORST_SHARE = 0.25  # of a step, at which its interpolant is checked. The leading error nearly vanishes in the middle


class Trial(NamedTuple):
    y: CLArray
    slope: CLArray
    errors: tuple[CLArray, ...]  # estimates, of which the largest counts
    polynomial: tuple[CLArray, ...]  # the change in y, as the coefficients of x, x², … for a share x of the step

    @property
    def error(self) -> CLArray:
        return reduce(maximum, map(abs, self.errors))


class RungeKutta(NamedTuple):
    """An explicit pair. Its last stage is the slope at the new point, which is the next step's first."""

    error_order: int
    nodes: Sequence[float]
    stages: Table
    error: Sequence[float]
    dense: Table  # a row for each power

    @property
    def degree(self) -> int:
        return len(self.dense)

    def step(self, fun: Slope, t: CLArray, y: CLArray, slope: CLArray, h: CLArray) -> Trial:
        slopes = [slope]
        for node, weights in zip(self.nodes, self.stages, strict=True):
            point = y + _combined(weights, slopes) * h
            slopes.append(fun(t + node * h, point))
        polynomial = tuple(h * _combined(weights, slopes) for weights in self.dense)
        return Trial(point, slopes[-1], (_combined(self.error, slopes) * h,), polynomial)


class Rosenbrock(NamedTuple):
    """A linearly implicit, stiffly accurate method. It needs no Newton iteration, so all steps cost the same."""

    error_order: int
    nodes: Sequence[float]
    stages: Table
    gamma: float
    couplings: Table
    drifts: Sequence[float]  # the weights of the slope's derivative in time
    dense: Table
    degree: int = 3

    def step(self, fun: Slope, t: CLArray, y: CLArray, slope: CLArray, h: CLArray) -> Trial:
        # An infinite derivative, as of sqrt at 0, is left out. The error estimate then keeps that step short.
        jacobian, drift = (
            where(isfinite(x), x, 0) for x in (jacfwd(fun, 1)(t, y), jvp(lambda t: fun(t, y), (t,), (ones_like(t),))[1])
        )
        rate = 1 / h
        inverse = _inverse(eye(len(y), dtype=y.dtype, device=y.device) * (rate / self.gamma) - jacobian)
        changes = [inverse @ (slope + self.drifts[0] * h * drift)]
        for node, weights, couplings, share in zip(
            self.nodes, self.stages, self.couplings, self.drifts[1:], strict=False
        ):
            right = fun(t + node * h, y + _combined(weights, changes)) + _combined(couplings, changes) * rate
            changes.append(inverse @ (right + share * h * drift if share else right))
        change = _combined(self.stages[-1], changes)
        second, third = (_combined(weights, changes) for weights in self.dense)
        # A stiff system's step may end well and be far off in between. The interpolant's defect shows by how much.
        polynomial, x = (change + second, third - second, -third), _WORST_SHARE
        inner, inner_slope = y + _combined((x, x**2, x**3), polynomial), _combined((1, 2 * x, 3 * x**2), polynomial)
        errors = changes[-1], inverse @ (fun(t + x * h, inner) - inner_slope * rate)
        return Trial(y + change, fun(t + h, y + change), errors, polynomial)


def _combined(weights: Sequence[float], vectors: Sequence[CLArray]) -> Any:
    return reduce(operator.add, (weight * x for weight, x in zip(weights, vectors, strict=True) if weight))


def _inverse(a: CLArray) -> CLArray:
    """A singular matrix only gets its step rejected. With `inv`, it would stop the kernel of a whole batch."""
    n = len(a)
    if n > _MOST_ROWS_IN_REGISTERS:
        inverse, failed = inverted(a)
        return where(failed != 0, float("nan"), inverse)
    rows, inverse = arange(n, dtype="int32", device=a.device), eye(n, dtype=a.dtype, device=a.device)

    def eliminated(x: CLArray, k: int, is_pivot: CLArray, column: CLArray, pivot: CLArray) -> CLArray:
        row = where(is_pivot[:, None], x, 0).sum(axis=0) / pivot
        return where((rows == k)[:, None], row, where(is_pivot[:, None], x[k], x) - column[:, None] * row)

    for k in range(n):  # Gauss-Jordan, with partial pivoting
        is_pivot = rows == where(rows >= k, abs(a[:, k]), -1).argmax()
        pivot, column = where(is_pivot, a[:, k], 0).sum(), where(is_pivot, a[k, k], a[:, k])
        a, inverse = (eliminated(x, k, is_pivot, column, pivot) for x in (a, inverse))
    return inverse


Method: TypeAlias = RungeKutta | Rosenbrock

# fmt: off
_RODAS_FIFTH = 1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950
METHODS: dict[str, Method] = {
    # Bogacki and Shampine's pair, with a cubic Hermite interpolant.
    "RK23": RungeKutta(
        error_order=2,
        nodes=(1 / 2, 3 / 4, 1),
        stages=((1 / 2,), (0, 3 / 4), (2 / 9, 1 / 3, 4 / 9)),
        error=(5 / 72, -1 / 12, -1 / 9, 1 / 8),
        dense=((1, 0, 0, 0), (-4 / 3, 1, 4 / 3, -1), (5 / 9, -2 / 3, -8 / 9, 1)),
    ),
    # Dormand and Prince's pair, with Shampine's quartic interpolant.
    "RK45": RungeKutta(
        error_order=4,
        nodes=(1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1),
        stages=(
            (1 / 5,),
            (3 / 40, 9 / 40),
            (44 / 45, -56 / 15, 32 / 9),
            (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
            (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
            (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
        ),
        error=(-71 / 57600, 0, 71 / 16695, -71 / 1920, 17253 / 339200, -22 / 525, 1 / 40),
        dense=(
            (1, 0, 0, 0, 0, 0, 0),
            (-8048581381 / 2820520608, 0, 131558114200 / 32700410799, -1754552775 / 470086768,
             127303824393 / 49829197408, -282668133 / 205662961, 40617522 / 29380423),
            (8663915743 / 2820520608, 0, -68118460800 / 10900136933, 14199869525 / 1410260304,
             -318862633887 / 49829197408, 2019193451 / 616988883, -110615467 / 29380423),
            (-12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
             701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423),
        ),
    ),
    # Hairer and Wanner's RODAS, which is L-stable and of order 4. The last row of `stages` gives the result.
    "Rodas4": Rosenbrock(
        error_order=3,
        nodes=(0.386, 0.21, 0.63, 1, 1),
        stages=(
            (1.544,),
            (0.9466785280815826, 0.2557011698983284),
            (3.314825187068521, 2.896124015972201, 0.9986419139977817),
            _RODAS_FIFTH,
            (*_RODAS_FIFTH, 1),
            (*_RODAS_FIFTH, 1, 1),
        ),
        gamma=0.25,
        couplings=(
            (-5.6688,),
            (-2.430093356833875, -0.2063599157091915),
            (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
            (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
            (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
        ),
        drifts=(0.25, -0.1043, 0.1035, -0.0362, 0, 0),
        dense=(
            (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662, 0),
            (-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872, 0),
        ),
    ),
}
# fmt: on
