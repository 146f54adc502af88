"""What happened for a while during a soak, and when."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.hardware import COUNTERS
from gpuxfer.causes.system import CLOCK_EVENTS
from gpuxfer.model import Finding, Gpu, Kind, Run, Verdict, in_order, words
from gpuxfer.model.soak import Soak, Spell
from gpuxfer.verdict.dips import Dip, dips_of
from gpuxfer.verdict.host import is_loaded

_LINKS = {
    "link_width": Cause.PCIE_LINK_NARROW,
    "link_generation": Cause.PCIE_LINK_SLOW,
    "nvlinks": Cause.NVLINK_DOWN,
}
_PATHS = {"host": "between the host and", "local": "within", "peer": "between"}
_LOOK = 5  # The seconds by which the driver may be read later than a change.
# Healthy virtual machines were seen to reach only 44% of their link while the host was busy.
_MOST_BY_THE_HOST = 0.6
_BY_THE_HOST = "Other work shares this host's memory, which may explain it."


def when(soak: Soak, seconds: float) -> str:
    return f"{soak.date_of(seconds):%Y-%m-%d %H:%M:%S} UTC, {words.period(seconds)} into the soak"


def with_the_soak(run: Run, findings: Sequence[Finding]) -> list[Finding]:
    """Adds the faults that came and went, and dates those that the run's own rules have found."""
    if not (soak := run.soak):
        return [*findings]
    dated = [_dated(soak, finding) for finding in findings]
    links = [*_link_findings(run, soak)]
    dips: dict[tuple[Cause | None, str], list[Dip]] = defaultdict(list)
    for dip in dips_of(soak) if not any(g.disturbance for g in run.measured_gpus) else ():
        dips[_cause_of(soak, dip), dip.track.path].append(dip)
    found = [*dated, *links]
    for (cause, _), some in dips.items():
        slow = _dip_finding(run, soak, some)
        gpus = set(slow.devices)
        own = [n for n, f in enumerate(found) if cause and f.cause is cause and gpus & {*f.devices}]
        if own and found[own[0]].fails:  # One cause is one finding.
            known = found[own[0]]
            found[own[0]] = replace(
                known, explanation=f"{known.explanation} {slow.observation}".strip()
            )
        else:
            found.append(replace(slow, cause=cause, remedy=cause.remedy()) if cause else slow)
    return found


def cause_of_spell(spell: Spell) -> Cause | None:
    if spell.what in CLOCK_EVENTS:
        return CLOCK_EVENTS[spell.what][0]
    counted = dict.fromkeys(COUNTERS, Cause.ERRORS_DURING_RUN)
    return {**_LINKS, **counted, "xid": Cause.XID, "replays": Cause.PCIE_REPLAYS}.get(spell.what)


def _dated(soak: Soak, finding: Finding) -> Finding:
    spells = [
        spell
        for spell in soak.spells
        if spell.what not in _LINKS and spell.gpu in finding.devices
        if finding.cause and cause_of_spell(spell) is finding.cause
        if finding.counter in (None, spell.what, f"xid {spell.value}")
    ]
    if not spells:
        return finding
    first, last = spells[0].since, spells[-1].until
    ending = f", and last {words.period(last - first)} later" if last > first + _LOOK else ""
    seen = f"{finding.explanation} It was first seen at about {when(soak, first)}{ending}."
    return replace(finding, explanation=seen.strip(), date=soak.date_of(first))


def _link_findings(run: Run, soak: Soak) -> Iterator[Finding]:
    spells: dict[tuple[str, str], list[Spell]] = defaultdict(list)
    for spell in (spell for spell in soak.spells if spell.what in _LINKS):
        spells[spell.gpu, spell.what].append(spell)
    for (name, what), some in spells.items():
        if gpu := run.machine.gpu(name):
            first, state = some[0], _state_of(gpu, what, min(one.value for one in some))
            more = f" That happened {len(some)} times." if some[1:] else ""
            lasted = words.period(first.until - first.since)
            seen = f"{state}, for {lasted} from {when(soak, first.since)}.{more}"
            found = _LINKS[what].finding(Kind.UNHEALTHY, seen, [name])
            yield replace(found, date=soak.date_of(first.since))


def _state_of(gpu: Gpu, what: str, value: int) -> str:
    if what == "nvlinks":
        return f"{gpu.label} had only {value} of its {gpu.active_nvlinks} NVLinks"
    state = f"x{value}" if what == "link_width" else f"generation {value}"
    return f"The PCIe link of {gpu.label} fell to {state} under load"


def _gpus_of(dips: Iterable[Dip]) -> tuple[str, ...]:
    """When every slow pair has one GPU in common, that is the one to look at."""
    ends = [{dip.track.src, dip.track.dst} - {"host"} for dip in dips]
    return in_order(set.intersection(*ends) or set.union(*ends))


def _cause_of(soak: Soak, dip: Dip) -> Cause | None:
    """What the driver said of its GPUs at that time."""
    for spell in soak.spells:
        meanwhile = spell.since - _LOOK <= dip.since <= spell.until + _LOOK
        paths = {"nvlinks": ("peer",)}.get(spell.what, ("host", "peer"))
        fits = spell.what in CLOCK_EVENTS or (spell.what in _LINKS and dip.track.path in paths)
        if meanwhile and fits and spell.gpu in (dip.track.src, dip.track.dst):
            return cause_of_spell(spell)
    return None


def _dip_finding(run: Run, soak: Soak, dips: Sequence[Dip]) -> Finding:
    worst, gpus = max(dips, key=lambda dip: dip.drop), _gpus_of(dips)
    path = worst.track.path
    first = next(dip for dip in dips if dip.since + dip.seconds >= worst.since)
    where = "to and from" if path == "peer" and not gpus[1:] else _PATHS[path]
    times = sum(dip.track is worst.track for dip in dips)
    seen = (
        f"Copies {where} {run.machine.named(gpus)} were {words.percent(worst.drop)} slower for "
        f"{words.period(worst.seconds)} from {when(soak, first.since)}: {words.number(worst.low)} "
        f"GB/s, against their usual {words.number(worst.usual)}."
    )
    seen += f" They were far slower {times} times in all." if times > 1 else ""
    found = Cause.SLOW_FOR_A_WHILE.finding(Kind.UNSTEADY, seen, gpus)
    found = replace(found, date=soak.date_of(first.since), lost=worst.drop)
    shared = run.machine.virtualized or is_loaded(run.machine)
    if path == "host" and shared and worst.drop <= _MOST_BY_THE_HOST:
        return found.as_warning(_BY_THE_HOST)
    # Under MIG, the other instances share the card's links and cannot be seen.
    return replace(found, verdict=Verdict.NO_VERDICT) if run.hardware.mig else found
