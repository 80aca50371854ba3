"""What a case is, and how it is checked and timed."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal, TypeAlias

import numpy as np

from benchmarks.libraries import Library

# Takes a library's namespace, then the case's arrays on that library's device.
Form: TypeAlias = Callable[..., Any]

_BATCH_SECONDS, _BATCHES = 0.02, 5
_BLOCK = 8192  # results are compared in the cache, as whole temporaries would take longer than the timing


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Callable[[], Sequence[Any]]  # NumPy's arrays, or SciPy's sparse ones
    form: Form  # in NumPy's words
    # A library's own best spellings, of which the fastest counts. An empty list leaves the library out.
    forms: Mapping[str, Sequence[Form]] = field(default_factory=dict)
    target: float | None = None  # the speed to reach on a GPU, relative to the fastest peer
    rival: str | None = None  # the one peer that the target is relative to
    in_place: bool = False  # it updates its first array and returns it
    moved_bytes: int | None = None  # the least traffic, if that is not all of the inputs and the result
    flops: float = 0
    transfer: Literal["to_device", "to_host"] | None = None  # that copy of its array is timed, in place of a form
    tolerance: float = 1e-5  # on the norm of the difference, relative to that of the result

    def forms_for(self, library: Library) -> Sequence[Form]:
        return self.forms.get(library.name, [] if library.name in ("pyopencl", "torch.compile") else [self.form])


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: dict[str, float]  # by library
    moved_bytes: int
    flops: float
    target: float | None
    rival: str | None

    def speed(self, rival: str | None = None) -> float | None:
        """The time of that peer, or else of the fastest, over ours."""
        peers = [seconds for name, seconds in self.seconds.items() if name != "clarrays" and rival in (None, name)]
        return min(peers) / self.seconds["clarrays"] if peers else None


def mean_speed(timings: Iterable[Timing], rival: str | None = None) -> float | None:
    """The geometric mean, over the cases that the peer ran."""
    speeds = [speed for timing in timings if (speed := timing.speed(rival))]
    return statistics.geometric_mean(speeds) if speeds else None


@cache
def _pool_of_randoms() -> np.ndarray:
    return np.random.default_rng(0).random(80_000_000, np.float32) - np.float32(0.25)


def randoms(*shapes: tuple[int, ...], dtype: Any = np.float32) -> list[np.ndarray]:
    """Distinct arrays of values between -0.25 and 0.75."""
    pool = _pool_of_randoms()
    return [
        pool[1009 * place :][: np.prod(shape)].reshape(shape).astype(dtype, copy=False)
        for place, shape in enumerate(shapes)
    ]


def measure(case: Case, libraries: Sequence[Library]) -> Timing:
    """Time the case in each library, after checking that its result agrees with the first one's."""
    hosts = case.inputs()
    seconds: dict[str, float] = {}
    reference = None
    for library in libraries:
        for form in case.forms_for(library):
            call = _prepared(case, library, form, hosts)
            result = call()  # of several results, the last is checked
            result = result[-1] if isinstance(result, tuple) else result
            result = result if case.transfer == "to_host" else library.to_host(result)
            if reference is None:
                reference = result  # clarrays' own, which is a copy
            else:
                _check_agreement(case, library, result, reference)
            seconds[library.name] = min(seconds_per_call(call, library), seconds.get(library.name, np.inf))
    assert reference is not None
    moved_bytes = case.moved_bytes or reference.nbytes + sum(map(_bytes, hosts))
    return Timing(case.name, seconds, moved_bytes, case.flops, case.target, case.rival)


def _prepared(case: Case, library: Library, form: Form, hosts: Sequence[Any]) -> Callable[[], Any]:
    if case.transfer == "to_device":
        return partial(library.to_device, *hosts)
    arrays = [(library.to_device if isinstance(host, np.ndarray) else library.sparse_to_device)(host) for host in hosts]
    if case.transfer == "to_host":
        return partial(library.to_host, *arrays)
    function = library.compile(partial(form, library.xp), case.in_place)

    def call() -> Any:
        result = function(*arrays)
        if case.in_place:
            arrays[0] = result
        return result

    return call


def _bytes(host: Any) -> int:
    return int(
        host.nbytes if isinstance(host, np.ndarray) else host.data.nbytes + host.indices.nbytes + host.indptr.nbytes
    )


def _check_agreement(case: Case, library: Library, result: np.ndarray, reference: np.ndarray) -> None:
    agrees = result.shape == reference.shape and (
        np.array_equal(result, reference)
        or (reference.dtype.kind == "f" and _relative_error(result.ravel(), reference.ravel()) <= case.tolerance)
    )
    if not agrees:
        raise AssertionError(f"{case.name}: {library.name} and clarrays disagree")


def _relative_error(result: np.ndarray, reference: np.ndarray) -> float:
    error = size = 0.0
    for start in range(0, result.size, _BLOCK):
        ours = reference[start : start + _BLOCK].astype(np.float64)
        difference = result[start : start + _BLOCK] - ours
        error, size = error + float(difference @ difference), size + float(ours @ ours)
    return float(np.sqrt(error / size))


def seconds_per_call(call: Callable[[], Any], library: Library) -> float:
    """Wall time of calls made back to back, the last one waited for: the median of several batches."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        library.wait(result)
        return (time.perf_counter() - start) / calls

    batch(2)  # fills memory pools
    calls = max(int(_BATCH_SECONDS / batch(3)), 1)
    return statistics.median(batch(calls) for _ in range(_BATCHES))
