"""Keeps other gpuxfer runs off the GPUs that this one measures.

All users share one file, which is only ever opened for reading. A run marks each of its GPUs with a
read lock on the byte that the PCI address numbers, and withdraws if it then finds another's mark.
"""

from __future__ import annotations

import fcntl
import os
import random
import re
import struct
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from gpuxfer.measuring.platform import path_to
from gpuxfer.model import naming

Span = tuple[int, int]  # The first byte, and how many.
_MACHINE: Span = (0, 2**48)
_FLOCK = struct.Struct("hhqqi4x")  # Linux's struct flock: type, whence, start, length and pid.
_LONGEST_PAUSE = 0.2

_SECONDS_BETWEEN_LOOKS = 0.25


def lock_path() -> str:
    """Jobs may have their own TMPDIR, and must still meet at one lock."""
    return os.environ.get("GPUXFER_LOCK", "/tmp/gpuxfer.lock")


class LockedError(Exception):
    """Another run kept its lock for longer than this one would wait."""

    def __init__(self, seconds: float, where: str = "this machine") -> None:
        super().__init__(f"another gpuxfer was still measuring on {where} after {seconds:g} s")


class Lock:
    """What it takes is held until `release`, or until this process ends."""

    def __init__(self, while_waiting: Callable[[int], None]) -> None:
        """`while_waiting` gets the number of each attempt that failed, and may raise to give up."""
        self._while_waiting = while_waiting
        self._file: int | None = None
        self._held: set[Span] = set()

    def take(self, gpus: Collection[str] | None, seconds: float) -> None:
        """Takes GPUs by their PCI addresses, or the whole machine for None."""
        spans = [_MACHINE] if gpus is None else [(_number_of(address), 1) for address in gpus]
        limit, attempt = time.monotonic() + seconds, 0
        while not self._try({*spans} - self._held):
            if time.monotonic() >= limit:
                raise LockedError(seconds)
            self._while_waiting(attempt)
            attempt += 1
            # Two runs that have both withdrawn must not come back at the same moment.
            time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE))
        self._held.update(spans)

    def others(self) -> set[str]:
        """The addresses of the GPUs that other runs hold."""
        found, left = set(), [_MACHINE]
        while left and self._file is not None:
            start, length = left.pop()
            if held := _conflict(self._file, (start, length)):
                first, end = max(held[0], start), start + length
                last = min(sum(held), end) if held[1] else end
                found |= {_address_of(first)} if held[1] == 1 else set()
                left += [(a, b - a) for a, b in ((start, first), (last, end)) if b > a]
        return found

    def release(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file, self._held = None, set()

    def _try(self, spans: Collection[Span]) -> bool:
        with naming(lock_path()):
            file = _opened(lock_path()) if self._file is None else self._file
            try:
                if marked := _mark(file, spans):
                    self._file = file
                return marked
            finally:
                if self._file is None:
                    os.close(file)


def _opened(path: str) -> int:
    """Anyone may have put a link or a FIFO there."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(FileExistsError):
        file = os.open(path, flags | os.O_CREAT | os.O_EXCL)
        os.fchmod(file, 0o644)
        return file
    return os.open(path, flags)


def _mark(file: int, spans: Collection[Span]) -> bool:
    """Marks all of them or none."""
    if any(_conflict(file, span) for span in spans):
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)  # So flock(1) keeps gpuxfer away.
    except BlockingIOError:
        return False
    for span in spans:
        _control(file, fcntl.F_OFD_SETLK, fcntl.F_RDLCK, span)
    contested = any(_conflict(file, span) for span in spans)
    for span in spans if contested else ():
        _control(file, fcntl.F_OFD_SETLK, fcntl.F_UNLCK, span)
    return not contested


def _conflict(file: int, span: Span) -> Span | None:
    """One of the marks that other runs have within that span."""
    kind, _, start, length, _ = _control(file, fcntl.F_OFD_GETLK, fcntl.F_WRLCK, span)
    return None if kind == fcntl.F_UNLCK else (start, length)


def _control(file: int, command: int, kind: int, span: Span) -> tuple[int, ...]:
    return _FLOCK.unpack(fcntl.fcntl(file, command, _FLOCK.pack(kind, os.SEEK_SET, *span, 0)))


def _number_of(address: str) -> int:
    """No two are adjacent, as the kernel would join their marks."""
    domain, bus, device, _ = (int(part, 16) for part in re.split("[:.]", address))
    return domain << 16 | bus << 8 | device << 3


def _address_of(number: int) -> str:
    return f"{number >> 16:04x}:{number >> 8 & 0xFF:02x}:{number >> 3 & 0x1F:02x}.0"


class Turn:
    """Locks the GPUs that one gpuxfer-bench names through a pipe, before it touches them.

    Without a lock, every request is granted.
    """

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
