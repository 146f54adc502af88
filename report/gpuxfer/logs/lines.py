"""Undoes what terminals, mail, job logs and web pages do to a line."""

import html
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

_LONGEST = 4096  # A row for 256 GPUs is shorter.
_ESCAPE = re.compile(r"(?:\x1b|\^\[|␛)(?:\[[0-9;?]*[A-Za-z]|\][^\x07\n]{0,200}\x07|\(B)")
_ENTITY = re.compile(r"&#?\w{2,8};")
# Quoting in mail and Markdown, and the time stamps of job logs.
_MARGIN = re.compile(
    r"^(?:[ \t]*(?:[>|`]|#+ |<(?:pre|code)>"
    r"|\[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?Z?\]? )){1,16}",
    re.MULTILINE,
)
_CLOSING = re.compile(r"(?:```|</code>|</pre>){1,3}$")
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


class Raw(NamedTuple):
    number: int
    text: str  # With its line end.


class Line(NamedTuple):
    number: int
    text: str
    whole: bool  # Whether a line end follows, so that its last figure cannot have been cut.


def as_printed(text: str) -> list[Raw]:
    """Each line keeps its number, so that a message can name it."""
    plain = unicodedata.normalize(
        "NFKC", _ENTITY.sub(lambda found: html.unescape(found[0]), _ESCAPE.sub("", text))
    )
    plain = without_margin(re.sub(r"\r\r?\n?", "\n", plain).translate(_TYPOGRAPHY))
    return [Raw(*line) for line in enumerate(plain.splitlines(keepends=True), 1)]


def without_margin(text: str) -> str:
    return _MARGIN.sub("", text)


def lines_of(printed: Iterable[Raw]) -> list[Line]:
    """The lines that are not blank, with single spaces between their words."""
    lines = []
    for number, raw in printed:
        words = _CLOSING.sub("", " ".join(raw[:_LONGEST].split()))
        # A spreadsheet quotes the cells of bandwidthTest's CSV, and pads the other lines.
        words = (words.replace('"', "") if words.startswith('"') else words).strip(",; ")
        if words:
            lines.append(Line(number, words, raw[-1].isspace()))
    return lines
