"""The calls on processes, signals and streams that only POSIX or Linux has. lock.py has the locks.

It needs only the standard library, because the command uses it before anything else is loaded.
"""

from __future__ import annotations

import io
import os
import select
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

# A program brings these on itself. Any other signal comes from a person, a scheduler or a limit.
CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
_PR_SET_PDEATHSIG = 1


def stopping_signals() -> list[signal.Signals]:
    """Those that ask this process to stop. SIGHUP stays ignored under nohup."""
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]


def will_exit_with(status: int) -> None:
    """Holds even if a C library calls exit(1), as OpenBLAS does when memory runs out.

    The last call wins, since exit handlers run in reverse.
    """
    with suppress(Exception):
        import ctypes

        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(status), None)


def dying_with_this_process() -> Callable[[], object]:
    """What a child calls before it starts its program, to be killed when this process is."""
    import ctypes

    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGKILL))


def become(program: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    os.execve(program, [str(program), *arguments], environment)


def wait_until_writable(file: io.FileIO) -> None:
    select.select([], [file], [])


def path_to(descriptor: int) -> str:
    """By which another process opens it."""
    return f"/proc/{os.getpid()}/fd/{descriptor}"


@contextmanager
def scratch_file(name: str) -> Iterator[Path]:
    """In memory, as the disk may be full or read-only."""
    with os.fdopen(os.memfd_create(name)) as file:
        yield Path(path_to(file.fileno()))
