"""Undoes what terminals, mail, job logs and web pages do to a line."""

from __future__ import annotations

import html
import re
import unicodedata
from typing import NamedTuple

_LONGEST = 4096  # A row for 256 GPUs is shorter.
_ESCAPE = re.compile(r"(?:\x1b|\^\[|␛)(?:\[[0-9;?]*[A-Za-z]|\][^\x07\n]{0,200}\x07|\(B)")
_MARGIN = re.compile(
    r"(?:[>|`\"] ?|#+ |\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]? |<(?:pre|code)>)*"
)
_TYPOGRAPHY = {
    **dict.fromkeys(range(0x2010, 0x2016), "-"),
    0x2212: "-",
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0x201C, 0x201D), '"'),
    **dict.fromkeys((0x200B, 0xFEFF, 0x1A), ""),
    0x2190: "<-",
    0x2192: "->",
    0x2194: "<->",
}


class Line(NamedTuple):
    number: int
    text: str
    whole: bool  # Whether a line end follows, so that its last figure cannot have been cut.


def lines_of(text: str) -> list[Line]:
    """The lines that are not blank, with single spaces between their words."""
    lines = []
    for number, raw in enumerate(_ESCAPE.sub("", text).splitlines(keepends=True), 1):
        plain = unicodedata.normalize("NFKC", html.unescape(raw[:_LONGEST])).translate(_TYPOGRAPHY)
        words = _MARGIN.sub("", " ".join(plain.split()), count=1).removesuffix("```")
        if words:
            lines.append(Line(number, words, raw[-1].isspace()))
    return lines
