"""Takes the last verdict out of the exported files, when there is no new one to put there.

It needs only the standard library, because another library may be what has failed.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path

from gpuxfer.atomic import replace_file
from gpuxfer.choices import CSV_HEADS, FAILING_VERDICTS, FLEET_CSV_HEADS, FLEET_FORMATS, FORMATS
from gpuxfer.output.text import publishable

_PICTURES = (".png", ".svg")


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
    endings = (".html", *(FLEET_FORMATS if fleet else FORMATS).values())
    with suppress(OSError):
        if is_folder(target):
            return [target / f"report{ending}" for ending in endings]
        if target.suffix.lower() in (*endings, *(() if fleet else _PICTURES)):
            return [target]
    return []


def _identity(file: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        found = file.stat()
        return found.st_ino, found.st_mtime_ns
    return None


def _supersede(file: Path, why: str, status: int, fleet: bool) -> None:
    """A picture is removed, and so is a file that cannot be written, as on a full disk."""
    ending = file.suffix.lower()
    with suppress(OSError):
        if ending not in _PICTURES and file.parent.is_dir():
            replace_file(file, _text(ending, publishable(why), status, fleet))
            return
    with suppress(OSError):
        if file.is_file():
            file.resolve().unlink()


def _text(ending: str, why: str, status: int, fleet: bool) -> str:
    heads = FLEET_CSV_HEADS if fleet else CSV_HEADS
    row = ('"no_verdict"' if head == "verdict" else '""' for head in heads)
    return {
        ".html": '<!DOCTYPE html>\n<html lang="en"><meta charset="utf-8"><title>NO RESULT</title>\n'
        f"<h1>NO RESULT</h1>\n<p>{escape(why)}</p>\n</html>\n",
        ".md": f"## NO RESULT\n\n    {why}\n",
        ".xml": '<?xml version="1.0" encoding="utf-8"?>\n<testsuites><testsuite name="gpuxfer" '
        'tests="1" errors="1"><testcase classname="gpuxfer" name="run">'
        f'<error message="{escape(why)}"/></testcase></testsuite></testsuites>\n',
        ".csv": f"{','.join(heads)}\n{','.join(row)}\n",
        ".prom": "".join(_metrics(status)),
    }[ending]


def _metrics(status: int) -> Iterator[str]:
    verdicts = {f',verdict="{one}"': one == "no_verdict" for one in ("pass", *FAILING_VERDICTS)}
    for name, samples in (
        ("verdict", verdicts),
        ("exit_status", {"": status}),
        ("run_timestamp_seconds", {"": time.time()}),
    ):
        yield f"# TYPE gpuxfer_{name} gauge\n"
        for labels, value in samples.items():
            yield f'gpuxfer_{name}{{simulated="false"{labels}}} {value:.1f}\n'
