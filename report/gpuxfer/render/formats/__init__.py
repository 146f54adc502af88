"""A verdict for pull requests and machines, with one module for each format."""

from __future__ import annotations

from importlib import import_module
from typing import NamedTuple

from gpuxfer.results.outcome import Outcome


class Format(NamedTuple):
    name: str  # Also that of its module, which is loaded only when it is used.
    ending: str

    def text(self, outcome: Outcome) -> str:
        text: str = import_module(f"{__name__}.{self.name}").text_of(outcome)
        return text


FORMATS = {
    form.name: form
    for form in (
        Format("markdown", ".md"),
        Format("junit", ".xml"),
        Format("csv", ".csv"),
        Format("prometheus", ".prom"),
    )
}
