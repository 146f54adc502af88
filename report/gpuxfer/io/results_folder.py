"""The folder in which `check` keeps its runs. Older ones are compressed and given a digest."""

import gzip
import re
from contextlib import suppress
from datetime import datetime, timezone
from itertools import count
from pathlib import Path

from gpuxfer.io.digest import digest_of, digest_path
from gpuxfer.io.folders import read_run
from gpuxfer.io.text import write_atomically
from gpuxfer.model import GpuxferError, naming

PLAIN_RUNS = 14  # The newest stay as they are, for other tools to read.

# A backlog is worked off over several checks, so that none of them is held up.
_AT_ONCE = 2
_FOLDER = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\dZ(?:-\d+)?")


def new_folder(results: Path) -> Path:
    """A folder of its own, named for the time in UTC."""
    stamp = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H-%M-%SZ")
    with naming(results):
        results.mkdir(parents=True, exist_ok=True)
        for attempt in count(1):
            folder = results / (stamp if attempt == 1 else f"{stamp}-{attempt}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    return folder


def stored_runs(results: Path) -> list[Path]:
    """The files that `check` wrote, oldest first."""
    with naming(results):
        files = sorted(results.glob("*/run.json*"), key=lambda file: file.parent.name)
    return [
        file
        for file in files
        if _FOLDER.fullmatch(file.parent.name) and file.suffix in (".json", ".gz", ".xz")
    ]


def compress_old_runs(results: Path) -> list[str]:
    """Gives a note for each run that had to stay as it was."""
    plain = [file for file in stored_runs(results)[:-PLAIN_RUNS] if file.suffix == ".json"]
    notes = []
    for file in plain[::-1][:_AT_ONCE]:
        try:
            compress(file)
        except GpuxferError as error:
            notes.append(f"An older run stays uncompressed: {error}")
    return notes


def compress(file: Path) -> None:
    """Takes the run's report along, which is larger than the compressed run."""
    for drawn in (*file.parent.glob("report.html"), *file.parent.glob("*.svg")):
        _gzip(drawn)
    target, packed = _gzip(file)
    try:
        run = read_run(target)
    except GpuxferError:
        return  # It is kept all the same, and `trend` will name it.
    write_atomically(digest_path(target), digest_of(run, packed))


def _gzip(file: Path) -> tuple[Path, bytes]:
    """The plain file goes only when the compressed one is safely on disk."""
    target = file.with_name(f"{file.name}.gz")
    with naming(file):
        packed = gzip.compress(file.read_bytes(), compresslevel=6, mtime=0)
        write_atomically(target, packed)
        file.unlink()
    return target, packed
