"""Reads JSON from among other text, and the whole parts of JSON that was never finished.

pydantic's partial parser does not serve here. It cannot say whether the last item was whole, and
it fails on what a shell prints after the cut, such as "Killed".
"""

from __future__ import annotations

import json
import re
from typing import Any

from gpuxfer.model import GpuxferError

DEEPEST = 64  # Levels of nesting. A run has about ten.

_NESTING = {dict, list}
_NEXT_ROW = re.compile(r"[\s,]*(?=\{)")
_CLOSING = re.compile(r"[\]}]")
_DECODER = json.JSONDecoder()
# What Google Benchmark has written that is not JSON.
_NOT_STRICT = {
    r'(?<!\\)\\[^\\"/bfnrt]': "Google Benchmark before 1.5 did not escape backslashes. Double "
    "them, or build the program with a later release.",
    r'": *-?(?:nan|inf)\b': "Google Benchmark before 1.5 wrote nan and inf in lower case. Change "
    "them to NaN and Infinity, or build the program with a later release.",
    r'": *-?\d{1,3}(?:,\d{3}|[.\s]\d{3}[.,\s]\d{3}|,\d)': "Google Benchmark writes such numbers "
    "when the program sets a global locale. Take the separators out, or run it with LC_ALL=C.",
}


def refuse_deep_nesting(value: object, source: str) -> None:
    level: list[Any] = [value] if type(value) in _NESTING else []
    for _ in range(DEEPEST):
        level = [
            item
            for one in level
            for item in (one.values() if type(one) is dict else one)
            if type(item) in _NESTING
        ]
    if level:
        raise _too_deep(source)


def _too_deep(source: str) -> GpuxferError:
    return GpuxferError(f"{source}: the JSON is nested too deeply; the limit is {DEEPEST} levels.")


def decoded(text: str, start: int, source: str) -> tuple[Any, int] | None:
    """The value that starts here and where it ends, or None if the text ends before it does."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        cut_in_string = error.msg.startswith("Unterminated string")
        if not cut_in_string and _CLOSING.search(text, error.pos):
            raise GpuxferError(f"{source}: {_damage(error)}") from error
        return None
    except RecursionError as error:
        raise _too_deep(source) from error
    except ValueError as error:
        raise GpuxferError(f"{source}: the file has a number that is too long.") from error
    refuse_deep_nesting(value, source)
    return value, end


def _damage(error: json.JSONDecodeError) -> str:
    before, after = error.doc[max(error.pos - 60, 0) : error.pos], error.doc[error.pos :][:60]
    line = (before.rpartition("\n")[2] + after.partition("\n")[0]).strip()
    why = next((f" {advice}" for sign, advice in _NOT_STRICT.items() if re.search(sign, line)), "")
    return f"damaged at line {error.lineno}: {error.msg}. It reads `{line}`.{why}"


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
