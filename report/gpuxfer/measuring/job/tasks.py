"""What each task of a job does: the first leads, and the others follow."""

from __future__ import annotations

import math
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from gpuxfer.measuring.job.board import SHORTEST_PAUSE, Board, Note, Order, Seat
from gpuxfer.measuring.job.together import as_one
from gpuxfer.measuring.lock import Lock, LockedError
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.measuring.process import Progress, failed_run, run_bench
from gpuxfer.model import Failure, GpuxferError, Run, naming, words
from gpuxfer.model.errors import StoppedError
from gpuxfer.store.files import parse_runs
from gpuxfer.store.run_file import write_run
from gpuxfer.store.text import read_text

_SHARED_CHOICES = {"profile", "modes", "sizes", "devices", "deadline", "force"}
_GRACE = 1.0  # After one task has failed, the others get this long to tell what they saw.

_SECONDS_TO_TIDY = 2


class Leader:
    """The first task. It runs the command as usual, and has the others measure along with it."""

    def __init__(self, board: Board) -> None:
        self._board, self._held = board, ExitStack()
        self._others = range(1, board.place.tasks)
        self._lost: dict[int, Failure] = {}

    def measure(
        self, options: BenchOptions, number: int, stop: threading.Event, report: Progress
    ) -> Run:
        """One repetition in every task, as one process of the run."""
        try:
            if not self._board.mine.roster:
                self._gather(stop, options.lock_wait)
            runs = {} if self._lost else self._repeat(options, number, stop, report)
        except LockedError as error:
            runs = {0: failed_run(str(error), "busy")}
        nodes = [self._board.mine.node, *(self._board.node_of(task) for task in self._others)]
        return as_one(runs, nodes, [*self._lost.values()], interrupted=stop.is_set())

    def dismiss(self, status: int) -> None:
        """Tells the others what to exit with. A launcher may end the job once one has."""
        board = self._board
        with self._held:
            board.post(status=status)
            # Those that have not arrived yet are waited for, or they would find nobody.
            while self._pause():
                gone = {t for t in self._present() if board.notes[t].left or board.is_silent(t)}
                waited_for = self._present() if board.overdue else self._others
                if gone.union(self._lost).issuperset(waited_for):
                    break
            board.close()
            shutil.rmtree(board.folder, ignore_errors=True)

    def _present(self) -> list[int]:
        token = self._board.mine.token
        return [task for task, note in self._board.notes.items() if note.answers == token]

    def _pause(self) -> bool:
        time.sleep(max(SHORTEST_PAUSE, len(self._others) / 500))
        self._board.look(self._others)
        return True

    def _gather(self, stop: threading.Event, lock_wait: float) -> None:
        board = self._board
        while len(self._present()) < len(self._others) and not (board.overdue or stop.is_set()):
            self._pause()
        # A launcher stops all the tasks when one fails, so those that are absent by then count.
        for task in sorted(set(self._others).difference(self._present())):
            board.notes.pop(task, None)
            self._lost[task] = board.absence(task, arrived=False)
        if self._lost:
            return
        board.post(roster=[*self._seats()])
        # The ranks must start together, so each node is locked whole and beforehand.
        limit = time.monotonic() + max(lock_wait, board.deadline)  # The notes take time too.

        def wait_on(busy: list[str]) -> None:
            if stop.is_set():
                raise StoppedError("Interrupted.")
            if time.monotonic() > limit:
                raise LockedError(lock_wait, words.listed(busy))

        lock = Lock(lambda _: wait_on([board.mine.node]))
        self._held.callback(lock.release)
        lock.take(None, math.inf)
        while not self._note_the_lost() and self._pause():
            if not (busy := [note.node for note in board.notes.values() if not note.ready]):
                return
            wait_on(busy)

    def _seats(self) -> Iterator[Seat]:
        board = self._board
        notes = [board.mine, *(board.notes[task] for task in self._others)]
        sharing, lockers = defaultdict(list), dict[tuple[str, str], int]()
        for task, note in enumerate(notes):
            sharing[note.node, note.gpus].append(task)
            lockers.setdefault((note.host, note.lock), task)
        nodes = len({note.node for note in notes})
        one_host = len({(note.node, note.host) for note in notes}) == 1
        for task, note in enumerate(notes):
            alike = sharing[note.node, note.gpus]
            position = {"task": task, "tasks": len(notes), "nodes": nodes}
            position |= {"share": alike.index(task), "shares": len(alike)}
            flags = [f"--{flag}={value}" for flag, value in position.items()]
            flags += ["--one-host"] if one_host else []
            yield Seat(token=note.token, locks=lockers[note.host, note.lock] == task, flags=flags)

    def _note_the_lost(self) -> bool:
        board = self._board
        for task in self._others:
            if board.notes[task].left:
                message = f"{board.name_of(task)} was stopped, and left the job"
                self._lost[task] = Failure(kind="interrupted", message=message, lost=True)
            elif board.is_silent(task):
                self._lost[task] = board.absence(task, arrived=True)
        return bool(self._lost)

    def _repeat(
        self, options: BenchOptions, number: int, stop: threading.Event, report: Progress
    ) -> dict[int, Run]:
        board, halt = self._board, threading.Event()
        folder = board.repetition(board.mine.token, number)
        with naming(folder):
            folder.mkdir()
        order = Order(number=number, choices=options.model_dump(include=_SHARED_CHOICES))
        board.post(order=order)
        flags = [*board.mine.roster[0].flags, f"--meet={folder}"]
        runs: dict[int, Run] = {}
        halt_at = float("inf")
        with ThreadPoolExecutor(1) as pool, ExitStack() as at_the_end:
            at_the_end.callback(halt.set)
            own = pool.submit(run_bench, options, flags, number, halt, report)
            while len({*runs, *self._lost}) < board.place.tasks and self._pause():
                if own.done():
                    runs[0] = own.result()
                for task in self._others:
                    if task not in runs and board.notes[task].done == number:
                        runs[task] = self._result(folder / f"result-{task}")
                if any(run.failures or not run.cases for run in runs.values()):
                    halt_at = min(halt_at, time.monotonic() + _GRACE)
                ending = self._note_the_lost() or stop.is_set() or time.monotonic() > halt_at
                if ending and not halt.is_set():
                    halt.set()
                    board.post(order=order.model_copy(update={"stop": True}))
        return runs

    def _result(self, file: Path) -> Run:
        self._board.listing(file.parent)
        try:
            return parse_runs(read_text(file), str(file))[0]
        except GpuxferError as error:
            return failed_run(f"the task's result cannot be read: {error}")


class _LeaderLostError(Exception):
    pass


class _DismissedError(Exception):
    """The job ended while this task was waiting for its node."""


class FollowingTask:
    """Every task but the first. It measures when the first says so, and exits as that one does."""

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
        with naming(folder):
            folder.mkdir(exist_ok=True)  # The first task has made it, unless a relay joins them.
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
