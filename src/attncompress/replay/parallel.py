"""Spread work over the machine's cores."""

import gc
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import TypeVar

Job = TypeVar("Job")
Value = TypeVar("Value")

ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
"""Logs are millions of small objects, which Python would otherwise search for cycles again and again."""


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_parallel(work: Callable[[Job], Value], jobs: Sequence[Job], *, processes: int) -> Iterator[tuple[Job, Value]]:
    """Each job with its result, in the order given. With fewer than two processes, this one does the work."""
    processes = min(processes, len(jobs))
    if processes < 2:
        yield from ((job, _run(work, job)) for job in jobs)
        return
    # A progress bar has a thread, and forking a process with threads can deadlock.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))
    try:
        yield from zip(jobs, pool.map(partial(_run, work), jobs), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _run(work: Callable[[Job], Value], job: Job) -> Value:
    thresholds = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        return work(job)
    finally:
        gc.set_threshold(*thresholds)
