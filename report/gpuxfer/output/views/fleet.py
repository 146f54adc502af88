"""A fleet's verdict: the worst nodes with their causes, then the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from gpuxfer.model import FleetReport, Kind, Node, Verdict, words
from gpuxfer.model.pairs import NetworkReport
from gpuxfer.model.report import MEASURED
from gpuxfer.output.view import TONES, Grid, Heading, Lines, View, stamps
from gpuxfer.output.views.pairs import footer, node_paragraphs, pair_tables
from gpuxfer.output.views.verdict import differing, paragraphs, title_of

_MOST_NODES = 10  # That get paragraphs. The others that did not pass get a line.
_TALLY = {
    Verdict.BROKEN: "broken",
    Verdict.REGRESSION: "slow or faulty",
    None: "without a result",
    Verdict.NO_VERDICT: "without a verdict",
    Verdict.PASS: "passed",
}
_HEADS = ("node", "verdict", "cause", "hardware", "judged against", "measured")


def fleet_view(fleet: FleetReport, *, everything: bool = True) -> View:
    tally = Counter(node.verdict if node.state == MEASURED else None for node in fleet.nodes)
    counts = ", ".join(f"{tally[key]:,} {text}" for key, text in _TALLY.items() if tally[key])
    subject = f"on {words.counted(len(fleet.nodes), 'node')} · {counts}"
    view = stamps(*(node.run for node in fleet.nodes))
    worst = [title_of(node) for node in fleet.nodes if node.verdict is fleet.verdict]
    view.append(Heading(min(worst, default="PASS"), subject, TONES[fleet.verdict]))

    measured = [node for node in fleet.nodes if node.state == MEASURED]
    told = [
        n for n in measured if n.verdict is not Verdict.PASS or any(f.waived for f in n.findings)
    ]
    for node in told if everything else told[:_MOST_NODES]:
        if isinstance(fleet, NetworkReport):
            view += node_paragraphs(node)
            continue
        on = f"on {node.run.hardware}" if node.run.hardware.gpus else ""
        view.append(Heading(f"{node.name}: {title_of(node)}", on, TONES[node.verdict], main=False))
        view += [*paragraphs(node), *differing(node.differences, f"on {node.typical}")]
    if isinstance(fleet, NetworkReport):
        view += _absent(fleet)
        return [*view, *pair_tables(fleet, everything=everything), *_ending(fleet, footer(fleet))]
    rest = (
        fleet.nodes
        if everything
        else [n for n in told[_MOST_NODES:] if n.verdict is not Verdict.PASS]
    )
    if rest:
        view.append(
            Grid(_HEADS, [*map(_row, rest)], "Every node, worst first" * everything, len(_HEADS))
        )
    return [*view, *_absent(fleet), *_ending(fleet, _footer(measured))]


def _absent(fleet: FleetReport) -> View:
    absent = [node for node in fleet.nodes if node.state != MEASURED]
    lines = [f"{node.name}   {node.state}   {node.findings[0].message}" for node in absent]
    return [Lines(lines, "Without a result")] if absent else []


def _ending(fleet: FleetReport, remarks: Iterable[str]) -> View:
    commands = [node.drain for node in fleet.nodes if node.drain]
    drains = Lines(commands, "To drain the bad nodes (gpuxfer has not run these)", verbatim=True)
    return [*[drains] * bool(commands), Lines([*remarks, *fleet.notes])]


def _row(node: Node) -> list[str]:
    faults = [f for f in node.findings if f.verdict is not Verdict.PASS and not f.waived]
    faults.sort(key=lambda finding: -finding.verdict.rank)
    against = ["baseline"] * bool(node.compared) + [words.counted(node.peers, "node")] * bool(
        node.peers
    )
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
    told = [
        f"{words.counted(count, 'job' if kind.nodes > 1 else 'node')} of {kind}"
        + (f" ({kind.cpu}, {kind.arrangement})" if alike[str(kind)] > 1 and kind.cpu else "")
        for kind, count in kinds.most_common()
    ]
    yield f"Hardware: {words.listed(told, 6)}."
    by_baseline = words.counted(sum(bool(node.compared) for node in measured), "node")
    yield (
        f"Judged against a baseline: {by_baseline}. Against the others of their hardware, which "
        f"shows only large drops: {sum(bool(node.peers) for node in measured):,}."
    )
    warned: dict[object, list[str]] = defaultdict(list)
    for name, finding in ((node.name, one) for node in measured for one in node.findings):
        if finding.kind is Kind.WARNING:
            warned[finding.cause].append(name)
    for cause, names in warned.items():
        yield f"Warning of {cause} on {words.listed(names)}. `gpuxfer report` on its run says more."
    timed = [node for node in measured if node.headlines]
    if unverified := [node.name for node in timed if not node.run.knows.verified]:
        yield f"Not verified, as the tool did not check the bytes: {words.listed(unverified)}."
    elif timed:
        yield "Every figure is of verified bytes."
    if dates := sorted(filter(None, (node.run.date for node in measured))):
        ends = dict.fromkeys(f"{date:%Y-%m-%d %H:%M}" for date in (dates[0], dates[-1]))
        yield f"Measured {' to '.join(ends)}."
