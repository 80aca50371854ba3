"""What a case is, and how it is checked and timed."""

from __future__ import annotations

import json
import math
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

import clarrays as ca
from benchmarks.libraries import Library
from benchmarks.programs import leaves, map_arrays

# Takes a library's namespace, then the case's arrays on that library's device.
Form: TypeAlias = Callable[..., Any]

_BATCH_SECONDS, _BATCHES = 0.02, 5
_BLOCK = 8192  # results are compared in the cache, as whole temporaries would take longer than the timing
_SAMPLE = 32  # values of each result that are saved with its times
_ONLY_BY_NAME = ("pyopencl", "torch.compile", "torch.graphs")  # these run only the cases that have a form for them


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Callable[[], Sequence[Any]]  # NumPy's arrays, nested lists of them, or SciPy's sparse arrays
    form: Form  # in NumPy's words
    # A library's own best spellings, of which the fastest counts. An empty list leaves the library out.
    forms: Mapping[str, Sequence[Form]] = field(default_factory=dict)
    target: float | None = None  # the speed to reach on a GPU, relative to the fastest peer
    rival: str | None = None  # the one peer that the target is relative to
    in_place: bool = False  # it updates its first argument and returns it, alone or first in a tuple
    moved_bytes: int | None = None  # the least traffic, if that is not all of the inputs and the result
    flops: float = 0
    transfer: Literal["to_device", "to_host"] | None = None  # that copy of its array is timed, in place of a form
    tolerance: float = 1e-5  # on the norm of the difference, relative to that of the result
    checks_all: bool = False  # or else, of several results, only the last is checked
    # Turns the results, on the host and untimed, into values that do not depend on a library's choice of signs.
    invariants: Callable[..., list[np.ndarray]] | None = None

    def forms_for(self, library: str) -> Sequence[Form]:
        return self.forms.get(library, [] if library in _ONLY_BY_NAME else [self.form])


@dataclass
class Timing:
    name: str
    seconds: dict[str, float]  # by library
    moved_bytes: int
    flops: float
    target: float | None
    rival: str | None
    first_seconds: dict[str, float] = field(default_factory=dict)  # of the first call, which compiles
    launches: int | None = None  # in one call of ours
    samples: list[list[float]] = field(default_factory=list)  # of a peer's results, to check runs that have no peers
    problems: list[str] = field(default_factory=list)

    def speed(self, rival: str | None = None) -> float | None:
        """The time of that peer, or else of the fastest, over ours."""
        peers = [seconds for name, seconds in self.seconds.items() if name != "clarrays" and rival in (None, name)]
        return min(peers) / self.seconds["clarrays"] if peers and "clarrays" in self.seconds else None


Groups: TypeAlias = dict[str, list[Timing]]


def save(groups: Groups, path: Path) -> None:
    """In one step, so that a run that is killed leaves a whole file."""
    draft = path.with_name(f"{path.name}.part")
    draft.write_text(json.dumps(groups, default=asdict), encoding="utf-8")
    draft.replace(path)


def load(path: Path) -> Groups:
    saved = json.loads(path.read_text(encoding="utf-8"))
    return {group: [Timing(**fields) for fields in timings] for group, timings in saved.items()}


def mean_speed(timings: Iterable[Timing], rival: str | None = None) -> float | None:
    """The geometric mean, over the cases that the peer ran."""
    speeds = [speed for timing in timings if (speed := timing.speed(rival))]
    return statistics.geometric_mean(speeds) if speeds else None


def randoms(*shapes: tuple[int, ...], dtype: Any = np.float32) -> list[np.ndarray]:
    """Distinct arrays of values between -0.25 and 0.75."""
    size = 1009 * len(shapes) + max(map(math.prod, shapes))
    pool = np.random.default_rng(0).random(size, np.float32) - np.float32(0.25)
    return [
        pool[1009 * place :][: math.prod(shape)].reshape(shape).astype(dtype, copy=False)
        for place, shape in enumerate(shapes)
    ]


@dataclass(frozen=True)
class Outcome:
    """What one form of a case did in one library."""

    results: list[np.ndarray]  # of the first call
    first_call: tuple[float, float]  # its start and end, by `time.monotonic`
    input_bytes: int
    launches: int | None
    seconds: float = math.nan


@dataclass(frozen=True)
class Trial:
    """A form that is compiled, and is yet to be timed."""

    call: Callable[[], Any]
    library: Library
    outcome: Outcome

    def time(self) -> Outcome:
        return replace(self.outcome, seconds=seconds_per_call(self.call, self.library))


def prepare(case: Case, library: Library, hosts: Sequence[Any]) -> Iterator[Trial]:
    for form in case.forms_for(library.name):
        call = _prepared(case, library, form, hosts)
        start = time.monotonic()
        library.wait(result := call())
        first_call = start, time.monotonic()
        results = leaves(result)[0 if case.checks_all or case.invariants else -1 :]
        if case.transfer != "to_host":
            results = [np.array(library.to_host(each)) for each in results]  # copies, which no later call writes to
        results = case.invariants(*results) if case.invariants else results
        del result
        for _ in range(2):  # a CUDA graph is recorded in the second call
            library.wait(call())
        launches = _launches(call) if library.name == "clarrays" else None
        yield Trial(call, library, Outcome(results, first_call, sum(map(_bytes, leaves(hosts))), launches))


def _launches(call: Callable[[], Any]) -> int:
    with ca.profile() as profile:
        call()
    return len(profile.kernels)


def _prepared(case: Case, library: Library, form: Form, hosts: Sequence[Any]) -> Callable[[], Any]:
    if case.transfer == "to_device":
        return partial(library.to_device, *hosts)
    arrays = map_arrays(
        lambda host: (library.to_device if isinstance(host, np.ndarray) else library.sparse_to_device)(host), hosts
    )
    if case.transfer == "to_host":
        return partial(library.to_host, *arrays)
    function = library.compile(partial(form, library.xp), case.in_place)

    def call() -> Any:
        result = function(*arrays)
        if case.in_place:
            arrays[0] = result[0] if isinstance(result, tuple) else result
        return result

    return call


def _bytes(host: Any) -> int:
    return int(
        host.nbytes if isinstance(host, np.ndarray) else host.data.nbytes + host.indices.nbytes + host.indptr.nbytes
    )


class Comparison:
    """Gathers a case's outcomes into its `timing`, in any order. Each must agree with the first."""

    def __init__(self, case: Case, earlier: Timing | None = None) -> None:
        """`earlier` lends its peers' times, and its samples of their results."""
        self._case = case
        self._reference: tuple[str, list[np.ndarray]] | None = None
        self.timing = Timing(case.name, {}, 0, case.flops, case.target, case.rival)
        if earlier:
            self.timing.seconds = {name: each for name, each in earlier.seconds.items() if name != "clarrays"}
            self.timing.first_seconds = {
                name: each for name, each in earlier.first_seconds.items() if name != "clarrays"
            }
            self.timing.samples = earlier.samples

    def add(self, library: str, outcome: Outcome) -> None:
        timing = self.timing
        if not self._reference:
            self._reference = library, outcome.results
            if timing.samples:  # a few values have a less steady error than all of them
                self._check(library, _samples(outcome), "the saved run", list(map(np.array, timing.samples)), slack=10)
        else:
            self._check(library, outcome.results, *self._reference)
        if library != "clarrays" and not timing.samples:
            timing.samples = [sample.tolist() for sample in _samples(outcome)]
        if outcome.seconds < timing.seconds.get(library, math.inf):
            timing.seconds[library] = outcome.seconds
            timing.first_seconds[library] = outcome.first_call[1] - outcome.first_call[0]
            if library == "clarrays":
                timing.launches = outcome.launches
        timing.moved_bytes = self._case.moved_bytes or outcome.input_bytes + sum(map(_bytes, outcome.results))

    def _check(
        self, library: str, results: list[np.ndarray], other: str, references: list[np.ndarray], slack: float = 1
    ) -> None:
        errors = list(map(_error, results, references)) if len(results) == len(references) else [math.inf]
        if not (error := np.max(errors)) <= slack * self._case.tolerance:
            self.timing.problems.append(f"{library} and {other} disagree, by {error:.2g}")


def _parts(x: np.ndarray) -> np.ndarray:
    """Complex numbers are compared by their real and imaginary parts."""
    return x.ravel().view(x.real.dtype) if x.dtype.kind == "c" else x


def _samples(outcome: Outcome) -> list[np.ndarray]:
    return [x.flat[np.linspace(0, x.size - 1, _SAMPLE, dtype=int)].astype(float) for x in map(_parts, outcome.results)]


def _error(result: np.ndarray, reference: np.ndarray) -> float:
    if np.array_equal(result, reference):
        return 0
    if result.shape != reference.shape or reference.dtype.kind in "biu" or not reference.any():
        return math.inf
    return _relative_error(_parts(result).ravel(), _parts(reference).ravel())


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
