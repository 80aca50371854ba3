"""Runs jobs, in this process or in several that each serve one library. As a program, it is one such process."""

from __future__ import annotations

import gc
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from multiprocessing.connection import Connection, Pipe, wait
from typing import NamedTuple, TypeAlias

import numpy as np

from benchmarks import libraries
from benchmarks.groups import GROUPS
from benchmarks.harness import Case, Outcome, Trial, prepare


class Job(NamedTuple):
    group: str
    place: int  # of a case in the group
    library: str


# Each job as it ends, with an outcome for each form or with what went wrong.
Finished: TypeAlias = Generator[tuple[Job, list[Outcome] | str], None, None]

_TIMING_LIMIT = 60  # seconds for which one job may hold up the others
# Roughly how long a job takes to prepare, which sets each library's share of the processes. It is 1 for the others.
_EFFORT = {"clarrays": 2, "jax": 5, "torch.compile": 15, "torch.graphs": 15}
_JAX_MEMORY = 0.55  # of the card, which its processes claim when they start


@cache
def cases_of(group: str) -> list[Case]:
    return GROUPS[group]()


def in_turn(jobs: Sequence[Job]) -> Finished:
    inputs = lru_cache(1)(lambda group, place: cases_of(group)[place].inputs())
    for job in jobs:
        group, place, name = job
        try:
            trials = prepare(cases_of(group)[place], libraries.named(name), inputs(group, place))
            yield job, [trial.time() for trial in trials]
        except Exception as error:
            traceback.print_exc()
            yield job, repr(error)


class _Worker:
    """A library's process. It leads a process group, so that signals also reach the compilers that it starts."""

    def __init__(self, job: Job, folder: str, most_for_jax: int) -> None:
        shares = {
            "XLA_PYTHON_CLIENT_MEM_FRACTION": f"{min(0.4, _JAX_MEMORY / most_for_jax):.3f}",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        self.pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.runners", str(theirs.fileno()), folder],
                stdin=subprocess.DEVNULL,
                env=shares | dict(os.environ),
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        self.start(job)

    def start(self, job: Job) -> None:
        self.job = job
        self.pipe.send(tuple(job))

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        self._process.wait()
        self.pipe.close()


def in_parallel(jobs: Sequence[Job], processes: int) -> Finished:
    """Jobs compile side by side. The rest are stopped while one is timed, as compilers load the host and the GPU."""
    waiting = {name: [job for job in jobs if job.library == name] for name in {job.library for job in jobs}}
    workers: list[_Worker] = []
    pauses: list[tuple[float, float]] = []
    most_for_jax = max(processes // 3, 1)
    with tempfile.TemporaryDirectory() as folder:
        try:
            while workers or any(waiting.values()):
                while len(workers) < processes and (name := _neediest(waiting, workers, most_for_jax)):
                    workers.append(_Worker(waiting[name].pop(0), folder, most_for_jax))
                ready = wait([worker.pipe for worker in workers])
                worker = next(worker for worker in workers if worker.pipe in ready)
                workers.remove(worker)
                workers.append(worker)  # the others go first next time
                job, result = worker.job, _timed_alone(worker, workers[:-1], pauses)
                if isinstance(result, str) or not waiting[job.library]:  # a failure may leave its device unusable
                    workers.pop().end()
                else:
                    worker.start(waiting[job.library].pop(0))
                yield job, result
        finally:
            for worker in workers:
                worker.end()


def _neediest(waiting: dict[str, list[Job]], workers: list[_Worker], most_for_jax: int) -> str | None:
    """The library that should have the next process."""
    counts = Counter(worker.job.library for worker in workers)
    names = [name for name, jobs in waiting.items() if jobs and (name != "jax" or counts[name] < most_for_jax)]
    return max(names, key=lambda name: len(waiting[name]) * _EFFORT.get(name, 1) / (counts[name] + 1), default=None)


def _timed_alone(worker: _Worker, others: list[_Worker], pauses: list[tuple[float, float]]) -> list[Outcome] | str:
    try:
        if failure := worker.pipe.recv():
            return str(failure)
        start = time.monotonic()
        try:
            for other in others:
                other.signal(signal.SIGSTOP)
            worker.pipe.send(None)
            if not worker.pipe.poll(_TIMING_LIMIT):
                raise TimeoutError
        finally:
            for other in others:
                other.signal(signal.SIGCONT)
            pauses.append((start, time.monotonic()))
        result = worker.pipe.recv()
    except (EOFError, OSError) as error:
        return f"its process ended or hung: {error!r}"
    return result if isinstance(result, str) else [_without(pauses, _mapped(*each)) for each in result]


def _without(pauses: list[tuple[float, float]], outcome: Outcome) -> Outcome:
    """A first call does not count the time for which its process was stopped."""
    start, end = outcome.first_call
    paused = sum(max(0, min(end, resumed) - max(start, stopped)) for stopped, resumed in pauses)
    return replace(outcome, first_call=(start, end - paused))


_Stored: TypeAlias = tuple[str, np.dtype]  # results go through files, as a pipe would take longer than the timing


def _stored(result: np.ndarray, folder: str) -> _Stored:
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        np.save(file, result)
    return file.name, result.dtype


def _mapped(outcome: Outcome, files: list[_Stored]) -> Outcome:
    results = [np.asarray(np.load(path, mmap_mode="r")).view(dtype) for path, dtype in files]
    for path, _ in files:
        os.unlink(path)
    return replace(outcome, results=results)


def _work(job: Job, pipe: Connection, folder: str) -> None:
    case = cases_of(job.group)[job.place]
    trials = list(prepare(case, libraries.named(job.library), case.inputs()))
    files = [[_stored(result, folder) for result in trial.outcome.results] for trial in trials]
    pipe.send(None)
    pipe.recv()  # its turn
    outcomes = [replace(outcome, results=[]) for outcome in map(Trial.time, trials)]
    pipe.send(list(zip(outcomes, files, strict=True)))


def _serve(pipe: Connection, folder: str) -> None:
    try:
        while job := Job(*pipe.recv()):
            _work(job, pipe, folder)
            gc.collect()
            libraries.named(job.library).free_memory()
    except Exception as error:
        traceback.print_exc()
        pipe.send(repr(error))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), sys.argv[2])
