"""Every task but the first. It measures when the first says so, and exits as that one does."""

from __future__ import annotations

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from gpuxfer.measuring.job.board import SHORTEST_PAUSE, Board, Note, Order, Seat
from gpuxfer.measuring.lock import Lock
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.measuring.process import failed_run, run_bench
from gpuxfer.model import Failure, GpuxferError, Run
from gpuxfer.model.errors import StoppedError
from gpuxfer.store.run_file import write_run

_SECONDS_TO_TIDY = 2


class _LeaderLostError(Exception):
    pass


class _DismissedError(Exception):
    """The job ended while this task was waiting for its node."""


class Follower:
    def __init__(self, board: Board, options: BenchOptions, stop: threading.Event) -> None:
        self._board, self._options, self._stop = board, options, stop
        self._seat: Seat | None = None

    def serve(self) -> int | Failure:
        """Gives the job's exit status, or what became of the first task if it gave none."""
        board = self._board
        try:
            status = self._follow()
        except _LeaderLostError:
            if not self._seat:
                board.notes.pop(0, None)
            return board.absence(0, arrived=self._seat is not None)
        finally:
            board.close()
            board.post(left=True)
        until = time.monotonic() + _SECONDS_TO_TIDY
        while board.listing(board.folder) and time.monotonic() < until:
            time.sleep(SHORTEST_PAUSE)
        return status

    def _follow(self) -> int:
        board = self._board
        with ExitStack() as held:
            while (first := self._next_look()) is None or first.status is None:
                if self._stop.is_set():
                    raise StoppedError("Interrupted.")
                if not (first and self._seat):
                    continue
                if not board.mine.ready:
                    if self._seat.locks:
                        lock = Lock(self._while_waiting)
                        held.callback(lock.release)
                        try:
                            lock.take(None, math.inf)  # The first task limits the wait.
                        except _DismissedError:
                            continue
                    board.post(ready=True)
                if first.order and first.order.number > board.mine.done:
                    self._measure(first.order, self._seat)
        return first.status

    def _while_waiting(self, _attempt: int) -> None:
        first = self._next_look()
        if self._stop.is_set():
            raise StoppedError("Interrupted.")
        if first and first.status is not None:
            raise _DismissedError

    def _next_look(self) -> Note | None:
        """The first task's note, once that is known to be of this job."""
        board = self._board
        time.sleep(SHORTEST_PAUSE)
        before = board.notes.get(0)
        board.look([0])
        first = board.notes.get(0)
        # Only a living task's note changes.
        if first and before and first.token == before.token and first != before:
            if board.mine.answers != first.token:
                board.post(answers=first.token)
            seats = first.roster[board.place.task :][:1]
            self._seat = next((seat for seat in seats if seat.token == board.mine.token), None)
        if first and first.token == board.mine.answers:
            if board.is_silent(0):
                raise _LeaderLostError
            return first
        if board.overdue:
            raise _LeaderLostError
        return None

    def _measure(self, order: Order, seat: Seat) -> None:
        board, halt = self._board, threading.Event()
        folder = board.repetition(board.mine.answers, order.number)
        options = BenchOptions.model_validate(self._options.model_dump() | order.choices)
        flags = [*seat.flags, f"--meet={folder}"]

        def measured() -> Run:
            try:
                return run_bench(options, flags, order.number, halt, lambda _: None)
            except GpuxferError as error:  # Only the first task's output is read.
                return failed_run(str(error), "unsuitable")

        with ThreadPoolExecutor(1) as pool, ExitStack() as at_the_end:
            at_the_end.callback(halt.set)
            own = pool.submit(measured)
            while not own.done():
                first = self._next_look()
                over = not first or first.status is not None or (first.order or order).stop
                if over or self._stop.is_set():
                    halt.set()
        if not self._stop.is_set():
            write_run(own.result(), folder / f"result-{board.place.task}")
            board.post(done=order.number)
