"""Runs a group's jobs, in this process or each in its own. As a program, it is one such process."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from multiprocessing.connection import Connection, Pipe, wait
from typing import TypeAlias

from benchmarks import libraries
from benchmarks.groups import GROUPS
from benchmarks.harness import Case, Outcome, Trial, prepare

Job: TypeAlias = tuple[int, str]  # a case's place in its group, and a library's name
# Each job as it ends, with an outcome for each form or with what went wrong.
Finished: TypeAlias = Generator[tuple[Job, list[Outcome] | str], None, None]

_TIMING_LIMIT = 60  # seconds for which one job may hold up the others


def in_turn(cases: Sequence[Case], jobs: Sequence[Job]) -> Finished:
    inputs = lru_cache(1)(lambda place: cases[place].inputs())
    for job in jobs:
        place, name = job
        try:
            yield job, [trial.time() for trial in prepare(cases[place], libraries.named(name), inputs(place))]
        except Exception as error:
            traceback.print_exc()
            yield job, repr(error)


class _Worker:
    """A job's process. It leads a process group, so that signals also reach the compilers that it starts."""

    def __init__(self, group: str, job: Job, processes: int) -> None:
        shares = {
            "XLA_PYTHON_CLIENT_MEM_FRACTION": f"{min(0.4, 0.7 / processes):.3f}",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        self.job = job
        self.pipe, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.runners", str(theirs.fileno()), group, *map(str, job)],
                stdin=subprocess.DEVNULL,
                env=shares | dict(os.environ),
                pass_fds=[theirs.fileno()],
                process_group=0,
            )

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def end(self) -> None:
        self.signal(signal.SIGKILL)
        self._process.wait()
        self.pipe.close()


def in_parallel(group: str, jobs: Sequence[Job], processes: int) -> Finished:
    """Jobs compile side by side. The rest are stopped while one is timed, as compilers load the host and the GPU."""
    waiting = list(jobs)
    workers: dict[object, _Worker] = {}
    pauses: list[tuple[float, float]] = []
    try:
        while waiting or workers:
            while waiting and len(workers) < processes:
                worker = _Worker(group, waiting.pop(0), processes)
                workers[worker.pipe] = worker
            ready = wait([worker.pipe for worker in workers.values()])[0]
            worker = workers[ready]
            try:
                result = _timed_alone(worker, [other for other in workers.values() if other is not worker], pauses)
            except (EOFError, OSError) as error:
                result = f"its process ended or hung: {error!r}"
            workers.pop(ready).end()
            yield worker.job, result
    finally:
        for worker in workers.values():
            worker.end()


def _timed_alone(worker: _Worker, others: list[_Worker], pauses: list[tuple[float, float]]) -> list[Outcome] | str:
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
    return result if isinstance(result, str) else [_without(pauses, outcome) for outcome in result]


def _without(pauses: list[tuple[float, float]], outcome: Outcome) -> Outcome:
    """A first call does not count the time for which its process was stopped."""
    start, end = outcome.first_call
    paused = sum(max(0, min(end, resumed) - max(start, stopped)) for stopped, resumed in pauses)
    return replace(outcome, first_call=(start, end - paused))


def _work(pipe: Connection, group: str, place: int, name: str) -> None:
    try:
        case = GROUPS[group]()[place]
        trials = list(prepare(case, libraries.named(name), case.inputs()))
        pipe.send(None)
        pipe.recv()  # its turn
        pipe.send(list(map(Trial.time, trials)))
    except Exception as error:
        traceback.print_exc()
        pipe.send(repr(error))


if __name__ == "__main__":
    _work(Connection(int(sys.argv[1])), sys.argv[2], int(sys.argv[3]), sys.argv[4])
