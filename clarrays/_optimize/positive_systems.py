"""Solves with a positive definite matrix. Any other gives NaN and no error, so that it spoils no other example."""

from __future__ import annotations

import math

from clarrays._core.array import CLArray
from clarrays._linalg.solving_ops import CHOLESKY, substituted
from clarrays._numpy.manipulation.joining import concatenate
from clarrays._numpy.ordering.searching import where

_LARGEST_UNROLLED = 10


def solve_positive(matrix: CLArray, vector: CLArray) -> CLArray:
    if len(matrix) > _LARGEST_UNROLLED:
        factor, failed = CHOLESKY(matrix)
        solution = substituted(factor.T, substituted(factor, vector[:, None], lower=True), lower=False)
        return where(failed != 0, math.nan, solution[:, 0])
    # Gauss-Jordan elimination, as a loop's kernel would give up on all its lanes where `CHOLESKY` fails for one.
    # Each step drops the pivot's column, and moves its row to the end.
    rest = concatenate([matrix, vector[:, None]], axis=1)
    for _ in range(len(matrix)):
        row = rest[:1, 1:] / where(rest[0, 0] > 0, rest[0, 0], math.nan)
        rest = concatenate([rest[1:, 1:] - rest[1:, :1] * row, row])
    return rest[:, 0]
