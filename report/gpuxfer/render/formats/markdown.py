"""Markdown that fits a GitHub comment, and so a job summary too."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gpuxfer.render.cases import Row, by_mode, ends_of, moved_first, rows_of, time_of
from gpuxfer.render.story import printable, story_of
from gpuxfer.results import words
from gpuxfer.results.outcome import Outcome

_MOST_BYTES = 60_000  # A comment holds 65,536 characters.
_MOST_PARAGRAPHS = 10
_MOST_ROWS = 30
_LONGEST_TEXT = 600

# Markup, and what GitHub makes a link, an emoji or mathematics of.
_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[a-z_+-]+:)|(?<=www)\.")
# No escape keeps GitHub from notifying whoever is named after an @, but a word joiner does.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8288;"})


def text_of(outcome: Outcome) -> str:
    text = ""
    for block in _blocks(outcome):
        if len((text + block).encode()) > _MOST_BYTES:
            return f"{text}The rest is in the HTML report.\n"
        text += f"{block}\n\n"
    return text[:-1]


def _blocks(outcome: Outcome) -> Iterator[str]:
    story = story_of(outcome)
    yield f"## {story.title} {_text(story.subject)}"
    yield from (f"> **{_text(stamp)}**" for stamp in story.stamps)
    for paragraph in story.paragraphs[:_MOST_PARAGRAPHS]:
        lead = f"- **{_text(paragraph.lead)}** {_text(paragraph.text)}"
        yield "  \n  ".join([lead, *map(_text, paragraph.advice)])
    if rest := story.paragraphs[_MOST_PARAGRAPHS:]:
        yield f"The HTML report has {words.counted(len(rest), 'more finding')}."
    yield from map(_text, story.footer)
    if outcome.differences:
        yield _table(("Not as in the baseline", "Was", "Now"), outcome.differences)
    rows = rows_of(outcome)
    worst: dict[str, Row] = {}
    for row in moved_first([row for row in rows if row.moved]):
        worst.setdefault(row.now.curve.mode, row)
    if worst:
        yield _cases("What moved: the worst case of each mode", list(worst.values()))
    largest = [
        max((curve[-1] for curve in curves.values()), key=lambda row: row.now.seconds)
        for curves in by_mode(rows).values()
    ]
    if largest:
        yield _cases("The slowest curve of each mode, at its largest size", largest)


def _cases(title: str, rows: Sequence[Row]) -> str:
    cells = [
        (
            row.now.curve.mode,
            ends_of(row.now.curve),
            words.size(row.now.size) if row.now.size else "",
            time_of(row.now),
            words.number(row.now.gb_per_s) if row.now.gb_per_s else "",
            "" if row.change is None else f"{row.change:+.1%}",
        )
        for row in rows
    ]
    table = _table(("Mode", "Path", "Size", "Time", "GB/s", "Change"), cells)
    return f"<details><summary>{title}</summary>\n\n{table}\n\n</details>"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *([*map(_text, row)] for row in rows[:_MOST_ROWS])]
    more = f"\n\nAnd {len(rows) - _MOST_ROWS:,} more." if len(rows) > _MOST_ROWS else ""
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) + more


def _text(text: str) -> str:
    short = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
    return _MARKUP.sub(r"\\\g<0>", printable(short)).translate(_ENTITIES)
