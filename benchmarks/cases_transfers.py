"""Copies between ordinary NumPy arrays and the device, each library's usual way."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.harness import Case, randoms


def _transfer(megabytes: int, direction: Any) -> Case:
    return Case(
        f"{megabytes} MB {direction.replace('_', ' the ')}",
        partial(randoms, (megabytes * 250_000,)),
        lambda xp, x: x,
        {"numpy": []} | ({"jax": []} if direction == "to_host" else {}),  # JAX keeps its first copy, and makes no other
        target=2 if megabytes > 100 else None,
        rival="cupy",
        transfer=direction,
    )


CASES = [_transfer(megabytes, direction) for megabytes in (1, 16, 288) for direction in ("to_device", "to_host")]
