"""A line for each GPU: from the left its CPU, its switch, itself, and the way to the other GPUs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby

from gpuxfer.model import RunReport
from gpuxfer.output.plots.machine.labels import Label, Labels
from gpuxfer.output.plots.machine.wiring import NVLINK, NVSWITCH, Slot, slots_of
from gpuxfer.output.plots.picture import (
    DASHED,
    HEADER,
    INK,
    MUTED,
    NOW,
    PAPER,
    SLOWER,
    WARNING,
    WIDTH,
    Area,
    Key,
    Picture,
    Stroke,
    Text,
    lettering,
    rectangle,
    tint,
)
from gpuxfer.output.rows import Row

# Where each column of boxes begins and ends. The links lie between them.
_CPU, _SWITCH, _GPU, _FABRIC = (4, 104), (206, 256), (534, 834), (1082, WIDTH - 4)
_HEALTHY = Key("", tint(NOW, 0.6))
_WARNED, _FAILED = Key("warning", WARNING, "diamond", 0), Key("fault", SLOWER, "down", 0)
_BOX, _EDGE = "#f3f3f3", "#b5b5b5"
_EXPECTED = "Speeds are of large copies. Expected is the least that such hardware should reach."


def draw(report: RunReport, rows: Sequence[Row]) -> Picture:
    slots, labels = slots_of(report), Labels(report, rows)
    sheet = _Sheet(slots)
    for top, bottom, some in sheet.groups(lambda slot: slot.gpu.numa_node):
        sheet.cpu(top, bottom, labels.cpu(some))
    for top, bottom, some in sheet.groups(lambda slot: slot.switch):
        if some[0].switch:
            sheet.link(_CPU[1], _SWITCH[0], (top + bottom) / 2, labels.uplink(some))
            sheet.hub(_SWITCH, top, bottom, "PCIe", "switch")
    for top, bottom, some in sheet.groups(lambda slot: slot.fabric):
        if fabric := some[0].fabric:
            names = {NVSWITCH: [NVSWITCH], NVLINK: ["Direct", "NVLinks"]}
            sheet.hub(_FABRIC, top, bottom, *names.get(fabric.kind, ["Other", "GPUs"]))
    for top, bottom, (slot,) in sheet.groups(id):
        y = (top + bottom) / 2
        if slot.missing:
            sheet.missing(top, bottom, slot)
            continue
        start = _SWITCH[1] if slot.switch else _CPU[1]
        sheet.link(start, _GPU[0], y, labels.host_link(slot.gpu))
        if slot.fabric:
            wired = slot.fabric.kind in (NVSWITCH, NVLINK)
            sheet.link(_GPU[1], _FABRIC[0], y, labels.peer_link(slot), () if wired else DASHED)
        sheet.gpu(top, bottom, labels.gpu(slot.gpu), slot.gpu.pci_address)
    sheet.footer(report.run.machine.cpu or "", [*labels.of_the_whole()])
    return sheet.picture


class _Sheet:
    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots, self._row = slots, 56 if len(slots) < 3 else 38 if len(slots) < 9 else 33
        self._bottom = HEADER + self._row * len(slots)
        self.picture = Picture(self._bottom, focus=_GPU[0] - 150)

    def groups(self, key: Callable[[Slot], Hashable]) -> Iterator[tuple[float, float, list[Slot]]]:
        """Each run of lines that share a box, with its top and bottom."""
        top = HEADER
        for _, group in groupby(self._slots, key):
            some = [*group]
            bottom = top + self._row * len(some)
            yield top + 1.5, bottom - 1.5, some
            top = bottom

    def link(
        self, left: float, right: float, y: float, label: Label, dashes: tuple[float, ...] = ()
    ) -> None:
        middle, room = (left + right) / 2, right - left - 8
        key = self._key(label, (3 * middle + _GPU[0]) / 4)  # With the GPU's name in sight.
        self.picture.add(
            Stroke([[(left, y), (right, y)]], key.colour, 3 if label.fault else 2, dashes)
        )
        if label.fault:
            self.picture.dots([(left + 9, y - 9)], key.colour, key.marker, 4)
        ink, shift = lettering(key.colour) if label.fault else INK, 14 * bool(label.fault)
        title = Text(middle + shift / 2, y - 9, label.title, ink, 10, 0.5, bool(label.fault))
        self.picture.add(
            title.within(room - shift),
            Text(middle, y + 8.5, label.speed, ink if label.fault else MUTED, 10, 0.5).within(room),
        )

    def hub(self, column: tuple[float, float], top: float, bottom: float, *lines: str) -> None:
        self._box(column, top, bottom, Label(""))
        for place, line in enumerate(lines):
            y = (top + bottom) / 2 + 13 * (place - (len(lines) - 1) / 2)
            self.picture.add(Text(sum(column) / 2, y, line, INK, 10, 0.5))

    def cpu(self, top: float, bottom: float, label: Label) -> None:
        ink, x, y = self._box(_CPU, top, bottom, label), sum(_CPU) / 2, (top + bottom) / 2
        below = "slow memory" if label.fault else label.speed
        self.picture.add(
            Text(x, y - 7 * bool(below), label.name, ink, 12, 0.5, True),
            Text(x, y + 8, below, ink if label.fault else MUTED, 10, 0.5),
        )

    def gpu(self, top: float, bottom: float, label: Label, address: str) -> None:
        ink, y = self._box(_GPU, top, bottom, label), (top + bottom) / 2
        left, right = _GPU[0] + 8, _GPU[1] - 6
        name = Text(left, y - 7, label.name, ink, 12, bold=True).within(60)
        beside = label.fault.text if label.fault else address
        look = Text(left + 52, y - 7, beside, ink if label.fault else MUTED, 10)
        self.picture.add(
            name,
            look._replace(bold=bool(label.fault)).within(right - look.x),
            Text(left, y + 8, label.speed, look.colour, 10).within(right - left),
        )

    def missing(self, top: float, bottom: float, slot: Slot) -> None:
        """The GPUs after it have moved up, and one of them has its name."""
        corners = rectangle(_GPU[0], top, _GPU[1] - _GPU[0], bottom - top)
        text = f"The GPU at {slot.gpu.pci_address} is missing"
        self.picture.add(
            Area([corners], PAPER),
            Stroke([[*corners, corners[0]]], SLOWER, 2, DASHED),
            Text(sum(_GPU) / 2, (top + bottom) / 2, text, SLOWER, 11, 0.5, True).within(290),
        )
        self.picture.focus = sum(_GPU) / 2

    def footer(self, cpu: str, labels: Sequence[Label]) -> None:
        y = self._bottom + 12
        self.picture.add(Text(4, y, cpu, MUTED, 10).within(480))
        for label in labels:
            key = self._key(label, WIDTH)
            ink = lettering(key.colour) if label.fault else INK
            text = " · ".join(filter(None, [label.title, label.speed]))
            self.picture.add(Text(WIDTH - 4, y, text, ink, 10, 1, bool(label.fault)).within(640))
            y += 15
        self.picture.add(Text(WIDTH - 4, y, _EXPECTED, MUTED, 10, 1))
        self.picture.height = y + 12

    def _box(self, column: tuple[float, float], top: float, bottom: float, label: Label) -> str:
        """Gives the colour to write in."""
        key, (left, right) = self._key(label, sum(column) / 2), column
        fill, edge = (tint(key.colour, 0.1), key.colour) if label.fault else (_BOX, _EDGE)
        corners = rectangle(left, top, right - left, bottom - top)
        self.picture.add(Area([corners], fill, edge, 2 if label.fault else 1))
        return lettering(key.colour) if label.fault else INK

    def _key(self, label: Label, x: float) -> Key:
        key = _HEALTHY if not label.fault else _FAILED if label.fault.fails else _WARNED
        if label.fault:
            self.picture.focus = self.picture.focus if _FAILED in self.picture.keys else x
            self.picture.keys.append(key)
        return key
