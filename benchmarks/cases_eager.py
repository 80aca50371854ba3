"""Eager programs as scientists write them for NumPy. Their arrays are small, so the time is all the host's."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.harness import Case, Form, randoms


def _dominant(xp: Any, a: Any) -> Any:
    """A symmetric matrix that needs no pivoting."""
    return a + a.T + len(a) * xp.eye(len(a), dtype=a.dtype)


def cholesky_by_elements(xp: Any, a: Any) -> Any:
    a = _dominant(xp, a)
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[j, :j]
            a[i, j] /= a[j, j]
        a[i, i] = xp.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return a


def elimination(xp: Any, a: Any) -> Any:
    a = _dominant(xp, a)
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= xp.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


def substitution(xp: Any, a: Any, b: Any) -> Any:
    a, x = _dominant(xp, a), xp.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - xp.dot(a[i, :i], x[:i])) / a[i, i]
    return x


def covariance_by_columns(xp: Any, data: Any) -> Any:
    data = data - data.mean(axis=0)
    count = data.shape[1]
    result = xp.zeros((count, count), data.dtype)
    for i in range(count):
        result[i:, i] = result[i, i:] = data[:, i] @ data[:, i:] / (len(data) - 1)
    return result


def autocorrelation(xp: Any, x: Any) -> Any:
    """It has more shapes than any cache of plans holds."""
    result = xp.empty_like(x)
    for lag in range(len(x)):
        result[lag] = (x[lag:] * x[: len(x) - lag]).sum()
    return result


def gram_schmidt(xp: Any, a: Any) -> Any:
    q = a.copy()
    for k in range(q.shape[1]):
        q[:, k] /= xp.linalg.norm(q[:, k])
        for j in range(k + 1, q.shape[1]):
            q[:, j] -= (q[:, k] @ q[:, j]) * q[:, k]
    return q


def heat(xp: Any, u: Any) -> Any:
    u = u.copy()
    for _ in range(200):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = 0
        u[-1] = u[-2]
    return u


def waves(xp: Any, h: Any) -> Any:
    h, ex, ey = h.copy(), xp.zeros_like(h), xp.zeros_like(h)
    for step in range(100):
        ey[0, :] = 0.01 * step
        ey[1:, :] -= 0.5 * (h[1:, :] - h[:-1, :])
        ex[:, 1:] -= 0.5 * (h[:, 1:] - h[:, :-1])
        h[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return h


def lorenz(xp: Any, state: Any) -> Any:
    for _ in range(100):
        x, y, z = state
        state = state + 0.005 * xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])
    return state


def softmax_by_rows(xp: Any, a: Any) -> Any:
    result = xp.empty_like(a)
    for i, row in enumerate(a):
        weights = xp.exp(row - row.max())
        result[i] = weights / weights.sum()
    return result


def nearest_distances(xp: Any, points: Any) -> Any:
    result = xp.zeros(len(points), points.dtype)
    for i in range(len(points) - 1):
        result[i] = xp.sqrt(((points[i + 1 :] - points[i]) ** 2).sum(axis=1)).min()
    return result


def smoothing(xp: Any, x: Any) -> Any:
    y = xp.zeros_like(x)
    for i in range(1, len(x)):
        y[i] = 0.9 * y[i - 1] + 0.1 * x[i]
    return y


def tridiagonal_solve(xp: Any, off: Any, d: Any) -> Any:
    diagonal, d = xp.full_like(d, 4), d.copy()
    for i in range(1, len(d)):
        factor = off[i] / diagonal[i - 1]
        diagonal[i] -= factor * off[i]
        d[i] -= factor * d[i - 1]
    d[-1] /= diagonal[-1]
    for i in range(len(d) - 2, -1, -1):
        d[i] = (d[i] - off[i + 1] * d[i + 1]) / diagonal[i]
    return d


def sums_of_runs(xp: Any, x: Any) -> Any:
    totals = xp.zeros_like(x)
    for i in range(1, len(x)):
        if x[i] > 0:
            totals[i] = totals[i - 1] + x[i]
    return totals


def power_iteration(xp: Any, a: Any, v: Any) -> Any:
    changes = []
    for _ in range(100):
        w = a @ v
        w /= xp.linalg.norm(w)
        changes.append(float(xp.abs(w - v).max()))
        v = w
    return xp.asarray(changes, v.dtype), v


def logistic_regression(xp: Any, x: Any, labels: Any) -> Any:
    w = xp.zeros(x.shape[1], x.dtype)
    for _ in range(100):
        error = 1 / (1 + xp.exp(-(x @ w))) - labels
        w -= 0.1 * (x.T @ error) / len(x)
    return w


def _case(name: str, form: Form, *shapes: tuple[int, ...]) -> Case:
    # JAX's arrays cannot be written to. No program may fall below the target, and their mean is to be 1.2.
    return Case(name, partial(randoms, *shapes), form, {"jax": []}, target=0.8, rival="cupy", tolerance=1e-4)


CASES = [
    _case("Cholesky, element by element, 30 × 30", cholesky_by_elements, (30, 30)),
    _case("Gaussian elimination, 200 × 200", elimination, (200, 200)),
    _case("Forward substitution, 300 rows", substitution, (300, 300), (300,)),
    _case("Covariance, column by column, 200 × 150", covariance_by_columns, (200, 150)),
    _case("Autocorrelation at 10,000 lags", autocorrelation, (10_000,)),
    _case("Gram–Schmidt, 200 × 20", gram_schmidt, (200, 20)),
    _case("Heat equation, 1,000 points, 200 steps", heat, (1000,)),
    _case("Waves, 100 × 120, 100 steps", waves, (100, 120)),
    _case("Lorenz system, 500 states, 100 steps", lorenz, (3, 500)),
    _case("Softmax, row by row, 200 × 300", softmax_by_rows, (200, 300)),
    _case("Nearest later point, 200 points", nearest_distances, (200, 3)),
    _case("Exponential smoothing, 500 samples", smoothing, (500,)),
    _case("Tridiagonal solve, 200 rows", tridiagonal_solve, (200,), (200,)),
    _case("Sums of runs, with a branch on each of 500 samples", sums_of_runs, (500,)),
    _case("Power iteration, 200 × 200, 100 steps", power_iteration, (200, 200), (200,)),
    _case("Logistic regression, 500 × 20, 100 steps", logistic_regression, (500, 20), (500,)),
]
