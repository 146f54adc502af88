"""Brings a run that an earlier release stored up to date. Nothing else asks a file's age."""

from __future__ import annotations

from dataclasses import replace

from gpuxfer.model import Evidence, Run
from gpuxfer.model.evidence import REVISION


def upgraded(run: Run) -> Run:
    if all(not p.evidence or p.evidence.revision >= REVISION for p in run.processes):
        return run
    processes = (
        p.model_copy(update={"evidence": _upgraded(p.evidence)}) if p.evidence else p
        for p in run.processes
    )
    return replace(run, processes=tuple(processes))


def _upgraded(evidence: Evidence) -> Evidence:
    for step in _STEPS[max(evidence.revision, 0) :]:
        evidence = step(evidence)
    return evidence.model_copy(update={"revision": max(evidence.revision, REVISION)})


def gpu_id(stored: str, name: str, revision: int) -> str:
    """In revision 0, baselines of logs had each GPU's name in place of an id."""
    return "" if revision < 1 and stored == name else stored


def _from_revision_0(evidence: Evidence) -> Evidence:
    machine = evidence.machine
    gpus = [gpu.model_copy(update={"id": gpu_id(gpu.id, gpu.name, 0)}) for gpu in machine.gpus]
    if machine.cuda_variables is not None:
        return evidence.with_gpus(gpus)
    # Files without the variables lack the job's limits too, and list a Grace GPU's memory among
    # the host's NUMA nodes.
    on_grace = not all(gpu.host_link_is_pcie for gpu in gpus)
    unsure = machine.numa_nodes if on_grace else []
    return evidence.with_gpus(gpus, limits_read=False, unsure_nodes=unsure)


_STEPS = (_from_revision_0,)
