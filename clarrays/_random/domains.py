"""The values that a distribution's parameter may have, as a test on the host and as one in a kernel."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class Domain(NamedTuple):
    """Bounds such as `(">", 0)`. They are whole, so that C compares them in the parameter's own precision."""

    bounds: tuple[tuple[str, int], ...]
    is_count: bool = False

    def __str__(self) -> str:
        return " and ".join(f"{sign} {bound}" for sign, bound in self.bounds)

    def conditions(self, name: str) -> list[str]:
        """In C. NaN fails them."""
        return [f"{name} {sign} {bound}L" for sign, bound in self.bounds]

    def excludes(self, x: Any, *, admits_nan: bool) -> Any:
        """For each element of host data, whether it lies outside."""
        is_outside = False if admits_nan else x != x
        for sign, bound in self.bounds:
            is_outside = is_outside | _COMPARISONS[_OPPOSITES[sign]](x, bound)
        return is_outside


# NumPy stops ten standard deviations below the largest int64. This is the next float32 down.
LARGEST_MEAN = 2**63 - 2**39
MOST_ITEMS = 10**9

REAL = Domain(())
POSITIVE = Domain(((">", 0),))
NOT_NEGATIVE = Domain(((">=", 0),))
ABOVE_ONE = Domain(((">", 1),))
PROBABILITY = Domain(((">=", 0), ("<=", 1)))
POSITIVE_PROBABILITY = Domain(((">", 0), ("<=", 1)))
PROBABILITY_BELOW_ONE = Domain(((">=", 0), ("<", 1)))
MEAN_COUNT = Domain(((">=", 0), ("<=", LARGEST_MEAN)))
COUNT = Domain(((">=", 0),), is_count=True)
ITEM_COUNT = Domain(((">=", 0), ("<", MOST_ITEMS)), is_count=True)
