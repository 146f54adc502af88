"""What the tables of settings have in common, with Slurm's lists of hosts."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from itertools import groupby, product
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


def host_list(names: Iterable[str], most: int = 12) -> str:
    """The shortest list that `expanded` takes, unless it would have more than `most` ranges."""
    ranges: list[tuple[str, list[str], str]] = []
    for name in sorted(set(names), key=_by_number):
        start, number, end = _parts(name)
        before, numbers, after = ranges[-1] if ranges else ("", [""], "")
        following = numbers[0] and f"{int(numbers[-1]) + 1:0{len(numbers[0])}}"
        if number and (before, following, after) == (start, number, end):
            numbers.append(number)
        else:
            ranges.append((start, [number], end))
    items = []
    for (start, end, _), some in groupby(ranges[:most], lambda r: (r[0], r[2], bool(r[1][0]))):
        spans = ",".join("-".join(dict.fromkeys((one[0], one[-1]))) for _, one, _ in some)
        items.append(f"{start}{spans if spans.isdigit() or not spans else f'[{spans}]'}{end}")
    rest = sum(len(numbers) for _, numbers, _ in ranges[most:])
    return ",".join(items) + (f" and {rest:,} more" if rest else "")


def _parts(name: str) -> tuple[str, str, str]:
    """Around the last number before the domain."""
    found = re.fullmatch(r"([^.]*?)([0-9]{1,9})([^.0-9]*(?:\..*)?)", name)
    return (found[1], found[2], found[3]) if found else (name, "", "")


def _by_number(name: str) -> tuple[str, str, int, str]:
    start, number, end = _parts(name)
    return start, end, len(number), number


def by_name(names: Iterable[str]) -> list[str]:
    """In the order of `host_list`."""
    return sorted(names, key=_by_number)
