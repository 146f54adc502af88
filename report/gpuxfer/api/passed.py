"""The runs of the nodes that a fleet's judgement passes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gpuxfer.api.offer import Offer, why_not
from gpuxfer.collector import collector_paused
from gpuxfer.fleets.checking import fleet
from gpuxfer.fleets.nodes import latest
from gpuxfer.fleets.pairs import NetworkReport
from gpuxfer.model import GpuxferError, Node, Verdict
from gpuxfer.model.report import MEASURED
from gpuxfer.store.places import AnyPath, Place
from gpuxfer.store.repeats import read_once


def passed_in(given: Sequence[AnyPath], baselines: Path, config: Place, *, parallel: bool) -> Offer:
    if given[1:] or Path(given[0]).is_file():
        raise GpuxferError("With --passed, name one sweep or one folder of runs, and no files.")
    report = fleet(given[0], baselines=baselines, config=config, parallel=parallel)
    if isinstance(report, NetworkReport):
        raise GpuxferError(
            f"{given[0]}: these are results of pairs of nodes, which --passed does not take. Name "
            "the run of a healthy pair."
        )
    offer = Offer([])
    with collector_paused():
        for node in report.nodes:
            if node.verdict is not Verdict.PASS:
                offer.left_out[node.name] = _why_left_out(node)
                continue
            runs = latest(read_once(node.inputs)[0])[::-1]
            offer.runs += runs
            offer.nodes |= dict.fromkeys(map(id, runs), node.name)
    return offer


def _why_left_out(node: Node) -> str:
    if node.state != MEASURED:
        return f"no result ({node.state})"
    return f"{node.verdict} ({why_not(node)})"
