"""A fleet's verdict: the worst nodes with their causes, then the rest."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from gpuxfer.causes.catalogue import Cause
from gpuxfer.fleets.pairs import NetworkReport
from gpuxfer.model import FleetReport, Kind, Node, Verdict, words
from gpuxfer.model.report import MEASURED
from gpuxfer.output.view import TONES, Grid, Heading, Lines, View, stamps
from gpuxfer.output.views.network import footer, node_paragraphs, pair_tables
from gpuxfer.output.views.verdict import differing, paragraphs, title_of

_MOST_NODES = 10  # That get paragraphs. The others that did not pass get a line.
_TALLY = {  # For one node, and for several.
    Verdict.BROKEN: ("is broken", "are broken"),
    Verdict.REGRESSION: ("is slow or faulty", "are slow or faulty"),
    None: ("has no result", "have no result"),
    Verdict.NO_VERDICT: ("has no verdict", "have no verdict"),
    Verdict.PASS: ("passed", "passed"),
}
_HEADS = ("node", "verdict", "cause", "hardware", "judged against", "measured")


def fleet_view(fleet: FleetReport, *, everything: bool = True, with_table: bool = True) -> View:
    view = stamps(*(node.run for node in fleet.nodes))
    worst = [title_of(node) for node in fleet.nodes if node.verdict is fleet.verdict]
    view.append(Heading(min(worst, default="PASS"), _tally(fleet), TONES[fleet.verdict]))

    measured = [node for node in fleet.nodes if node.state == MEASURED]
    described = [
        n for n in measured if n.verdict is not Verdict.PASS or any(f.waived for f in n.findings)
    ]
    for node in described if everything else described[:_MOST_NODES]:
        if isinstance(fleet, NetworkReport):
            view += node_paragraphs(node)
            continue
        on = f"({node.run.hardware})" if node.run.hardware.gpus else ""
        view.append(Heading(f"{node.name}: {title_of(node)}", on, TONES[node.verdict], main=False))
        view += [*paragraphs(node), *differing(node.differences, f"on {node.typical}")]
    if isinstance(fleet, NetworkReport):
        view += _absent(fleet)
        return [*view, *pair_tables(fleet, everything=everything), *_ending(fleet, footer(fleet))]
    rest = (
        fleet.nodes
        if everything
        else [n for n in described[_MOST_NODES:] if n.verdict is not Verdict.PASS]
    )
    if rest and with_table:
        view.append(node_table(rest, "Every node, worst first" if everything else ""))
    return [*view, *_absent(fleet), *_ending(fleet, _footer(measured))]


def node_table(nodes: Iterable[Node], title: str = "") -> Grid:
    return Grid(_HEADS, [*map(_row, nodes)], title, len(_HEADS))


def _tally(fleet: FleetReport) -> str:
    tally = Counter(node.verdict if node.state == MEASURED else None for node in fleet.nodes)
    whole = f" of {words.counted(len(fleet.nodes), 'node')}"
    counts = [
        f"{tally[key]:,}{'' if n else whole} {words.agreeing(tally[key], *_TALLY[key])}"
        for n, key in enumerate(key for key in _TALLY if tally[key])
    ]
    return f"in the fleet: {words.listed(counts, len(_TALLY))}"


def _absent(fleet: FleetReport) -> View:
    absent = [node for node in fleet.nodes if node.state != MEASURED]
    lines = [f"{node.name} ({node.state}): {node.findings[0].message}" for node in absent]
    return [Lines(lines, "Nodes without a result")] if absent else []


def _ending(fleet: FleetReport, remarks: Iterable[str]) -> View:
    commands = [node.drain for node in fleet.nodes if node.drain]
    drains = Lines(
        commands,
        "To take the bad nodes out of service (gpuxfer has not run these commands)",
        verbatim=True,
    )
    notes = Lines([*remarks, *fleet.notes])
    return [drains, notes] if commands else [notes]


def _row(node: Node) -> list[str]:
    faults = [f for f in node.findings if f.prevents_a_pass]
    faults.sort(key=lambda finding: -finding.verdict.rank)
    against = ["baseline"] if node.compared else []
    if node.peers:
        against.append(words.counted(node.peers, "node"))
    return [
        node.name,
        node.verdict.replace("_", " "),
        words.listed((fault.cause or fault.kind for fault in faults), 3),
        str(node.run.hardware) if node.run.hardware.gpus else "",
        words.listed(against),
        f"{node.run.date:%Y-%m-%d %H:%M}" if node.run.date else "",
    ]


def _footer(measured: list[Node]) -> Iterator[str]:
    if not measured:
        return
    kinds = Counter(node.run.hardware for node in measured)
    alike = Counter(str(kind) for kind in kinds)
    groups = [
        f"{words.counted(count, 'job' if kind.nodes > 1 else 'node')} of {kind}"
        + (f" ({kind.cpu}, {kind.arrangement})" if alike[str(kind)] > 1 and kind.cpu else "")
        for kind, count in kinds.most_common()
    ]
    yield f"Hardware: {words.listed(groups, 6)}."
    by_baseline = words.counted(sum(bool(node.compared) for node in measured), "node")
    yield (
        f"gpuxfer compared {by_baseline} with a baseline, and "
        f"{sum(bool(node.peers) for node in measured):,} with other nodes of the same hardware. "
        "A comparison between nodes shows only large slowdowns."
    )
    warned: dict[str | None, list[str]] = defaultdict(list)
    for name, finding in ((node.name, one) for node in measured for one in node.findings):
        if finding.kind is Kind.WARNING:
            warned[finding.cause].append(name)
    for cause, names in warned.items():
        meaning = f" [{cause}]: {Cause.named(cause).meaning}" if cause else "."
        details = "For details, run `gpuxfer report RUN` on the node's run."
        yield f"Warning on {words.listed(names)}{meaning} {details}"
    timed = [node for node in measured if node.headlines]
    if unknown := [node.name for node in timed if node.run.knows.verified is None]:
        yield f"The logs of {words.listed(unknown)} do not show whether the bytes were verified."
    if unverified := [node.name for node in timed if node.run.knows.verified is False]:
        yield (
            f"The bytes were not verified on {words.listed(unverified)}: the tool does not check "
            "them."
        )
    elif timed and not unknown:
        yield "The bytes were verified in every measurement."
    if dates := sorted(filter(None, (node.run.date for node in measured))):
        ends = dict.fromkeys(f"{date:%Y-%m-%d %H:%M}" for date in (dates[0], dates[-1]))
        yield f"Measured {'between' if len(ends) > 1 else 'on'} {' and '.join(ends)}."
