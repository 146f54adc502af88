"""Findings for a history's red nights and flapping links."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.analysis.bad_nights import flapping_links, red_nights
from gpuxfer.analysis.routes import peer_routes
from gpuxfer.diagnose.causes import Cause
from gpuxfer.diagnose.confirming import with_commands
from gpuxfer.diagnose.situation import Situation
from gpuxfer.diagnose.slowness import diagnose, speed_findings
from gpuxfer.model import Finding, Kind, Tolerance, Verdict, words
from gpuxfer.model.history import History


def incidents(history: History, rules: Sequence[Tolerance]) -> Iterator[tuple[int, Finding]]:
    """A trend passes no judgement on speed, so none of them changes its verdict."""
    nights, red = history.nights, red_nights(history, rules)
    for night, changes in red.items():
        run = nights[night]
        green = [n for n in range(len(nights)) if n not in red]
        before = nights[min(green, key=lambda n: (n > night, abs(n - night)), default=0)]
        cases = [change.now.case for change in changes]
        situation = Situation(run, peer_routes(run), cases, before.machine)
        for finding in speed_findings(situation, diagnose(situation), changes):
            if finding.changes:
                seen = f"On {history.when(night)}, {finding.observation}"
                dated = replace(finding, observation=seen, host=run.host, date=run.date)
                yield night, replace(dated, verdict=Verdict.PASS)
    for gpu, link, best, spells in flapping_links(nights):
        when = words.listed(map(history.when, spells), 8)
        run = nights[spells[0]]
        text = (
            f"The {link} of {run.machine.label(gpu)} fell below {best} on {when}, and recovered "
            "at least once."
        )
        finding = Cause.LINK_FLAPPING.finding(Kind.WARNING, text, [gpu])
        yield spells[0], replace(with_commands(run, [finding])[0], host=run.host, date=run.date)
