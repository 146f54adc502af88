"""The user's tolerances and waivers."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from fnmatch import fnmatchcase
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gpuxfer.model.finding import Finding

# Wrong bytes, and a run that is unfinished or disturbed, cannot be waived.
Waivable = Literal["regression", "outlier", "missing", "error", "change", "drift"]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Rule(Strict):
    reason: str = Field(min_length=1)
    until: date | None = None  # The last day on which it applies.
    mode: str | None = None  # In which * stands for anything.
    devices: list[str] | None = None

    def covers(self, mode: str | None, devices: Iterable[str]) -> bool:
        if self.expired or not (self.mode is None or fnmatchcase(mode or "", self.mode)):
            return False
        return self.devices is None or set() < set(devices) <= set(self.devices)

    @property
    def expired(self) -> bool:
        return self.until is not None and self.until < date.today()


class Tolerance(Rule):
    percent: float = Field(gt=0, lt=100)


class Waiver(Rule):
    until: date
    cause: str | None = None
    kind: Waivable | None = None

    @model_validator(mode="after")
    def _is_specific(self) -> Waiver:
        if not (self.mode or self.devices or self.cause):
            raise ValueError("a waiver needs a mode, devices or a cause")
        return self


class Config(Strict):
    tolerance: list[Tolerance] = []
    waiver: list[Waiver] = []

    def waived(self, finding: Finding) -> Finding:
        """Marks the finding if a waiver covers it."""
        for waiver in self.waiver:
            if (
                finding.kind in get_args(Waivable)
                and waiver.kind in (None, finding.kind)
                and waiver.cause in (None, finding.cause)
                and waiver.covers(finding.mode, finding.devices)
                and (finding.mode or finding.devices)  # Otherwise nothing was measured at all.
            ):
                return replace(finding, waived=f"{waiver.reason} (until {waiver.until})")
        return finding

    def expiry_notes(self) -> list[str]:
        ended = [rule for rule in (*self.tolerance, *self.waiver) if rule.expired]
        return [
            f"A {type(rule).__name__.lower()} ended on {rule.until}: {rule.reason}"
            for rule in ended
        ]
