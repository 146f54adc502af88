"""Findings and notes from the GPUs' error counters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpuxfer.diagnose.causes import Cause
from gpuxfer.model import Finding, Gpu, Kind, Run, words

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

# From NVIDIA's catalogue of Xid errors, with whether the hardware is in doubt.
_XID_ACTIONS = (
    (
        (46, 48, 62, 64, 74, 95, 119, 120),
        "resetting the GPU with `sudo nvidia-smi -r`, or rebooting",
        True,
    ),
    ((79,), "rebooting the machine, because the GPU has fallen off the bus", True),
    ((54,), "checking the GPU's power cables", True),
    ((8, 11, 13, 25, 31, 32, 39, 40, 41, 68, 69, 70, 71, 72, 94), "restarting the program", False),
    ((43, 44, 45, 63, 92, 93), "no action, unless another Xid comes with it", False),
)


def counter_findings(run: Run) -> Iterator[Finding]:
    for gpu in run.measured_gpus:
        for name, count in gpu.new_errors.items():
            if count and name in _COUNTERS:
                what, fault = _COUNTERS[name]
                seen = f"{gpu.label} had {words.counted(count, what)} during the run."
                found = Cause.ERRORS_DURING_RUN.finding(Kind.UNHEALTHY, seen, [gpu.name])
                yield found if fault else replace(found, remedy=_WATCH).as_warning(_HARMLESS)
        yield from (_xid(gpu, xid) for xid in gpu.xids or [])
        for cause, seen in (
            (Cause.REPAIR_FAILED, "could not replace a bad row of its memory"),
            (Cause.REPAIR_PENDING, "has bad memory that is still waiting to be taken out of use"),
        ):
            if gpu.errors_after.get(cause):
                yield cause.finding(Kind.UNHEALTHY, f"{gpu.label} {seen}.", [gpu.name])


def _xid(gpu: Gpu, xid: int) -> Finding:
    known = ((f"NVIDIA advises {to}.", bad) for xids, to, bad in _XID_ACTIONS if xid in xids)
    action, fault = next(known, (Cause.XID.remedy(), False))
    seen = f"{gpu.label} reported Xid {xid} during the run."
    found = Cause.XID.finding(Kind.UNHEALTHY, seen, [gpu.name], remedy=action)
    return found if fault else found.as_warning()


def counter_notes(run: Run) -> Iterator[str]:
    for gpu in run.measured_gpus:
        old = {what: gpu.errors_before.get(name) for name, (what, _) in _COUNTERS.items()}
        old["remapped memory row"] = gpu.errors_after.get("remapped_rows")
        if told := [words.counted(count, what) for what, count in old.items() if count]:
            yield f"Before this run, {gpu.label} had already counted {words.listed(told, 7)}."
