"""Running a long batch in forked processes, where threads would queue for Python's lock.

The workers inherit the prepared field, and die with their parent however it dies.
"""

import ctypes
import gc
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import NamedTuple, cast

from warpcli.batch.pipeline import Finished, ends_run, run_locally, work_through
from warpcli.batch.planning import Task
from warpcli.batch.warper import Outcome, Warper
from warpcli.errors import WarpError

_MOST_FILES_A_MESSAGE = 32
_PR_SET_PDEATHSIG = 1


class _Worker(NamedTuple):
    process: multiprocessing.process.BaseProcess
    parts: deque[range]
    """What it has been sent, and has not answered."""


@contextmanager
def run_in_processes(
    warper: Warper, tasks: Sequence[Task], jobs: int, *, fail_fast: bool
) -> Iterator[Finished]:
    """Leaving the block kills the workers, whose temporary files are then leftovers."""
    workers: dict[Connection, _Worker] = {}

    def collect() -> Finished:
        # The first file loads the codecs and prepares the field, once for all.
        with run_locally(warper, tasks[:1], 1, fail_fast=fail_fast) as finished:
            (first,) = finished
        yield first
        if ends_run(first[1], fail_fast):
            return
        gc.freeze()  # or each worker's collector would touch, and so copy, every page
        try:
            for _ in range(jobs):
                ours, theirs = multiprocessing.Pipe()
                process = multiprocessing.get_context("fork").Process(
                    target=_serve, args=(theirs, os.getpid(), warper, tasks, fail_fast), daemon=True
                )
                with _without_ctrl_c(), theirs:
                    process.start()
                    workers[ours] = _Worker(process, deque())
        finally:
            gc.unfreeze()
        yield from _dispatch(workers, tasks, fail_fast)

    try:
        yield collect()
    finally:
        for worker in workers.values():
            worker.process.kill()
        for connection, worker in workers.items():
            worker.process.join()
            connection.close()


@contextmanager
def _without_ctrl_c() -> Iterator[None]:
    """A terminal signals the workers too. They keep it blocked, and leave it to their parent."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(
    connection: Connection, parent: int, warper: Warper, tasks: Sequence[Task], fail_fast: bool
) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    with suppress(EOFError, ConnectionError):
        while os.getppid() == parent:
            part = connection.recv()
            connection.send(work_through(warper, tasks[part.start : part.stop], fail_fast))


def _dispatch(
    workers: dict[Connection, _Worker], tasks: Sequence[Task], fail_fast: bool
) -> Finished:
    start = 1
    while True:
        try:
            for connection, worker in workers.items():
                # A second part keeps it busy while its answer travels. Parts shrink near the end.
                while start < len(tasks) and len(worker.parts) < (1 if fail_fast else 2):
                    size = min((len(tasks) - start) // (32 * len(workers)), _MOST_FILES_A_MESSAGE)
                    size = 1 if fail_fast else max(size, 1)
                    worker.parts.append(range(start, start + size))
                    start += size
                    connection.send(worker.parts[-1])
            if not (busy := [connection for connection in workers if workers[connection].parts]):
                return
            connection = cast(Connection, wait(busy)[0])
            outcomes: list[Outcome] = connection.recv()
        except (EOFError, ConnectionError):
            raise WarpError(
                f"{tasks[workers[connection].parts[0].start].input}: the process that worked on it "
                "or on a file soon after died, perhaps for lack of memory. Carry on with "
                "--skip-existing and fewer --jobs."
            ) from None
        yield from zip(workers[connection].parts.popleft(), outcomes, strict=False)
        if ends_run(outcomes[-1], fail_fast):
            start = len(tasks)
