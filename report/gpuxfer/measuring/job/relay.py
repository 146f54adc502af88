"""Stands in for the shared folder of a job of two tasks that have none, as two pods.

Each task keeps its board in a folder of its own. The first task listens. The second keeps sending
the files that it has written, and gets the first's in return.
"""

from __future__ import annotations

import hmac
import os
import re
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

import msgspec

from gpuxfer.measuring.job.board import SHORTEST_PAUSE, TaskPlace
from gpuxfer.model import GpuxferError
from gpuxfer.model.errors import StoppedError
from gpuxfer.store.text import write_atomically

KEY_VARIABLE = "GPUXFER_RELAY_KEY"
_PAUSE = 2 * SHORTEST_PAUSE
_PATIENCE = 5  # Seconds, for each step of a connection.
_LARGEST_MESSAGE = 64 * 2**20
# By task: its note, and the file that it writes once in each repetition's folder.
_NOTES, _RESULTS = ("task-0", "task-1"), ("nccl.id", "result-1")
_UNANSWERED = (OSError, HTTPException, msgspec.DecodeError, GpuxferError)


class _Mirror:
    """One task's folder."""

    def __init__(self, folder: Path, task: int) -> None:
        self._folder, self._task = folder, task
        self._received: dict[str, bytes] = {}
        self._writing = threading.Lock()

    def message(self) -> bytes:
        """The note may announce a result, so it is read first and written last."""
        files = {}
        with suppress(OSError):  # There is no board yet, or it has been cleared away.
            note = (self._folder / _NOTES[self._task]).read_bytes()
            results = self._folder.glob(f"*/{_RESULTS[self._task]}")
            for file in sorted(results, key=lambda one: int(one.parent.name.split("-")[1]))[-1:]:
                files[f"{file.parent.name}/{file.name}"] = file.read_bytes()
            files[_NOTES[self._task]] = note
        return msgspec.msgpack.encode(files)

    def take(self, message: bytes) -> None:
        other = 1 - self._task
        allowed = rf"{_NOTES[other]}|[0-9a-f]+-[0-9]+/{re.escape(_RESULTS[other])}"
        with self._writing:
            for name, content in msgspec.msgpack.decode(message, type=dict[str, bytes]).items():
                if re.fullmatch(allowed, name) and self._received.get(name) != content:
                    write_atomically(self._folder / name, content)
                    self._received[name] = content


def relayed(
    address: str, folder: Path, place: TaskPlace, deadline: float, stop: threading.Event
) -> AbstractContextManager[None]:
    """`address` is the first task's, as HOST:PORT. The body begins once the two have met."""
    host, _, port = address.rpartition(":")
    key, mirror = os.environ.get(KEY_VARIABLE, ""), _Mirror(folder, place.task)
    if not (host and port.isdecimal() and int(port) < 2**16 and key and place.tasks == 2):
        raise GpuxferError(f"--relay needs HOST:PORT, a key in {KEY_VARIABLE} and two tasks.")
    if place.task:
        return _calling(host, int(port), key, mirror, deadline, stop)
    return _listening(host, int(port), key, mirror, stop)


@contextmanager
def _listening(
    host: str, port: int, key: str, mirror: _Mirror, stop: threading.Event
) -> Iterator[None]:
    """The second task may wait long for its node, and whoever starts the two limits that wait."""
    met = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        timeout = _PATIENCE

        def do_POST(self) -> None:
            given, length = (self.headers.get(name, "") for name in ("Key", "Content-Length"))
            known = hmac.compare_digest(given.encode(), key.encode())
            if not (known and length.isdecimal() and int(length) <= _LARGEST_MESSAGE):
                self.send_error(HTTPStatus.FORBIDDEN)
                return
            mirror.take(self.rfile.read(int(length)))
            answer = mirror.message()
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(answer)
            met.set()

        def log_message(self, *_: object) -> None:
            """The log carries the run."""

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, *_: object) -> None:
            """The second task asks again."""

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise GpuxferError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from error
    with server:
        threading.Thread(target=server.serve_forever, args=(_PAUSE,), daemon=True).start()
        try:
            while not met.wait(_PAUSE):
                if stop.is_set():
                    raise StoppedError("Interrupted.")
            yield
        finally:
            server.shutdown()


@contextmanager
def _calling(
    host: str, port: int, key: str, mirror: _Mirror, deadline: float, stop: threading.Event
) -> Iterator[None]:
    over, until = threading.Event(), time.monotonic() + deadline

    def exchange() -> str:
        """Gives what went wrong."""
        try:
            with closing(HTTPConnection(host, port, timeout=_PATIENCE)) as connection:
                connection.request("POST", "/", mirror.message(), {"Key": key})
                answer = connection.getresponse()
                if answer.status != HTTPStatus.OK:
                    return f"it answered {answer.status}"
                mirror.take(answer.read(_LARGEST_MESSAGE))
        except _UNANSWERED as error:
            return getattr(error, "strerror", None) or str(error) or "it gave no answer"
        return ""

    def keep_exchanging() -> None:
        while not over.wait(_PAUSE):
            exchange()  # The board notices a silence that lasts.
        exchange()  # The last note says that this task has left.

    while trouble := exchange():
        if stop.wait(_PAUSE):
            raise StoppedError("Interrupted.")
        if time.monotonic() > until:
            raise GpuxferError(
                f"Could not reach the first pod at {host}, port {port}, within {deadline:g} s: "
                f"{trouble}. A NetworkPolicy must let the two pods connect to each other."
            )
    (thread := threading.Thread(target=keep_exchanging, daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()
