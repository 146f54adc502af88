"""From text to a JSON document, keeping the whole rows of one that a benchmark never finished."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any, NamedTuple

from gpuxfer.results.errors import InputError

_START = re.compile(r'^[ \t]*(?=\{\s*(?:"|$))', re.MULTILINE)
_CONTEXT = re.compile(r'"context"\s*:\s*')
_ROWS = re.compile(r'"benchmarks"\s*:\s*\[')
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder()


class Document(NamedTuple):
    content: dict[str, Any]
    cut_short: bool


def parse_document(text: str, source: str) -> Document:
    if not text.strip():
        raise InputError(f"{source}: the file is empty.")
    start = _START.search(text)  # A program may have printed something first.
    if start is None:
        raise InputError(f"{source}: not a Google Benchmark file or a gpuxfer baseline.")
    try:
        return Document(_DECODER.raw_decode(text, start.end())[0], cut_short=False)
    except json.JSONDecodeError as error:
        if re.search(r"[\]}]", text[error.pos :]):
            raise InputError(f"{source}: damaged at line {error.lineno}: {error.msg}.") from error
    except RecursionError as error:
        raise InputError(f"{source}: nested too deeply to be a result.") from error
    except ValueError as error:
        raise InputError(f"{source}: holds a number that is too long.") from error
    return Document(_salvage(text, source), cut_short=True)


def _salvage(text: str, source: str) -> dict[str, Any]:
    context, rows_start = _CONTEXT.search(text), _ROWS.search(text)
    if context is None or rows_start is None:
        raise InputError(f"{source}: the file is cut short.")
    content: dict[str, Any] = {"context": {}, "benchmarks": []}
    with suppress(json.JSONDecodeError):
        content["context"] = _DECODER.raw_decode(text, context.end())[0]
        at = rows_start.end()
        while gap := _BETWEEN_ROWS.match(text, at):
            row, at = _DECODER.raw_decode(text, gap.end())
            content["benchmarks"].append(row)
    return content
