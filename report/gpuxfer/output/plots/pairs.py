"""Heat maps of the GPU pairs: each peer mode's speed, and beside it the change.

Only a pair that a finding names gets a strong colour, so that a healthy machine looks calm.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuxfer.model import in_order, words
from gpuxfer.output.plots.chart import Frame, cells
from gpuxfer.output.plots.culprits import Culprits
from gpuxfer.output.plots.picture import (
    FASTER,
    INK,
    MUTED,
    NOW,
    PAPER,
    SLOWER,
    Key,
    Picture,
    Text,
    tint,
)
from gpuxfer.output.rows import Row

_MOST_IN_A_QUARTER = 8  # GPUs, in a map that has a quarter of the picture's width.
_CELL = 20
_UNCHANGED = "#f3f3f3"


class _Cell(NamedTuple):
    text: str
    fill: str


class _Map(NamedTuple):
    title: str
    subtitle: str
    cells: dict[tuple[str, str], _Cell]


def draw(modes: dict[str, list[Row]], culprits: Culprits) -> Picture:
    """Each mode comes with one row for each pair."""
    gpus = in_order(gpu for rows in modes.values() for r in rows for gpu in r.now.curve.gpus)
    compared = any(row.was for rows in modes.values() for row in rows)
    maps = [one for rows in modes.values() for one in [*_maps(rows, culprits)][: 1 + compared]]
    columns = 4 if len(gpus) <= _MOST_IN_A_QUARTER else 2
    picture, frames = cells(len(maps), columns, 70 + _CELL * len(gpus))
    for frame, one in zip(frames, maps):
        _panel(picture, frame, one, gpus)
    fills = {cell.fill for one in maps for cell in one.cells.values()}
    picture.keys.append(Key("from the row's GPU to the column's", tint(NOW, 0.25), width=10))
    for name, colour in (("slower", SLOWER), ("faster", FASTER)):
        picture.keys += [Key(name, colour, width=10)] * (colour in fills)
    return picture


def _maps(rows: list[Row], culprits: Culprits) -> Iterator[_Map]:
    first, quickest = rows[0].now, min(row.now.seconds for row in rows)
    speeds, changes = {}, {}
    for row in rows:
        pair, amount = (
            (row.now.curve.src or "", row.now.curve.dst or ""),
            culprits.worst([row.now.case]),
        )
        fill = "" if amount is None else SLOWER if amount < 0 else FASTER
        value = row.now.gb_per_s or row.now.seconds * 1e6
        text = f"{value:.0f}" if value >= 9.95 else f"{value:.1f}"
        speeds[pair] = _Cell(text, fill or tint(NOW, 0.04 + 0.21 * quickest / row.now.seconds))
        if row.change is not None:
            text = f"{round(row.change * 100):+}".replace("+0", "0")
            changes[pair] = _Cell(text, fill or _UNCHANGED)
    at = f" at {words.size(first.size)}" if first.size else ""
    yield _Map(first.curve.mode, f"{'GB/s' if first.gb_per_s else 'Time in µs'}{at}", speeds)
    yield _Map("", "Change in speed against the baseline, %", changes)


def _panel(picture: Picture, cell: Frame, one: _Map, gpus: tuple[str, ...]) -> None:
    left, top, right, _ = cell.inset(42, 56, 6, 0)
    width = min(56, (right - left) / len(gpus))
    picture.add(
        Text(cell.left + 8, cell.top + 10, one.title, size=13, bold=True).within(right - left),
        Text(cell.left + 8, cell.top + 26, one.subtitle, MUTED),
    )
    size = min(10, round(width / 2.9))
    for row, src in enumerate(gpus):
        y = top + row * _CELL
        head = src if width > 40 else src.removeprefix("gpu")
        picture.add(
            Text(left - 4, y + _CELL / 2, src, MUTED, 10, 1),
            Text(left + (row + 0.5) * width, top - 9, head, MUTED, size, 0.5),
        )
        for column, dst in enumerate(gpus):
            if found := one.cells.get((src, dst)):
                x, strong = left + column * width, found.fill in (SLOWER, FASTER)
                picture.box(x, y, width - 1, _CELL - 1, found.fill)
                ink = PAPER if strong else MUTED if found.fill == _UNCHANGED else INK
                picture.add(Text(x + width / 2, y + _CELL / 2, found.text, ink, size, 0.5, strong))
