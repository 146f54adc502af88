"""The runs that are offered to the baselines, and why one is refused whatever those hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuxfer.causes.catalogue import Cause
from gpuxfer.judge import acceptance
from gpuxfer.model import Config, Finding, GpuxferError, Kind, Run, RunReport, Verdict, words
from gpuxfer.model.settings import host_list
from gpuxfer.store import baselines as store
from gpuxfer.store.baseline_file import BaselineFile

FORCE = "--force accepts the run anyway, but later checks will then miss smaller slowdowns."
_FEWER_GPUS = "If the machine is meant to have fewer GPUs, add --fewer-gpus."
_DETAILS = (
    "`gpuxfer fleet DIR` says more about each node. To accept a node at a new speed, or to see why "
    "it is refused, name its run without --passed."
)
_NO_NODE = Finding(Kind.MISSING, Verdict.NO_VERDICT, "No node of this fleet can be accepted.")


class Terms(NamedTuple):
    rules: Config
    add: bool = False
    replace: bool = False
    fewer_gpus: bool = False
    force: bool = False


@dataclass
class Offer:
    """Runs that the user named are taken or refused together, and a fleet's nodes one by one."""

    runs: list[Run]
    repeats: int = 0  # How many more were named.
    nodes: dict[int, str] = field(default_factory=dict)  # In a fleet, by the `id` of each run.
    left_out: dict[str, str] = field(default_factory=dict)  # For each such node, why.
    refusal: RunReport = field(default_factory=lambda: RunReport([_NO_NODE]))

    def drop(self, refusals: Iterable[tuple[Run | None, RunReport]]) -> bool:
        """Says whether there were any. A refusal without a run is of them all."""
        count = len(self.runs)
        for run, report in refusals:
            if id(run) not in self.nodes:
                self.runs, self.refusal = [], report
                break
            self.left_out.setdefault(self.nodes[id(run)], f"refused ({why_not(report)})")
        self.runs = [run for run in self.runs if self.nodes.get(id(run)) not in self.left_out]
        return len(self.runs) < count

    def notes(self) -> Iterator[str]:
        nodes: dict[str, list[str]] = defaultdict(list)
        for name, why in self.left_out.items():
            nodes[why].append(name)
        for why, names in nodes.items():
            yield f"Left out {host_list(names, len(names))}: {why}."
        if nodes:
            yield _DETAILS


def why_not(report: RunReport) -> str:
    """In a few words, so that the nodes with one cause can share a line."""
    standing = [finding for finding in report.findings if finding.prevents_a_pass]
    return words.listed(
        one.cause or (f"{one.mode} is slower" if one.changes else one.kind) for one in standing
    )


def refusal_of(run: Run, stored: Sequence[BaselineFile], terms: Terms) -> RunReport | None:
    known = store.candidates_for(run, stored)

    def judged(*, fewer: bool) -> RunReport:
        return acceptance.by_itself(run, known, terms.rules, force=terms.force, fewer=fewer)

    report = judged(fewer=terms.fewer_gpus)
    if report.verdict is not Verdict.PASS:
        short = any(finding.cause is Cause.GPU_MISSING for finding in report.findings)
        force = FORCE if acceptance.can_be_forced(report) else ""
        fewer = _FEWER_GPUS if short and judged(fewer=True).exit_status == 0 else ""
        return acceptance.with_waiver(refused(report, force, fewer))
    if not run.cases:
        raise GpuxferError(
            f"{run.source}: the file has no measurements, so it cannot be a baseline."
        )
    return None


def refused(report: RunReport, *advice: str, files: str = "") -> RunReport:
    what = files or report.run.source
    refusal = f"Refused {what}: as a baseline, it would hide this problem from later checks."
    return report.plus(refusal, *filter(None, advice))
