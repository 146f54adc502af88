"""Takes the last verdict out of the exported files, when there is no new one to put there.

It needs only the standard library, because another library may be what has failed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gpuxfer.atomic import replace_file
from gpuxfer.output.formats import (
    FLEET_ENDINGS,
    FORMATS,
    PAGE,
    PICTURE_ENDINGS,
    REPORT_ENDINGS,
    NoResult,
)
from gpuxfer.output.text import publishable

_TEXTS = {one.ending: one.no_result for one in (PAGE, *FORMATS.values())}


def is_folder(target: Path) -> bool:
    return target.is_dir() or not (target.suffix or target.exists())


def supersede(target: Path, why: str, status: int, *, fleet: bool) -> None:
    """`target` is an exported file or folder, and `status` what the command exits with."""
    for file in _files_of(target, fleet):
        _supersede(file, why, status, fleet)


@contextmanager
def superseding(target: Path, status: int, *, fleet: bool) -> Iterator[None]:
    """If the writing fails, what it has not replaced yet is superseded."""
    before = {file: _identity(file) for file in _files_of(target, fleet)}
    try:
        yield
    except Exception as error:
        why = f"This file could not be written: {str(error) or type(error).__name__}"
        for file, was in before.items():
            if was and _identity(file) == was:
                _supersede(file, why, status, fleet)
        raise


def _files_of(target: Path, fleet: bool) -> list[Path]:
    endings = FLEET_ENDINGS if fleet else REPORT_ENDINGS
    with suppress(OSError):
        if is_folder(target):
            return [
                target / f"report{ending}" for ending in endings if ending not in PICTURE_ENDINGS
            ]
        if target.suffix.lower() in endings:
            return [target]
    return []


def _identity(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        found = file.stat()
        return found.st_ino, found.st_mtime_ns
    return None


def _supersede(file: Path, why: str, status: int, fleet: bool) -> None:
    """A picture is removed, and so is a file that cannot be written, as on a full disk."""
    text_of = _TEXTS.get(file.suffix.lower())
    with suppress(OSError):
        if text_of and file.parent.is_dir():
            replace_file(file, text_of(NoResult(publishable(why), status, fleet)))
            return
    with suppress(OSError):
        if file.is_file():
            file.resolve().unlink()
