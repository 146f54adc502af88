"""gpuxfer.toml, with the user's tolerances and waivers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, model_validator

from gpuxfer.model.cases import Case
from gpuxfer.model.errors import GpuxferError
from gpuxfer.model.expectation import Expectation, Tables, combined
from gpuxfer.model.finding import Finding
from gpuxfer.model.run import Run
from gpuxfer.model.settings import Items, Strict, expanded, host_forms
from gpuxfer.model.words import parse_size

# Wrong bytes, and a run that is unfinished or disturbed, cannot be waived.
Waivable = Literal[
    "regression", "unhealthy", "outlier", "unsteady", "missing", "error", "change", "drift"
]

# The largest drop, in percent, that a waiver for one of these causes covers unless it names one.
# For a link that is one step down, as from x16 to x8.
_USUAL_LIMITS = {
    **dict.fromkeys(("pcie_link_narrow", "pcie_link_slow", "nvlink_down"), 50),
    **dict.fromkeys(("driver_change", "toolkit_change", "kernel_change", "software_change"), 20),
}


def _hosts(given: object) -> tuple[str, ...]:
    """Each item is a pattern, or else one of Slurm's host lists, which may have commas."""
    texts = map(str, given if isinstance(given, (list, tuple)) else [given])
    items = [item.strip() for text in texts for item in re.split(r",(?![^\[]*\])", text)]
    if not any(items):
        raise ValueError("the list is empty")
    return tuple(filter(None, items))


@cache
def _listed_hosts(items: tuple[str, ...]) -> frozenset[str]:
    names: set[str] = set()
    for item in items:
        with suppress(GpuxferError):  # A pattern may have letters in brackets.
            names.update(expanded(item))
    return frozenset(names)


class Rule(Strict):
    reason: str = Field(min_length=1)
    until: date | None = None  # The last day on which it applies.
    mode: Items | None = None  # In modes and hosts, * stands for anything.
    host: Annotated[tuple[str, ...], BeforeValidator(_hosts)] | None = None
    devices: Items | None = None
    max_size: Annotated[int, BeforeValidator(parse_size)] | None = None

    @property
    def expired(self) -> bool:
        return self.until is not None and self.until < date.today()

    def applies_on(self, host: str | None) -> bool:
        listed = _listed_hosts(self.host or ())
        return any(name in listed or _named(name, self.host) for name in host_forms(host or ""))

    def covers(self, mode: str | None, devices: Iterable[str], size: int | None) -> bool:
        if not _named(mode, self.mode):
            return False
        if self.max_size and not (size and size <= self.max_size):
            return False
        return self.devices is None or set() < set(devices) <= set(self.devices)


def _named(name: str | None, patterns: Iterable[str] | None) -> bool:
    return patterns is None or any(fnmatchcase(name or "", pattern) for pattern in patterns)


class Tolerance(Rule):
    percent: float = Field(gt=0, lt=100)

    def matches(self, case: Case) -> bool:
        return not self.expired and self.covers(case.curve.mode, case.curve.gpus, case.size)


class Waiver(Rule):
    cause: Items | None = None
    kind: Waivable | None = None
    percent: float | None = Field(default=None, gt=0, le=100)  # The largest drop that it covers.

    @model_validator(mode="after")
    def _is_specific(self) -> Waiver:
        if not (self.mode or self.devices or self.cause):
            raise ValueError("a waiver needs at least one of mode, devices and cause")
        return self

    def matches(self, finding: Finding) -> bool:
        """Whatever the size of the drop, and whether or not it has expired."""
        if (finding.cause or "").startswith("node_"):  # A node of a fleet that has no result.
            named = finding.cause in (self.cause or ()) and not (self.mode or self.devices)
            return named and self.kind in (None, finding.kind)
        sizes = [case.size or 0 for change in finding.changes for case in change.cases]
        return (
            finding.kind in get_args(Waivable)
            and self.kind in (None, finding.kind)
            and (self.cause is None or finding.cause in self.cause)
            and self.covers(finding.mode, finding.devices, max(sizes, default=None))
            and bool(finding.mode or finding.devices)  # Otherwise nothing was measured at all.
        )

    def limit_for(self, finding: Finding) -> float:
        usual = _USUAL_LIMITS.get(finding.cause or "") if self.cause else None
        return (self.percent or usual or 100) / 100

    def waives(self, finding: Finding) -> bool:
        within = round(drop_of(finding), 3) <= self.limit_for(finding)
        return not self.expired and self.matches(finding) and within


def drop_of(finding: Finding) -> float:
    return finding.lost or max([0, *(-change.amount for change in finding.changes)])


class Config(Strict):
    expect: Tables = ()
    tolerance: list[Tolerance] = []
    waiver: list[Waiver] = []

    def tables_for(self, run: Run) -> list[Expectation]:
        """A job between nodes is held to those that apply to all of them."""
        hosts = run.machine.nodes if run.machine.nodes[1:] else [run.host or ""]
        return [table for table in self.expect if all(map(table.applies_on, hosts))]

    def expected_of(self, run: Run) -> Expectation:
        return combined(self.tables_for(run))

    def tolerances_on(self, host: str | None) -> tuple[Tolerance, ...]:
        return tuple(rule for rule in self.tolerance if rule.applies_on(host))

    def waived(self, finding: Finding, host: str | None) -> Finding:
        """Marks the finding if a waiver covers it, or if each of its GPUs has one."""
        here = [waiver for waiver in self.waiver if waiver.applies_on(host)]
        each = [replace(finding, devices=(gpu,)) for gpu in finding.devices] if here else []
        covering = [next((w for w in here if w.waives(one)), None) for one in each or [finding]]
        if all(covering) and (waiver := covering[0]):
            until = f" (until {waiver.until})" if waiver.until else ""
            return replace(finding, waived=f"{waiver.reason}{until}")
        return finding

    def expired_for(self, finding: Finding, host: str | None) -> Waiver | None:
        """A waiver that used to cover the finding, on any of its GPUs."""
        each = [replace(finding, devices=(gpu,)) for gpu in finding.devices] or [finding]
        ended = (waiver for waiver in self.waiver if waiver.expired and waiver.applies_on(host))
        return next((waiver for waiver in ended if any(map(waiver.matches, each))), None)

    def check_modes(self, run: Run | None = None) -> None:
        """Refuses a speed in [expect] that no run could show. `run` may have newer modes."""
        if self.expect:
            cases = run.cases if run else ()
            own = {case.curve.mode for case in cases if case.traits.metric == "bandwidth"}
            for table in self.expect:
                table.check_modes(own)
