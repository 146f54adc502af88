"""A fleet's changes of speed in words: one sentence for each, and then the evidence."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from gpuxfer.model import Difference, Kind, Part, in_order, words
from gpuxfer.model.finding import sizes_of
from gpuxfer.output.view import Paragraph, Point
from gpuxfer.trends.attendance import named
from gpuxfer.trends.episodes import Episode, shows_its_part
from gpuxfer.trends.history import MACHINE
from gpuxfer.trends.statements import Statement, shared

_PARTS: dict[Part | str, str] = {
    Part.GPU_MEMORY: "GPU memory",
    Part.HOST_PATH: "copies to and from the host",
    Part.NVLINK: "NVLink",
    Part.PCIE_PEER: "peer copies over PCIe",
    Part.COLLECTIVE: "NCCL",
}
_ALIKE = 0.25  # Both of the median change, and of the nodes that may be further from it.
_MOST_RANGES = 6  # In a host list that is not the subject.


def sentence(statement: Statement) -> str:
    return f"{named(statement.nodes)}: {_predicate(statement)}"


def gist_of(statement: Statement) -> str:
    passed = ", for a time" if statement.typical.slower and not statement.lasts else ""
    return f"{_subject(statement)[0]} {_amount(statement)}{passed}"


def paragraph_of(statement: Statement) -> Paragraph:
    typical = statement.typical
    tone = "plain" if not typical.slower else "bad" if statement.lasts else "unsure"
    points = [Point(label, text) for label, text in _points(statement) if text]
    return Paragraph(
        f"{named(statement.nodes)}:",
        _predicate(statement),
        "waived" if typical.finding.waived else tone,
        points=points,
    )


def _predicate(statement: Statement) -> str:
    typical, labels = statement.typical, statement.attendance.nights
    subject, count = _subject(statement)
    amount, when = _amount(statement), _when(statement.events)
    was = words.agreeing(count, "was", "were")
    if typical.is_bad_night:
        nights = words.listed(labels[night] for night in statement.onsets)
        latest = ", the latest night" if [*statement.onsets] == [len(labels) - 1] else ""
        return f"{subject} {was} {amount} on {nights}{latest}{when}."
    start = _nights(statement, statement.onsets)
    if statement.kind is Kind.DRIFT:
        last = max(statement.window(one, one.until or 0)[1] for one in statement.episodes)
        span = f"{labels[min(statement.onsets)]} and {labels[last]}"
        return f"{subject} gradually became {amount} between {span}."
    if not typical.slower:
        return f"{subject} became {amount} on {start}{when}."
    if not statement.ends:
        return f"{subject} {words.agreeing(count, 'is', 'are')} {amount} since {start}{when}."
    mended = shared([one.history.events_before(one.ended or 0) for one in statement.episodes])
    undone = mended and {(e.fact, e.now, e.was) for e in mended} == {*statement.events}
    end = f"until {_nights(statement, statement.ends)}"
    end += ", when that was undone" if undone else _when(mended)
    text = f"{subject} {was} {amount} from {start}{when and f'{when},'} {end}."
    if not (left := [one for one in statement.episodes if one.left]):
        return text
    drop = words.percent(-median(one.left for one in left))
    where = f" on {_names(left)}" if len(left) < len(statement.episodes) else ""
    return f"{text} {words.agreeing(count, 'It is', 'They are')} still {drop} slower{where}."


def _subject(statement: Statement) -> tuple[str, int]:
    """With 1 for a singular, and 2 for a plural."""
    typical = statement.typical
    if not (statement.general and typical.part in _PARTS):
        now = typical.change.now
        small = f" at {words.size(now.size)}" if now.size and typical.change.of_latency else ""
        return now.curve.mode + small, 1
    if typical.part is Part.HOST_PATH:
        changes = (c for one in statement.episodes for f in one.findings for c in f.changes)
        ends = {change.now.curve.dst == "host" for change in changes if shows_its_part(change)}
        if len(ends) == 1:
            return f"copies {'to' if ends.pop() else 'from'} the host", 2
    return _PARTS[typical.part], 1 + ("copies" in _PARTS[typical.part])


def _amount(statement: Statement) -> str:
    """One number, unless that would misstate many of the nodes."""
    sizes, middle = [abs(one.change.amount) for one in statement.episodes], abs(statement.amount)
    alike = sum(abs(size - middle) > _ALIKE * middle for size in sizes) <= _ALIKE * len(sizes)
    ends = dict.fromkeys(map(words.percent, [middle] if alike else [min(sizes), max(sizes)]))
    return f"{' to '.join(ends)} {'slower' if statement.typical.slower else 'faster'}"


def _nights(statement: Statement, nights: Mapping[int, object]) -> str:
    first, last = (statement.attendance.nights[end(nights)] for end in (min, max))
    return first if first == last else f"the nights of {first} to {last}"


def _when(events: Sequence[Difference]) -> str:
    facts = [_fact(event) for event in events]
    return f", when {words.listed(facts, 3)} changed" if facts else ""


def _fact(event: Difference) -> str:
    if event.fact == MACHINE:
        same_host = event.was.partition(",")[0] == event.now.partition(",")[0]
        return "the GPUs" if same_host else "the host"
    return event.fact if event.fact.isupper() else f"the {event.fact}"


def _names(episodes: Sequence[Episode]) -> str:
    return named((one.history.name for one in episodes), _MOST_RANGES)


def _points(statement: Statement) -> Iterator[tuple[str, str]]:
    typical, labels = statement.typical, statement.attendance.nights
    cause = f" [{statement.cause}]" if statement.cause else ""
    changed = words.listed((event.in_words for event in statement.events), 3)
    unknown = "No change to the hardware or software was recorded"
    if any(one.events for one in statement.episodes):
        unknown += " on most of these nodes"
    yield "Changed", f"{changed or unknown}.{cause}"
    if statement.nodes[1:] and len(statement.onsets) > 1 and statement.kind is not Kind.DRIFT:
        nights = [f"{_names(some)} on {labels[night]}" for night, some in statement.onsets.items()]
        rest = len(nights) - 4
        more = f", and others on {words.counted(rest, 'later night')}" if rest > 0 else ""
        yield "When", f"{words.listed(nights) if rest <= 0 else ', '.join(nights[:4])}{more}."
    yield "Affects", _affects(statement)
    others = []
    if statement.spared:
        spared = named(statement.spared, _MOST_RANGES)
        others.append(f"{spared} had the same upgrade and no such change.")
    if statement.not_upgraded:
        others.append(f"{named(statement.not_upgraded, _MOST_RANGES)} did not have the upgrade.")
    yield "Others", " ".join(others)
    yield "Waived", typical.finding.waived or ""


def _affects(statement: Statement) -> str:
    typical = statement.typical
    change, machine = typical.change, typical.history.nights[typical.night].machine
    modes = words.listed([change.now.curve.mode, *(one.mode for one in statement.findings)], 3)
    sizes = sizes_of([one for finding in statement.findings for one in finding.changes])
    gpus = ""
    if not statement.nodes[1:] and machine.gpus[1:]:
        # Every pair of a slow GPU has another GPU at its other end.
        ends = [case.curve.gpus for case in change.cases]
        names = in_order(frozenset.intersection(*ends) or frozenset.union(*ends))
        gpus = f", on {machine.named(names)}" if names else ""
    where = f" on {typical.history.name}" if statement.nodes[1:] else ""
    example = f"{change.now.curve.mode}{where}: {change.figures}."
    also = [
        f"Also {_subject(other)[0]}: {_amount(other)}"
        + (f" on {_names(other.episodes)}" if other.nodes != statement.nodes else "")
        + "."
        for other in statement.also
        if other.general
    ]
    return " ".join([f"{modes}{sizes and f', at {sizes}'}{gpus}.", example, *also])
