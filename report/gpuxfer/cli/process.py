"""Keeps the streams and the libraries of this process from deciding its exit status."""

from __future__ import annotations

import gc
import io
import os
import select
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Imports and runs make many, and few of them are garbage.


def prepare() -> None:
    # OpenBLAS reserves memory for a thread on each core, which `ulimit -v` may refuse.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Pydantic would read the metadata of every installed package, to look for plugins.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    # These then end a command as Ctrl-C does. SIGHUP stays ignored under nohup.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)  # It is None if it was closed.
        number = stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY)
        buffer = io.BufferedWriter(_Forgiving(number, "w", closefd=False))
        text = io.TextIOWrapper(buffer, stream and stream.encoding, "replace", line_buffering=True)
        setattr(sys, name, text)


def will_exit_with(status: int) -> None:
    """Holds even if a C library calls exit(1), as OpenBLAS does when memory runs out.

    The last call wins, since exit handlers run in reverse.
    """
    with suppress(Exception):
        import ctypes

        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)


class _Forgiving(io.FileIO):
    """Drops what cannot be written, so that a closed pipe or a full disk leaves the verdict."""

    failed = False

    def write(self, data: ReadableBuffer, /) -> int:
        try:
            while not self.failed:
                select.select([], [self], [])  # Some CI runners hand over a non-blocking pipe.
                if written := super().write(data):
                    return written
        except OSError as error:
            self.failed = True
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                print(f"gpuxfer: The output is incomplete: {error.strerror}.", file=sys.stderr)
        return memoryview(data).nbytes
