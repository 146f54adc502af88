"""Keeps other gpuxfer runs off the machine."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from filelock import FileLock, Timeout

from gpuxfer.model import naming


def lock_path() -> str:
    """Jobs may have their own TMPDIR, and must still meet at one lock."""
    return os.environ.get("GPUXFER_LOCK", "/tmp/gpuxfer.lock")


@contextmanager
def locked(while_waiting: Callable[[int], None]) -> Iterator[None]:
    """`while_waiting` gets the number of each attempt that failed, and may raise to give up."""
    lock = FileLock(lock_path(), mode=0o666)
    for attempt in count():
        with naming(lock_path()), suppress(Timeout):
            lock.acquire(timeout=0.2 * bool(attempt))
            break
        while_waiting(attempt)
    try:
        yield
    finally:
        lock.release()
