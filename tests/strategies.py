"""Hypothesis strategies for views."""

import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st


class View(NamedTuple):
    """Slices of a base array, then a transposition."""

    base_shape: tuple
    slices: tuple
    axes: tuple

    def base(self, dtype="float32"):
        return np.arange(math.prod(self.base_shape), dtype=dtype).reshape(self.base_shape)

    def of(self, base):
        return base[(*self.slices, ...)].transpose(self.axes)

    @property
    def shape(self):
        return self.of(self.base()).shape


@st.composite
def views(draw, min_rank=0, max_rank=4, sizes=(1, 2, 3, 5, 0, 4, 19)):
    shape = draw(st.lists(st.sampled_from(sizes), min_size=min_rank, max_size=max_rank))
    steps = [draw(st.sampled_from([1, -1, 2, -3])) for _ in shape]
    margins = [draw(st.integers(0, 1)) for _ in shape]
    base_shape = tuple(size * abs(step) + margin for size, step, margin in zip(shape, steps, margins, strict=True))
    slices = tuple(
        slice(margin, None, step) if step > 0 else slice(None, 0 if margin else None, step)
        for step, margin in zip(steps, margins, strict=True)
    )
    return View(base_shape, slices, tuple(draw(st.permutations(range(len(shape))))))
