"""A fleet's verdict: which nodes have which problem, what to do, and then the evidence."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta, timezone

from gpuxfer.causes.catalogue import Cause
from gpuxfer.fleets.pairs import NetworkReport
from gpuxfer.model import FleetReport, Kind, Node, words
from gpuxfer.model.evidence import total
from gpuxfer.model.report import MEASURED, MISSED_A_NIGHT
from gpuxfer.model.settings import host_list
from gpuxfer.output.view import TONES, Block, Folded, Grid, Heading, Lines, Paragraph, View, stamps
from gpuxfer.output.views.findings import paragraphs_of, points_of
from gpuxfer.output.views.network import footer, pair_tables, tally_of_routes
from gpuxfer.output.views.problems import WRONG_DATA, Problem, problems_of, status_of, tone_of
from gpuxfer.output.views.verdict import differing, title_of

_MOST_PROBLEMS, _MOST_LINES = 6, 8  # The rest are folded.
_TALLY = {  # For one node, and for several.
    WRONG_DATA: ("delivered wrong data", "delivered wrong data"),
    "broken": ("is broken", "are broken"),
    "regression": ("is slow or faulty", "are slow or faulty"),
    "no verdict": ("has no verdict", "have no verdict"),
    "no result": ("has no result", "have no result"),
    "pass": ("passed", "passed"),
    "out of service": ("is out of service", "are out of service"),
}
_HEADS = ("node", "verdict", "cause", "hardware", "judged against", "measured")
_TO_DRAIN = "To take the bad nodes out of service (gpuxfer has not run these commands)"


def fleet_view(fleet: FleetReport, *, everything: bool = True) -> View:
    table: View = [node_table(fleet.nodes, "Every node, worst first")] if everything else []
    if isinstance(fleet, NetworkReport):
        table = pair_tables(fleet, everything=everything)
    return [*summary(fleet), *evidence(fleet), *table, notes(fleet)]


def summary(fleet: FleetReport) -> View:
    """The first screen."""
    problems = problems_of(fleet.nodes)
    rows = [(one.hosts, status_of(one.first), one.gist) for one in problems]
    tones = [tone_of(one.first) for one in problems]
    for rest in ("pass", "out of service"):
        if nodes := [node for node in fleet.nodes if status_of(node) == rest]:
            rows.append((host_list(node.name for node in nodes), rest, ""))
            tones.append(tone_of(nodes[0]))
    worst = [title_of(node) for node in fleet.nodes if node.verdict is fleet.verdict]
    title = min(worst, default="PASS")
    view = stamps(*(node.run for node in fleet.nodes))
    view.append(Heading(title, f"in the fleet: {_tally(fleet)}{_age(fleet)}", TONES[fleet.verdict]))
    view.append(Grid(("", "", ""), rows, left=3, tones=tones))
    if commands := [node.drain for node in fleet.nodes if node.drain]:
        view += _first_of(commands, _TO_DRAIN, "more command", verbatim=True)
    return view


def evidence(fleet: FleetReport) -> View:
    """Each problem as its worst node has it, with the remedy. Then what was left out or waived."""
    problems = problems_of(fleet.nodes)
    view = [block for problem in problems[:_MOST_PROBLEMS] for block in _described(problem)]
    if rest := problems[_MOST_PROBLEMS:]:
        blocks = [block for problem in rest for block in _described(problem)]
        view.append(Folded(words.counted(len(rest), "more problem"), blocks))
    reasons: dict[str, list[str]] = defaultdict(list)
    for node in (node for node in fleet.nodes if node.left_out):
        found = node.findings[0]
        why = found.observation.partition(": ")[2].removeprefix("the node is ").rstrip(".")
        reasons[f"{why}, and waived: {found.waived}" if found.waived else why].append(node.name)
    lines = [f"{host_list(names)}: {why}" for why, names in reasons.items()]
    return [*view, *_first_of(lines, "Out of service", "more reason")]


def notes(fleet: FleetReport) -> Lines:
    measured = [node for node in fleet.nodes if node.state == MEASURED]
    own = footer(fleet) if isinstance(fleet, NetworkReport) else _footer(measured)
    return Lines([*fleet.notes, *_waived(measured), *own], "Notes")


def _first_of(lines: Sequence[str], title: str, more: str, *, verbatim: bool = False) -> View:
    view: View = [Lines(lines[:_MOST_LINES], title, verbatim)] if lines else []
    if rest := lines[_MOST_LINES:]:
        view.append(Folded(words.counted(len(rest), more), [Lines(rest, verbatim=verbatim)]))
    return view


def _described(problem: Problem) -> Iterator[Block]:
    node = problem.first
    subject = [f"({node.run.hardware})"] if node.run.hardware.gpus else []
    subject += [f"as on {node.name}"] if problem.nodes[1:] else []
    title = f"{problem.hosts}: {status_of(node).upper()}"
    yield Heading(title, ", ".join(subject), TONES[node.verdict], main=False)
    if node.state != MEASURED:  # The scheduler or the job's log has other words for each node.
        first, every = node.findings[0], zip(problem.nodes, problem.findings)
        each = [f"{one.name}: {found[0].observation}" for one, found in every]
        lead = f"{node.state.replace('_', ' ').capitalize()}:"
        do = [point for point in points_of(first) if point.label != "Cause"]
        text = f"{first.observation} [{first.cause}]"
        yield Paragraph(lead, text, TONES[node.verdict], (), each[1:], do)
        return
    yield from paragraphs_of(node.run, node.findings)
    if any(finding.kind is Kind.OUTLIER for finding in node.findings):
        yield from differing(node.differences, f"on {node.typical}")


def node_table(nodes: Iterable[Node], title: str = "") -> Grid:
    return Grid(_HEADS, [*map(_row, nodes)], title, len(_HEADS))


def _tally(fleet: FleetReport) -> str:
    if isinstance(fleet, NetworkReport) and (of_routes := tally_of_routes(fleet)):
        return of_routes
    tally = Counter(status_of(node).replace("unhealthy", "regression") for node in fleet.nodes)
    whole = f" of {words.counted(len(fleet.nodes), 'node')}"
    counts = [
        f"{tally[key]:,}{'' if n else whole} {words.agreeing(tally[key], *_TALLY[key])}"
        for n, key in enumerate(key for key in _TALLY if tally[key])
    ]
    return words.listed(counts, len(_TALLY))


def _age(fleet: FleetReport) -> str:
    """Of an archive, which says nothing about the fleet of today."""
    now = datetime.now(timezone.utc)
    newest = max(filter(None, (node.run.date for node in fleet.nodes)), default=now)
    days = words.counted(round((now - newest) / timedelta(days=1)), "day")
    return f", {days} ago ({newest:%F})" if now - newest > MISSED_A_NIGHT else ""


def _waived(nodes: Sequence[Node]) -> Iterator[str]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, finding in ((node.name, one) for node in nodes for one in node.findings):
        if finding.waived:
            groups[finding.cause or finding.kind, finding.waived].append(name)
    for (what, why), names in groups.items():
        yield f"Waived on {host_list(names)} [{what}]: {why}"


def _row(node: Node) -> list[str]:
    faults = [f for f in node.findings if f.prevents_a_pass]
    faults.sort(key=lambda finding: -finding.verdict.rank)
    against = ["baseline"] if node.compared else []
    if node.peers:
        against.append(words.counted(node.peers, "node"))
    return [
        node.name,
        status_of(node),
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
        yield f"Warning on {host_list(names)}{meaning} {details}"
    timed = [node for node in measured if node.headlines]
    if unknown := [node.name for node in timed if node.run.knows.verified is None]:
        yield f"The logs of {host_list(unknown)} do not show whether the bytes were verified."
    if unverified := [node.name for node in timed if node.run.knows.verified is False]:
        yield (
            f"The bytes were not verified on {host_list(unverified)}: the tool does not check them."
        )
    elif timed and not unknown and WRONG_DATA not in map(status_of, measured):
        verified = total(node.bytes_verified for node in timed)
        amount = f", and {words.volume(verified)} in all" if verified else ""
        yield f"The last copy of every measurement was verified{amount}, with no error."
    if soaks := [node.run.soak for node in measured if node.run.soak]:
        lasted = words.span([soak.seconds for soak in soaks], words.period)
        yield f"The soak of {words.counted(len(soaks), 'node')} lasted {lasted}."
    if dates := sorted(filter(None, (node.run.date for node in measured))):
        ends = dict.fromkeys(f"{date:%Y-%m-%d %H:%M}" for date in (dates[0], dates[-1]))
        yield f"Measured {'between' if len(ends) > 1 else 'on'} {' and '.join(ends)}."
