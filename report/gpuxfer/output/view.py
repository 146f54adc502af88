"""The blocks of a view, from which the terminal, HTML, Markdown and JUnit are all drawn."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Union

from gpuxfer.model import Run, Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# What XML forbids, and what would break a line or drive a terminal.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
TONES = {
    Verdict.PASS: "good",
    Verdict.NO_VERDICT: "unsure",
    Verdict.REGRESSION: "bad",
    Verdict.BROKEN: "bad",
}
_STAMPS = {
    "SIMULATED": "no GPU was measured for these figures.",
    "RECORDED": "a real run that ships with gpuxfer, not of this machine.",
}


class Stamp(NamedTuple):
    word: str

    @property
    def text(self) -> str:
        return f"{self.word}: {_STAMPS[self.word]}"


class Heading(NamedTuple):
    title: str
    subject: str = ""
    tone: str = "plain"  # Or one of TONES, or "waived".
    main: bool = True


class Paragraph(NamedTuple):
    lead: str
    text: str = ""
    tone: str = "plain"
    advice: Sequence[str] = ()
    details: Sequence[str] = ()  # Shown on request.


class Lines(NamedTuple):
    lines: Sequence[str]
    title: str = ""
    verbatim: bool = False  # Never wrapped, so that they can be pasted or searched.


class Grid(NamedTuple):
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    left: int = 1  # This many columns are aligned to the left, and the rest to the right.
    gist: str = ""  # A sentence that the terminal prints in its place.
    marks: Sequence[str] | None = None  # Each row's status, in the grid that can be filtered.


class Folded(NamedTuple):
    title: str
    blocks: Sequence[Block]


@dataclass
class Plot:
    name: str  # Of its file.
    title: str
    draw: Callable[[], Figure]
    subject: str = ""  # For a picture that is seen without its page.
    folded: bool = False
    inline: str = "svg"  # The kind of image in a page.
    images: dict[str, bytes] = field(default_factory=dict)  # Those drawn so far, by kind.


Block = Union[Stamp, Heading, Paragraph, Lines, Grid, Folded, Plot]
View = list[Block]


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("?", text)


def stamps(*runs: Run) -> View:
    flags = any(run.simulated for run in runs), any(run.recorded for run in runs)
    return [Stamp(word) for word, flag in zip(_STAMPS, flags) if flag]


def stamped(subject: str, run: Run) -> str:
    return f"{'SIMULATED · ' * run.simulated}{'RECORDED · ' * run.recorded}{subject}"


def folded(blocks: Sequence[Block], most: int) -> View:
    """The first of them, and then the rest folded."""
    return [
        *blocks[:most],
        *[Folded(f"{len(blocks) - most} more", blocks[most:])] * (len(blocks) > most),
    ]
