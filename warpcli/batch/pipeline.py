"""Running a plan's tasks on threads.

Each thread takes a file from decoding to encoding, so the stages of different files overlap, and
no more files are in memory than there are threads. The caller's thread only waits, and so hears
Ctrl-C at once.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TypeAlias

from warpcli.batch.planning import Task
from warpcli.batch.warper import Outcome, Warper
from warpcli.files.atomic import abandon_writes

Finished: TypeAlias = Iterator[tuple[int, Outcome]]
"""Each task's index and outcome, as they finish."""


def ends_run(outcome: Outcome, fail_fast: bool) -> bool:
    return outcome.disk_full or (fail_fast and outcome.status == "failed")


def work_through(warper: Warper, tasks: Sequence[Task], fail_fast: bool) -> list[Outcome]:
    """One after another, up to the first that ends the run."""
    outcomes = []
    for task in tasks:
        outcomes.append(warper(task))
        if ends_run(outcomes[-1], fail_fast):
            break
    return outcomes


@contextmanager
def run_locally(
    work: Callable[[Task, int], Outcome], tasks: Sequence[Task], jobs: int, *, fail_fast: bool
) -> Iterator[Finished]:
    """Starts at once. Leaving the block early drops the files that are being written."""
    waiting = list(range(len(tasks)))[::-1]
    finished: SimpleQueue[tuple[int, Outcome] | BaseException | None] = SimpleQueue()
    count = min(jobs, len(tasks))

    def serve(threads: int) -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    break
                outcome = work(tasks[index], threads)
                if ends_run(outcome, fail_fast):
                    waiting.clear()
                finished.put((index, outcome))
            finished.put(None)
        except BaseException as error:
            finished.put(error)

    def next_finished() -> tuple[int, Outcome] | BaseException | None:
        while True:  # a signal that comes just before a wait, or to a worker, does not end it
            with suppress(Empty):
                return finished.get(timeout=0.1)

    def collect() -> Finished:
        for _ in range(count):
            while (item := next_finished()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item

    # With fewer files than cores, each file has several.
    shares = [jobs // count + (index < jobs % count) for index in range(count)]
    workers = [threading.Thread(target=serve, args=(share,), daemon=True) for share in shares]
    try:
        for worker in workers:
            worker.start()
        yield collect()
    finally:
        waiting.clear()
        abandon_writes(workers)
