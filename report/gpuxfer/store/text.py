"""Reads and writes whole files of text, and reads TOML into a model."""

from __future__ import annotations

import difflib
import errno
import gzip
import json
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from gpuxfer.atomic import replace_file
from gpuxfer.model import GpuxferError, naming

LARGEST_FILE = 512 * 2**20  # After decompression. A full run of 16 GPUs has about 110 MiB.

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}


def read_text(path: Path, first: int | None = None) -> str:
    """The whole file, or only its `first` bytes."""
    data, wanted = bytearray(), first or LARGEST_FILE + 1
    try:
        with naming(path), _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            # In pieces, because one read would reserve all that it asks for.
            while piece := file.read(min(2**22, wanted - len(data))):
                data += piece
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise GpuxferError(f"{path}: the compressed data is damaged or cut short.") from error
    if len(data) > LARGEST_FILE:
        raise GpuxferError(
            f"{path}: the file is larger than the limit of {LARGEST_FILE // 2**20} MiB."
        )
    return data.decode(json.detect_encoding(data), errors="replace")


def may_be_read(found: Path) -> bool:
    """Of what a folder holds, a FIFO or a device would block. A broken link gets its message."""
    return found.is_file() or not found.exists()


def write_atomically(path: Path, content: str | bytes) -> None:
    with naming(path):
        replace_file(path, content)


def check_writable(path: Path) -> None:
    """Finds out before the measuring what would otherwise be found after it."""
    with naming(path):
        if path.is_dir():
            raise GpuxferError(f"{path}: this is a folder, and a file is needed.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                return  # A full disk must not keep a fault from being found.
            raise
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise GpuxferError(f"{path}: you have no permission to write there.")


if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Model = TypeVar("Model", bound=BaseModel)
Key = Sequence["str | int"]


def read_toml(path: Path, model: type[Model], **defaults: object) -> Model:
    text = read_text(path)
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise GpuxferError(f"{path}: not valid TOML: {error}.") from error
    try:
        return model.model_validate({**defaults, **content})
    except ValidationError as error:
        # A misspelt key is also a missing one, and it is the spelling that has a line.
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        key = (*first["loc"], *first.get("ctx", {}).get("key", ()))
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            message = f"there is no such key{_suggestion(str(key[-1]), model)}"
        line = _line_of(text, key)
        names = ".".join(part for part in key if isinstance(part, str))
        parts = (str(path), line and f"line {line}", names, message)
        raise GpuxferError(f"{': '.join(part for part in parts if part)}.") from error


def _suggestion(key: str, model: type[BaseModel]) -> str:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    known = [name for table in tables for name in table.get("properties", {})]
    if key in known:
        return " in this table. A key belongs to the last [heading] above it"
    return "".join(f". The nearest is {near}" for near in difflib.get_close_matches(key, known, 1))


def _line_of(text: str, key: Key) -> int | None:
    """The parser gives no positions, so this finds the statement with which the key comes in."""
    lines = text.split("\n")

    def depth_by(line: int) -> int:
        """How much of the key is there once the statement on this line has ended."""
        for end in range(line, len(lines) + 1):
            with suppress(ValueError):
                return _depth(tomllib.loads("\n".join(lines[:end]) + "\n"), key)
        return 0

    low, high, deepest = 0, len(lines), depth_by(len(lines))
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if depth_by(middle) < deepest else (low, middle)
    return low or None


def _depth(content: Any, key: Key) -> int:  # noqa: ANN401
    for depth, part in enumerate(key):
        if part == 0 and isinstance(content, dict):  # One table, where several may stand.
            continue
        try:
            content = content[part]
        except (LookupError, TypeError):
            return depth
    return len(key)
