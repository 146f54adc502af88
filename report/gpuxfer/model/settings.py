"""What the tables of settings have in common, with Slurm's lists of hosts."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from itertools import product
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict

from gpuxfer.model.errors import GpuxferError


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


_MOST_NODES = 100_000
_NUMBERS = r"[0-9]{1,9}(?:-[0-9]{1,9})?"
_ITEM = re.compile(rf"(?:[^\s,\[\]]|\[{_NUMBERS}(?:,{_NUMBERS})*\])+")


def expanded(hostlist: str) -> list[str]:
    """The names in a list such as gpu[01-16],big1."""
    wrong = GpuxferError(f"{hostlist!r} is not a list of nodes. Write it like gpu[01-16],big1.")
    items = _ITEM.findall(hostlist)
    if not items or _ITEM.sub("", hostlist).replace(",", "").strip():
        raise wrong
    names: list[str] = []
    for item in items:
        parts = re.split(r"\[(.*?)\]", item)
        brackets = [[*map(_bounds, part.split(","))] for part in parts[1::2]]
        if not all(numbers for bracket in brackets for numbers, _ in bracket):
            raise wrong
        count = math.prod(sum(len(numbers) for numbers, _ in bracket) for bracket in brackets)
        if len(names) + count > _MOST_NODES:
            raise GpuxferError(f"{hostlist!r} names more than the limit of {_MOST_NODES:,} nodes.")
        choices = [
            [f"{n:0{width}}" for some, width in bracket for n in some] for bracket in brackets
        ]
        for chosen in product(*choices):
            names.append("".join(text + number for text, number in zip(parts[::2], [*chosen, ""])))
    return list(dict.fromkeys(names))


def _bounds(span: str) -> tuple[range, int]:
    """The numbers, and the width that the first is written with."""
    first, _, last = span.partition("-")
    return range(int(first), int(last or first) + 1), len(first)
