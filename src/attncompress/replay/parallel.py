"""Spread work over the machine's cores."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import TypeVar

Job = TypeVar("Job")
Value = TypeVar("Value")


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(work: Callable[[Job], Value], jobs: Sequence[Job], *, processes: int) -> Iterator[tuple[Job, Value]]:
    """Each job with its result, as it is finished. Jobs start in the order given, so put the longest first."""
    processes = min(processes, len(jobs))
    if processes < 2:
        yield from ((job, work(job)) for job in jobs)
        return
    # A progress bar has a thread, and forking a process with threads can deadlock.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        futures = {pool.submit(work, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)
