"""What the tables of settings have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict


def host_forms(name: str) -> tuple[str, str]:
    """With and without its domain, which Slurm and people often leave out."""
    return name, name.partition(".")[0]


def listed(given: object) -> tuple[str, ...]:
    """Takes one item or several, each of which may be a list with commas."""
    values = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    items = tuple(filter(None, (i.strip() for value in values for i in str(value).split(","))))
    if values and not items:
        raise ValueError("the list is empty")
    return items


Items = Annotated[tuple[str, ...], BeforeValidator(listed)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
