"""Plans once for each pattern of shapes, so that a loop over `x[:n]` does not plan again for every n."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from clarrays._core.direct_calls import DirectCall, direct_call
from clarrays._core.layout import Layout
from clarrays._core.plan import Plan
from clarrays._core.sizes import NotConstant, Recording

# Recording takes about as long as this many plans. So one is made only after as many calls have come.
CALLS_FOR_A_RECORDING = 8
_MOST_RECORDINGS = 24


class Pattern:
    """One operation on given dtypes and ranks. Its recordings each give a `DirectCall` for some of the sizes.

    `plan` takes the operands' signatures, with that of any `out` last.
    """

    def __init__(self, plan: Callable[[Sequence[Any]], Plan], has_out: bool) -> None:
        self._plan, self._has_out = plan, has_out
        self._recordings: tuple[Callable[..., DirectCall | None], ...] = ()  # the last to have served comes first
        self._credit = 0

    def call_for(self, signatures: Sequence[Any]) -> DirectCall | None:
        self._credit += 1
        recordings = self._recordings
        for recording in recordings:
            if call := recording(*signatures):
                if recording is not recordings[0]:
                    self._recordings = recording, *(x for x in recordings if x is not recording)
                return call
        return None

    @property
    def is_due(self) -> bool:
        return self._credit >= CALLS_FOR_A_RECORDING

    def learn(self, plan: Plan, signatures: Sequence[Any]) -> DirectCall | None:
        """The direct call of `plan`, if it has one. Its planner is run again for a recording."""
        self._credit = min(self._credit, 4 * CALLS_FOR_A_RECORDING) - CALLS_FOR_A_RECORDING
        # This also builds and tries the kernels, which cannot be done with symbolic sizes.
        call = direct_call(plan, has_out=self._has_out)
        recording, names = Recording(), [f"x{place}" for place in range(len(signatures))]
        with suppress(NotConstant):
            operands = [_symbolic(recording, *pair) for pair in zip(names, signatures, strict=True)]
            if call and (general := direct_call(self._plan(operands), has_out=self._has_out)) is not None:
                self._recordings = recording.function(names, general), *self._recordings[: _MOST_RECORDINGS - 1]
        return call


def _symbolic(recording: Recording, name: str, x: Any) -> Any:
    if not isinstance(x, Layout) or not x.shape:
        return x
    shape, strides = (
        tuple(recording.read(f"{name}.{part}[{axis}]", value) for axis, value in enumerate(getattr(x, part)))
        for part in ("shape", "strides")
    )
    return Layout(x.dtype, shape, strides, x.writeable)
