"""Spreads work over processes."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")

# Each worker holds parsed runs, so their number bounds the memory.
_MOST_WORKERS = 8
_work: list[Callable[[Any], Any]] = []  # In a worker, so that its baselines are sent only once.


def mapped(work: Callable[[Item], Made], items: Sequence[Item], worth: int) -> Iterator[Made]:
    """In order. `worth` is how many processes the work would repay starting."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(cpus or 1, _MOST_WORKERS, len(items), worth)
    if workers < 2:
        yield from map(work, items)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _begin, (work,))
    try:
        yield from pool.map(_do, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(work: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _work.append(work)


def _do(item: object) -> Any:  # noqa: ANN401
    return _work[0](item)
