"""From text to a JSON document, keeping the whole rows of one that a benchmark never finished."""

from __future__ import annotations

import json
import re
from typing import Any

from gpuxfer.model import GpuxferError

DEEPEST = 64  # Levels of nesting. A run has about ten.
UNKNOWN_FORMAT = (
    "not a Google Benchmark file, a gpuxfer baseline, or a log of nvbandwidth, bandwidthTest, "
    "p2pBandwidthLatencyTest or simpleP2P."
)

_OWN_START = re.compile(r'\{\s*"(?:context|benchmarks|gpuxfer)"\s*:')
_START = re.compile(r'^[ \t]*(?=\{\s*(?:"|$))', re.MULTILINE)
_NESTING = {dict, list}
_NEXT_ROW = re.compile(r"[\s,]*(?=\{)")
_CLOSING = re.compile(r"[\]}]")
_DECODER = json.JSONDecoder()


def parse_document(text: str, source: str) -> tuple[dict[str, Any], bool]:
    """Gives the content, and whether it was cut short."""
    if not text.strip():
        raise GpuxferError(f"{source}: the file is empty.")
    # A program may have printed something first, even other JSON, or a line without its end.
    first, own = _START.search(text), _OWN_START.search(text)
    if first and (own is None or not text[: first.end()].strip()):
        found = decoded(text, first.end(), source)
        if own and found and own.start() >= found[1]:
            found = decoded(text, own.start(), source)
    elif own:
        found = decoded(text, own.start(), source)
    else:
        raise GpuxferError(f"{source}: {UNKNOWN_FORMAT}")
    if found:
        return found[0], False
    context, rows = member(text, "context", source), whole_items(text, "benchmarks", source)
    if context is None or rows is None:
        raise GpuxferError(f"{source}: the file is cut short.")
    return {"context": context, "benchmarks": rows}, True


def decoded(text: str, start: int, source: str) -> tuple[Any, int] | None:
    """The value that starts here and where it ends, or None if the text ends before it does."""
    too_deep = GpuxferError(f"{source}: nested too deeply; the limit is {DEEPEST} levels.")
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        cut_in_string = error.msg.startswith("Unterminated string")
        if not cut_in_string and _CLOSING.search(text, error.pos):
            raise GpuxferError(f"{source}: damaged at line {error.lineno}: {error.msg}.") from error
        return None
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        raise GpuxferError(f"{source}: holds a number that is too long.") from error
    level = [value] if type(value) in _NESTING else []
    for _ in range(DEEPEST):
        held = (one.values() if isinstance(one, dict) else one for one in level)
        nesting = (items for items in held if not _NESTING.isdisjoint(map(type, items)))
        level = [item for items in nesting for item in items if type(item) in _NESTING]
    if level:
        raise too_deep
    return value, end


def member(text: str, key: str, source: str) -> Any:  # noqa: ANN401
    """The first value under this key, in a text that may be cut short. None if it is not whole."""
    start = re.search(rf'"{key}"\s*:\s*', text)
    found = start and decoded(text, start.end(), source)
    return found[0] if found else None


def whole_items(text: str, key: str, source: str) -> list[Any] | None:
    """Those of the array under this key, in a text that is cut short."""
    if not (opening := re.search(rf'"{key}"\s*:\s*\[', text)):
        return None
    items, start = [], opening.end()
    while (gap := _NEXT_ROW.match(text, start)) and (found := decoded(text, gap.end(), source)):
        item, start = found
        items.append(item)
    return items
