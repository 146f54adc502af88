"""Locks the GPUs that gpuxfer-bench names, before it touches them. It speaks through two pipes."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from gpuxfer.measuring.lock import Lock, LockedError

_SECONDS_BETWEEN_LOOKS = 0.25


def path_to(descriptor: int) -> str:
    """By which another process opens it."""
    return f"/proc/{os.getpid()}/fd/{descriptor}"


class Turn:
    """One process's. Without a lock, every request is granted."""

    def __init__(self, lock: Lock | None, seconds: float) -> None:
        self._lock, self._seconds, self._looked = lock, seconds, 0.0
        self._granted = False
        self.beside: set[str] = set()  # The GPUs on which other runs measured meanwhile.

    @contextmanager
    def pipes(self) -> Iterator[tuple[dict[str, str], IO[str]]]:
        """Gives the variables for gpuxfer-bench, and its requests, which their reader closes."""
        (requests, ask), (hear, self._answers) = os.pipe(), os.pipe()
        variables = {"GPUXFER_TURN_ASK": path_to(ask), "GPUXFER_TURN_ANSWER": path_to(hear)}
        try:
            yield variables if self._lock else {}, os.fdopen(requests)
        finally:
            for end in (ask, hear, self._answers):
                os.close(end)

    def answer(self, request: str) -> None:
        refusal = ""
        try:
            if self._lock:
                self._lock.take(request.split(), self._seconds)
                self._granted = True
        except LockedError as error:
            refusal = str(error)
        os.write(self._answers, f"{refusal}\n".encode())

    def glance(self) -> None:
        """They share the host and its PCIe switches, even where a cgroup hides their GPUs."""
        due = time.monotonic() - self._looked > _SECONDS_BETWEEN_LOOKS
        if self._lock and self._granted and due:
            self._looked = time.monotonic()
            self.beside |= self._lock.others()
