"""Draws a view as one HTML file that needs no network."""

import base64
import os
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from gpuxfer.output.plots.picture import WIDTH, Stroke
from gpuxfer.output.text import publishable
from gpuxfer.output.view import MACHINE, Heading, Plot, Section, Stamp, View

_MEDIA = {"svg": "image/svg+xml", "png": "image/png"}
_MOST_POINTS = 20_000  # With more, as in a year of runs, a plot is smaller as pixels.


def text_of(view: View, folder: Path = Path()) -> str:
    """Links to other files lead from that folder."""
    marks = [block.word for block in view if isinstance(block, Stamp)]
    headings = [f"{b.title} {b.subject}" for b in view if isinstance(b, Heading)]
    return _template().render(
        view=[block for block in view if not isinstance(block, Section)],
        sections=[block for block in view if isinstance(block, Section)],
        title=" ".join([*marks, *headings[:1]]) or "gpuxfer",
        way_to=lambda file: quote(os.fsencode(os.path.relpath(file.resolve(), folder.resolve()))),
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("gpuxfer.output"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: publishable(value) if type(value) is str else value,
    )
    environment.filters.update(address=_address, cells=_cells, prose=_prose)
    environment.globals.update(WIDTH=WIDTH, MACHINE=MACHINE)
    return environment.get_template("page.html")


def warm_up() -> None:
    """Compiles the template and loads the plots, which is slow only the first time."""
    import_module("gpuxfer.output.views.pages")
    text_of([])


def _address(plot: Plot) -> Markup:
    lines = (mark for mark in plot.picture.marks if isinstance(mark, Stroke))
    kind = "svg" if sum(len(path) for one in lines for path in one.paths) < _MOST_POINTS else "png"
    return Markup(f"data:{_MEDIA[kind]};base64,{base64.b64encode(plot.image(kind)).decode()}")


def _cells(row: Sequence[str]) -> Markup:
    """Without the end tags that HTML lets go, which would double the size of a large table."""
    return Markup("".join(map(_cell, row)))


@lru_cache(2**12)
def _cell(text: str) -> str:
    return f"<td>{escape(publishable(text))}"


def _prose(text: str) -> Markup:
    """What a sentence has between backticks is a command."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(publishable(text)))))
