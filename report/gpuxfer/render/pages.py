"""The HTML report: one file that needs no network."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image

from gpuxfer.render.cases import Row, ends_of, moved_first, rows_of, time_of
from gpuxfer.render.plots import bandwidth
from gpuxfer.render.plots.canvas import Plot
from gpuxfer.render.plots.choice import plots_of
from gpuxfer.render.story import printable, story_of, tone_of
from gpuxfer.results import words
from gpuxfer.results.hardware import hardware_of
from gpuxfer.results.outcome import Outcome
from gpuxfer.results.run import Case, Result

_MEDIA = {"svg": "image/svg+xml", "png": "image/png"}


@dataclass(frozen=True)
class Page:
    plots: list[Plot]
    html: Callable[[], str]


def report_page(outcome: Outcome, *, brief: bool = False) -> Page:
    run, rows, story = outcome.run, rows_of(outcome), story_of(outcome)
    date = f" · {run.date:%Y-%m-%d}" if run.date else ""
    plots = plots_of(run, rows, f"{story.title} on {hardware_of(run)}{date}", brief=brief)
    html = partial(
        fill,
        "report.html",
        story=story,
        tone=tone_of(outcome),
        outcome=outcome,
        plots=plots,
        brief=brief,
        facts=_facts(outcome),
        rows=[_row(row) for row in moved_first(rows)],
        moved=sum(row.moved for row in rows),
    )
    return Page(plots, html)


def fill(template: str, **content: object) -> str:
    return _templates().get_template(template).render(content)


def warm_up() -> None:
    """Does once what is slow only the first time: fonts, back end and templates."""
    row = Row(Result("mode/bytes:1", 1, Case(1, 1)), None, None, "")
    Plot("", "", partial(bandwidth.draw, {"mode": {row.now.curve: [row]}})).image("svg")
    for template in ("page.html", "report.html"):
        _templates().get_template(template)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("gpuxfer.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(address=_address, counted=words.counted)
    return templates


def _address(plot: Plot, kind: str) -> str:
    image = plot.image(kind)
    if kind == "png":  # A plot has few colours, and with a palette it takes a quarter of the bytes.
        small = io.BytesIO()
        colours = Image.open(io.BytesIO(image)).convert("RGB")
        colours.quantize(256, Image.Quantize.FASTOCTREE).save(small, "png")
        image = small.getvalue()
    return f"data:{_MEDIA[kind]};base64,{base64.b64encode(image).decode()}"


def _facts(outcome: Outcome) -> list[tuple[str, object]]:
    run, machine = outcome.run, outcome.run.machine
    facts = {
        "host": run.host,
        "date": run.date and run.date.isoformat(" "),
        "CPU": machine.cpu,
        "driver": machine.driver,
        "toolkit": machine.toolkit and words.cuda_version(machine.toolkit),
        "kernel": machine.kernel,
        "processes": len(run.processes),
        **{
            gpu.name: gpu.model + (f", {gpu.link}" if gpu.link.width else "")
            for gpu in machine.gpus
        },
    }
    return [(fact, value) for fact, value in facts.items() if value]


def _row(row: Row) -> Markup:
    """Without the end tags that HTML lets go, which would double the size of a large table."""
    now, was, share = row.now, row.was, row.now.share_of_ceiling
    cells = (
        now.curve.mode,
        ends_of(now.curve),
        words.size(now.size) if now.size else "",
        time_of(now),
        words.number(now.gb_per_s) if now.gb_per_s else "",
        words.number(was.gb_per_s) if was and was.gb_per_s else "",
        "" if row.change is None else f"{row.change:+.1%}",
        f"{share:.0%}" if share else "",
        ", ".join(filter(None, (row.status, now.case.label))),
    )
    start = f"<tr class={row.status}>" if row.moved else "<tr>"
    return Markup(start + "".join(f"<td>{escape(printable(cell))}" for cell in cells))
