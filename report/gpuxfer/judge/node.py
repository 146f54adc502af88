"""Judges a node's own runs, and keeps only what holding it against other nodes takes."""

from collections.abc import Sequence
from dataclasses import replace

from gpuxfer.diagnose.causes import KUBERNETES_NODE, Cause
from gpuxfer.diagnose.confirming import filled
from gpuxfer.judge.run import judge
from gpuxfer.model import Config, Finding, Kind, Node, Run, RunReport, stacked
from gpuxfer.model.table import EMPTY

_KINDS = dict.fromkeys(("died", "hung", "preempted", "cancelled", "evicted"), Kind.UNFINISHED)
_KINDS |= dict.fromkeys(("refused", "unreadable", "oom_killed", "unpullable"), Kind.ERROR)


def no_result(state: str, detail: str, scheduler: str = "Slurm", node: str = "") -> Finding:
    """`node` is given where the scheduler knows it by that name."""
    cause = Cause[f"NODE_{state.upper()}"]
    told = ": ".join(filter(None, (cause.meaning.rstrip("."), detail.rstrip("."))))
    command = (
        KUBERNETES_NODE if scheduler == "Kubernetes" and "NODE" in cause.command else cause.command
    )
    found = cause.finding(_KINDS.get(state, Kind.MISSING), f"{told}.")
    return replace(found, command=filled(command, node=node))


def judge_node(runs: Sequence[Run], candidates: Sequence[Run], config: Config) -> list[Node]:
    """Newest first, without the runs whose GPUs and cases a later one has measured again."""
    kept: list[Run] = []
    for run in reversed(runs):
        if not any(_replaces(later, run) for later in kept):
            kept.append(run)
    return [_as_node(judge(run, candidates, config)) for run in kept]


def _replaces(later: Run, run: Run) -> bool:
    again = not run.cases or not later.cases.column.keys().isdisjoint(run.cases.column)
    return again and later.date != run.date and later.same_machine(run)


def _as_node(report: RunReport) -> Node:
    baseline = [base.summarised(EMPTY, None) for base in report.baseline[-1:]]
    brief = replace(report, run=report.run.condensed(), baseline=baseline, detectable={})
    headlines, usual = report.run.headlines, {}
    if judged := [one.case.name for one in headlines if one.case.name in report.detectable]:
        table = stacked([base.table for base in report.baseline])
        usual = {name: table.result(table.cases.column[name]).seconds for name in judged}
    return Node(**vars(replace(brief, differences=())), headlines=headlines, usual=usual)
