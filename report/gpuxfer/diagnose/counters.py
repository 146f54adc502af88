"""Findings and notes from the GPUs' error counters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpuxfer.diagnose.causes import Cause
from gpuxfer.model import Finding, Kind, Run, words

# What each one counts, and whether that is a fault when it happens during a run.
_COUNTERS = {
    "ecc_uncorrected": ("uncorrectable ECC error", True),
    "ecc_corrected": ("corrected ECC error", False),
    "nvlink_recoveries": ("NVLink restart", True),
    "nvlink_corrected": ("corrected NVLink error", False),
    "pcie_uncorrected": ("uncorrectable PCIe error", True),
    "pcie_corrected": ("corrected PCIe error", False),
}
_HARMLESS = "No data was lost."
_WATCH = "If the count keeps rising, have the hardware checked."


def counter_findings(run: Run) -> Iterator[Finding]:
    for gpu in run.measured_gpus:
        for name, count in gpu.new_errors.items():
            if count and name in _COUNTERS:
                what, fault = _COUNTERS[name]
                seen = f"{gpu.label} had {words.counted(count, what)} during the run."
                found = Cause.ERRORS_DURING_RUN.finding(Kind.UNHEALTHY, seen, [gpu.name])
                yield found if fault else replace(found, remedy=_WATCH).as_warning(_HARMLESS)


def counter_notes(run: Run) -> Iterator[str]:
    for gpu in run.measured_gpus:
        old = {what: gpu.errors_before.get(name) for name, (what, _) in _COUNTERS.items()}
        old["remapped memory row"] = gpu.errors_after.get("remapped_rows")
        if told := [words.counted(count, what) for what, count in old.items() if count]:
            yield f"Before this run, {gpu.label} had already counted {words.listed(told, 7)}."
