"""A run file as lines of text, which carry it through a container's log."""

from __future__ import annotations

import base64
import gzip
import re
from pathlib import Path

from gpuxfer.model import GpuxferError, naming

_TAG = "gpuxfer-run"
_WIDTH = 1000  # A pipe passes a write of this size whole, whatever else is printed meanwhile.
_LINE = re.compile(rf"{_TAG} (\d{{1,9}})/(\d{{1,9}}) ([A-Za-z0-9+/=]+)\r?$", re.MULTILINE)


def lines_of(file: Path) -> list[str]:
    with naming(file):
        text = base64.b64encode(gzip.compress(file.read_bytes(), compresslevel=6)).decode()
    pieces = [text[start : start + _WIDTH] for start in range(0, len(text), _WIDTH)]
    return [f"{_TAG} {number}/{len(pieces)} {piece}" for number, piece in enumerate(pieces, 1)]


def gzipped_run_in(log: str) -> bytes | None:
    if not (lines := _LINE.findall(log)):
        return None
    count, text = int(lines[-1][1]), "".join(piece for _, _, piece in lines)
    if len(lines) != count or not re.fullmatch(r"[^=]*={0,2}", text) or len(text) % 4:
        raise GpuxferError(
            f"The log is incomplete: it has {len(lines):,} of the run's {count:,} lines, or a "
            "line is cut short."
        )
    return base64.b64decode(text)


def without_the_run(log: str) -> str:
    return "".join(line for line in log.splitlines(keepends=True) if _TAG + " " not in line)
