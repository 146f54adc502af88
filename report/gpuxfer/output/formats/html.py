"""Draws a view as one HTML file that needs no network."""

import base64
import io
from collections.abc import Sequence
from functools import cache, partial

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape
from PIL import Image

from gpuxfer.model import Result, case_named, words
from gpuxfer.output.plots import bandwidth
from gpuxfer.output.plots.canvas import image_of
from gpuxfer.output.rows import Row
from gpuxfer.output.view import Heading, Plot, Stamp, View, printable

_MEDIA = {"svg": "image/svg+xml", "png": "image/png"}


def text_of(view: View) -> str:
    marks = [block.word for block in view if isinstance(block, Stamp)]
    headings = [f"{b.title} {b.subject}" for b in view if isinstance(b, Heading)]
    return _template().render(view=view, title=" ".join([*marks, *headings[:1]]) or "gpuxfer")


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("gpuxfer.output"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(address=_address, cells=_cells, counted=words.counted)
    return environment.get_template("page.html")


def warm_up() -> None:
    """Does once what is slow only the first time: fonts, back end and template."""
    row = Row(Result(case_named("mode/bytes:1"), 1, 1, 1))
    text_of([Plot("", "", partial(bandwidth.draw, {"mode": {row.now.curve: [row]}}))])


def _address(plot: Plot) -> Markup:
    image = image_of(plot, plot.inline)
    if (
        plot.inline == "png"
    ):  # A plot has few colours, and with a palette it takes a quarter of the bytes.
        small = io.BytesIO()
        colours = Image.open(io.BytesIO(image)).convert("RGB")
        colours.quantize(256, Image.Quantize.FASTOCTREE).save(small, "png")
        image = small.getvalue()
    return Markup(f"data:{_MEDIA[plot.inline]};base64,{base64.b64encode(image).decode()}")


def _cells(row: Sequence[str]) -> Markup:
    """Without the end tags that HTML lets go, which would double the size of a large table."""
    return Markup("".join(f"<td>{escape(printable(cell))}" for cell in row))
