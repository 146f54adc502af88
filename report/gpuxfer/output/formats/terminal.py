"""Draws a view on the terminal. Names from files are text, never markup or control codes."""

import sys
from collections.abc import Iterator, Sequence
from itertools import repeat

from rich.console import Console, JustifyMethod, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gpuxfer.output.text import printable
from gpuxfer.output.view import (
    LABEL_WIDTH,
    Block,
    Folded,
    Grid,
    Heading,
    Lines,
    Paragraph,
    Point,
    Stamp,
)

_COLOURS = {"good": "green", "unsure": "yellow", "bad": "red", "waived": "dim", "plain": ""}
_COLOURS |= {"broken": "red", "wrong": "red reverse"}


class Terminal:
    def __init__(self, *, everything: bool) -> None:
        # A log keeps each sentence on one line, where it can be searched for.
        self._console = Console(width=None if sys.stdout.isatty() else 10_000)
        self._everything = everything

    def show(self, view: Sequence[Block]) -> None:
        last: Block = Stamp("")
        for block in self._shown(view):
            # Remarks follow each other, and their table, without a gap.
            remark = isinstance(block, Lines) and not (block.title or block.verbatim)
            if not isinstance(last, (Stamp, Lines, Grid) if remark else Stamp):
                print()
            self._draw(last := block)

    def _shown(self, blocks: Sequence[Block]) -> Iterator[Block]:
        for block in blocks:
            if isinstance(block, Folded):
                hint = Lines([f"Add --all to see {block.title}."])
                yield from self._shown(block.blocks) if self._everything else [hint]
            elif not isinstance(block, Lines) or block.lines:
                yield Lines([block.gist]) if isinstance(block, Grid) and block.gist else block

    def _draw(self, block: Block) -> None:
        if isinstance(block, Stamp):
            self._say(0, block.text, "bold magenta")
        elif isinstance(block, Heading):
            self._say(0, block.title, f"bold {_COLOURS[block.tone]}", f" {block.subject}")
        elif isinstance(block, Paragraph):
            self._say(2, block.lead, f"bold {_COLOURS[block.tone]}", f" {block.text}")
            for line in block.advice:
                self._say(4, line)
            for point in block.points:
                self._point(point)
            for line in block.details if self._everything else ():
                self._say(4, f"- {line}")
        elif isinstance(block, (Grid, Lines)):
            if block.title:
                self._say(0, block.title, "bold")
            if isinstance(block, Grid):
                self._grid(block)
            elif block.verbatim:
                print(*(f"  {printable(line)}" for line in block.lines), sep="\n")
            else:
                for line in block.lines:
                    self._remark(line)

    def _say(self, indent: int, lead: str, style: str = "", rest: str = "") -> None:
        line = Text.assemble((printable(lead), style), printable(rest))
        self._print(Padding(line, (0, 0, 0, indent), expand=False))

    def _remark(self, line: str) -> None:
        if line.endswith("`"):  # A command is not wrapped, so that it can be pasted.
            print(f"  {printable(line)}")
        else:
            self._say(2, line)

    def _point(self, point: Point) -> None:
        table = Table.grid()
        table.add_column(width=LABEL_WIDTH, style="dim")
        table.add_column(overflow="fold")
        table.add_row(f"{point.label}:", Text(printable(point.text)))
        self._print(Padding(table, (0, 0, 0, 4), expand=False))
        if point.command:
            print(f"{'':{4 + LABEL_WIDTH}}To confirm: {printable(point.command)}")

    def _grid(self, grid: Grid) -> None:
        table = Table(box=None, header_style="dim", padding=(0, 0, 0, 2))
        table.show_header = any(grid.heads)
        for index, head in enumerate(grid.heads):
            side: JustifyMethod = "left" if index < grid.left else "right"
            table.add_column(Text(head), justify=side, overflow="fold")
        for row, tone in zip(grid.rows, grid.tones or repeat("plain")):
            cells = [Text(printable(cell)) for cell in row]
            if grid.tones:
                cells[1].stylize(f"bold {_COLOURS[tone]}")
            table.add_row(*cells)
        self._print(table)

    def _print(self, block: RenderableType) -> None:
        """rich fills each line of a block up with spaces, which diffs and pasted logs then keep."""
        for segments in self._console.render_lines(block, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self._console.print(line, soft_wrap=True)
