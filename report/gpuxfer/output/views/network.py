"""What a sweep of pairs adds to a fleet's verdict."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from gpuxfer.causes.catalogue import Cause
from gpuxfer.fleets.pairs import SLOW_PAIR, NetworkReport, Trial
from gpuxfer.model import Kind, Node, Verdict, words
from gpuxfer.output.plots import rounds
from gpuxfer.output.view import TONES, Grid, Heading, Lines, Paragraph, Plot, View, stamped
from gpuxfer.output.views.findings import points_of, tone_of
from gpuxfer.output.views.verdict import title_of

_MOST_PAIRS = 30  # In the terminal.
_OF_A_PAIR = ("round", "pair", "outcome", "transport", "bus GB/s", "healthy pairs")
_OF_A_NODE = ("node", "verdict", "evidence")


def node_paragraphs(node: Node) -> View:
    view: View = [Heading(f"{node.name}: {title_of(node)}", "", TONES[node.verdict], main=False)]
    for finding in node.findings:
        lead = words.capitalised(f"{finding.cause or finding.kind} ".replace("_", " ")).strip()
        text = finding.observation or (Cause.named(finding.cause).meaning if finding.cause else "")
        view.append(Paragraph(f"{lead}:", text, tone_of(finding), points=points_of(finding)))
    return view


def pair_tables(report: NetworkReport, *, everything: bool) -> View:
    """In brief, only the pairs of the nodes that were ever in a bad one."""
    suspects = {
        n for t in report.trials if t.outcome != "healthy" and t.round == 1 for n in t.nodes
    }
    telling = [t for t in report.trials if t.outcome != "healthy" or suspects.intersection(t.nodes)]
    shown = report.trials if everything else telling[:_MOST_PAIRS]
    title = "Every pair" if everything else "The pairs behind this verdict"
    view: View = [Grid(_OF_A_PAIR, [*map(_pair, shown)], title, 4)] if shown else []
    if not everything and (rest := len(telling) - len(shown)):
        more = words.counted(rest, "more pair")
        view.append(Lines([f"The table leaves out {more}. The HTML report and the JSON have all."]))
    if everything:
        rows = [(n.name, n.verdict.replace("_", " "), " ".join(n.notes)) for n in report.nodes]
        view.append(Grid(_OF_A_NODE, rows, "Every node, worst first", len(_OF_A_NODE)))
    return view


def pair_plots(report: NetworkReport) -> View:
    if not any(trial.speed for trial in report.trials):
        return []
    subject = stamped("The pairs of each round", max(report.trials, key=lambda t: t.speed).run)
    return [Plot("pairs", "The speed of each pair", partial(rounds.draw, report.trials), subject)]


def _pair(trial: Trial) -> list[str]:
    nccl = trial.run.machine.nccl
    return [
        str(trial.round),
        " and ".join(trial.nodes),
        (trial.state or trial.outcome).replace("_", " "),
        (nccl and nccl.network) or "",
        *(words.number(speed) if speed else "" for speed in (trial.speed, trial.usual)),
    ]


def footer(report: NetworkReport) -> Iterator[str]:
    if not report.trials:
        return
    count = words.counted(max(trial.round for trial in report.trials), "round")
    ran = sum(trial.outcome != "not_run" for trial in report.trials)
    yield f"{words.counted(ran, 'pair')} ran in {count}."
    judged = {node.name for node in report.nodes if node.verdict is not Verdict.NO_VERDICT}
    measured = (trial for trial in report.trials if trial.result and judged & {*trial.nodes})
    if healthy := [trial for trial in measured if trial.outcome == "healthy"]:
        first = healthy[0].result
        assert first
        speeds = words.span([trial.speed for trial in healthy], words.number)
        yield (
            f"Healthy pairs reached {speeds} bus GB/s in {first.curve.mode} at "
            f"{words.size(first.size or 0)}, and every element was verified. A pair counts as slow "
            f"below {SLOW_PAIR:.0%} of what healthy pairs with the same GPUs reach."
        )
    warned: dict[object, list[tuple[str, str]]] = {}
    for node in (node for node in report.nodes if node.verdict is Verdict.PASS):
        for finding in (one for one in node.findings if one.kind is Kind.WARNING):
            warned.setdefault(finding.cause, []).append((node.name, finding.message))
    for cause, some in warned.items():
        yield f"Warning on {words.listed(name for name, _ in some)} [{cause}]: {some[0][1]}"
