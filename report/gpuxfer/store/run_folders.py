"""The names of the folders that hold one run or sweep each, which keep the order of their making.

A folder is named for the time in UTC. If the clock has been put back, it takes the time of the
newest folder and counts on from there, as in 2026-12-26T02-23-00Z_0001.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from itertools import count
from pathlib import Path

from gpuxfer.model import naming

_TIME = "%Y-%m-%dT%H-%M-%SZ"
_NAME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\dZ)(?:([-_])(\d{1,9}))?")


def folders_in(results: Path) -> list[Path]:
    """Oldest first."""
    with naming(results):
        found = [name for path in results.glob("*") if (name := _NAME.fullmatch(path.name))]
    found.sort(key=lambda name: (name[1], name[2] or "", int(name[3] or 0)))
    return [results / name[0] for name in found]


def new_folder(results: Path) -> Path:
    stamp = datetime.now(timezone.utc).strftime(_TIME)
    newest = "".join(folder.name for folder in folders_in(results)[-1:])
    name = _NAME.fullmatch(newest)
    if name and (name[1] > stamp or (name[1] == stamp and name[2] == "_")):
        names = (f"{name[1]}_{n:04}" for n in count(int(name[3]) + 1 if name[2] == "_" else 1))
    else:
        first = int(name[3] or 1) + 1 if name and name[1] == stamp else 1
        names = (f"{stamp}-{n}" if n > 1 else stamp for n in count(first))
    with naming(results):
        results.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(FileExistsError):
                (folder := results / next(names)).mkdir()
                return folder


def moment_of(file: Path | str, date: datetime | None) -> datetime | None:
    """Where a run with this date comes among others, even if the clock was put back before it."""
    name = _NAME.fullmatch(Path(file).parent.name)
    with suppress(ValueError):
        if date and name and name[2] == "_":
            since = datetime.strptime(name[1], _TIME).replace(tzinfo=timezone.utc)
            return since + timedelta(microseconds=int(name[3]))
    return date
