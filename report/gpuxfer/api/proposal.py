"""What accepting some runs would do to one hardware's baseline, machine by machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from gpuxfer.api.machines import as_one, hosts_in_words, still_held
from gpuxfer.api.offer import FORCE, Terms, refused
from gpuxfer.judge import acceptance
from gpuxfer.model import Finding, Run, RunReport, words
from gpuxfer.replay.guard import without_older_replays
from gpuxfer.store import baselines as store
from gpuxfer.store.baseline_change import Content
from gpuxfer.store.baseline_file import BaselineFile, StoredMachine
from gpuxfer.store.identity import Identity, sorted_out
from gpuxfer.store.repeats import repeats

_NEW_SPEED = "To take this speed as the machine's new normal, give --replace and not --add."
_WITH_ADD = "To accept the run and keep everything that the baseline has, give --add."
_WITH_REPLACE = "To replace only the runs of the machines that you named, give --replace."


@dataclass
class Update:
    """One machine's new runs."""

    former: StoredMachine | None  # None if the baseline lacks the machine.
    runs: list[Run] = field(default_factory=list)

    @property
    def before(self) -> list[Run]:
        return (self.former.runs if self.former else None) or []

    @property
    def fresh(self) -> list[Run]:
        return [run for run in self.runs if not any(repeats(run, old) for old in self.before)]


class Proposal:
    def __init__(self, baseline: BaselineFile, runs: Sequence[Run], terms: Terms) -> None:
        self.baseline, self.runs, self.terms = baseline, runs, terms
        self.updates = _updates(baseline.machines, runs, replacing=not terms.add)
        self._named = {update.former for update in self.updates if update.former}
        self._others = [machine for machine in baseline.machines if machine not in self._named]
        self._replays = all(run.only_scripted for run in runs)
        self._whole = not (terms.add or terms.replace)
        self._compared: dict[int, RunReport] = {}
        baseline.read(self._named)

    def refusals(self) -> Iterator[tuple[Run | None, RunReport]]:
        """For what would blind the baseline, each with the run at fault if one is."""
        for update in () if self.terms.force else self.updates:
            if self.terms.add or (self.terms.replace and not update.former):
                yield from (
                    (run, why) for run in update.fresh if (why := self._unlike(update, run))
                )
            elif lost := [*self._lost_by(update)]:
                yield update.runs[-1], self._losing(lost, update.runs)
        if not self.terms.force and self._lost:
            yield None, self._losing(self._lost, self.runs)

    def _unlike(self, update: Update, run: Run) -> RunReport | None:
        """Runs that disagree hide any slowdown as large as their difference."""
        report = self._against(update, run)
        if findings := acceptance.slower(report):
            covers = update.former and not any(acceptance.lost_cases(update.before, [run]))
            return refused(replace(report, findings=findings), _NEW_SPEED if covers else "", FORCE)
        if finding := acceptance.outrun(report, update.before, self.terms.rules):
            return refused(RunReport([finding], run=run), FORCE)
        return None

    def _against(self, update: Update, run: Run) -> RunReport:
        if id(run) not in self._compared:
            others = self._as_it_will_be if self.terms.replace and not update.former else None
            bases = update.before or others or store.candidates_for(run, [self.baseline])
            alone = RunReport(run=run)
            self._compared[id(run)] = (
                acceptance.against(run, bases, self.terms.rules) if bases else alone
            )
        return self._compared[id(run)]

    @cached_property
    def _as_it_will_be(self) -> list[Run]:
        """Without its new machines, which are held to the speed that the others will have."""
        replacing = [run for update in self.updates if update.former for run in update.runs]
        return [*self.baseline.read(self._others), *replacing]

    def _lost_by(self, update: Update) -> Iterator[Finding]:
        if self.terms.replace and not self._replays:
            yield from acceptance.lost_cases(update.before, update.runs)

    @cached_property
    def _lost(self) -> list[Finding]:
        """By replacing the whole baseline."""
        if not self._whole or self._replays:
            return []
        runs = sum(len(machine.order) for machine in self._others)
        cases = acceptance.lost_cases(self.baseline.read(), self.runs)
        return [*cases, *acceptance.lost_machines(len(self._others), runs)]

    def _losing(self, lost: Sequence[Finding], runs: Sequence[Run]) -> RunReport:
        def works(**how: bool) -> bool:
            return not any(Proposal(self.baseline, runs, Terms(self.terms.rules, **how)).refusals())

        known = self._whole and self._named and self._others
        advice = [_WITH_REPLACE] if known and works(replace=True) else []
        advice += [_WITH_ADD] if works(add=True) else []
        files = words.listed(run.source for run in runs)
        return refused(RunReport(lost, run=as_one(runs)), *advice, files=files)

    def contents(self) -> list[Content]:
        last = max((n for machine in self.baseline.machines for n in machine.order), default=0)
        numbers = {id(run): number for number, run in enumerate(self.runs, last + 1)}
        contents = []
        for update in self.updates:
            numbered = self._kept_of(update.former) if update.former else []
            for run in update.runs:
                # A run that comes again keeps its place, and may now have more processes.
                again = [n for n, (_, old) in enumerate(numbered) if repeats(old, run)]
                if again:
                    numbered[again[0]] = numbered[again[0]][0], run
                elif not any(repeats(run, old) for _, old in numbered):
                    numbered.append((numbers[id(run)], run))
            contents.append(Content(update.former, numbered))
        if self._whole and self._replays:
            self.baseline.read()
        dropped = self._others if self._whole else ()
        return [*contents, *(Content(machine, self._kept_of(machine)) for machine in dropped)]

    def _kept_of(self, machine: StoredMachine) -> list[tuple[int, Run]]:
        if self.terms.add:
            return machine.numbered()
        older = machine.numbered() if self._replays else ()
        return [
            (n, left) for n, run in older for left in without_older_replays([run], self._pooled)
        ]

    @cached_property
    def _pooled(self) -> Run:
        return as_one(self.runs)

    def account(self, stored: Sequence[BaselineFile]) -> Iterator[str]:
        """What to tell the user, from the baselines as they were."""
        fresh = [run for update in self.updates for run in update.fresh]
        yield self._summary(fresh if self.terms.add else self.runs)
        if known := len(self.runs) - len(fresh):
            was = words.agreeing(known, "was", "were")
            yield f"{words.counted(known, 'run')} {was} in the baseline already. A run counts once."
        reports = [self._against(one, one.fresh[-1]) for one in self.updates if one.fresh]
        yield from acceptance.what_changes([report for report in reports if report.baseline])
        lost = [*self._lost, *(one for update in self.updates for one in self._lost_by(update))]
        for observation in dict.fromkeys(finding.observation for finding in lost):
            yield f"Accepted only because of --force: {observation}"
        if self.terms.replace:
            accepted = [baseline for baseline in stored if baseline.accepted]
            names = {machine.name for machine in self._named}
            yield from still_held([*map(Identity.of, self.runs)], accepted, names)
        yield from () if self._whole else self._namesakes()

    def _summary(self, runs: Sequence[Run]) -> str:
        if not runs:
            return "The baseline has no new run."
        machines = self._named if self.terms.replace else self.baseline.machines
        count = sum(len(machine.order) for machine in machines)
        earlier = words.counted(count, "earlier run")
        how = f"in place of {earlier}"
        if self.terms.add:
            how = f"in addition to {earlier}"
        elif self._replays:
            how = "beside the baseline's other measurements"
        whose = f" of {hosts_in_words(run.host for run in runs)}"
        whose = whose if self.updates[1:] or self._others else ""
        text = f"Accepted {words.counted(len(runs), 'run')}{whose} as the baseline"
        rest = f" The runs of {words.counted(len(self._others), 'other machine')} are unchanged."
        return (
            f"{text}{f', {how}' if count else ''}."
            f"{rest if self.terms.replace and self._others else ''}"
        )

    def _namesakes(self) -> Iterator[str]:
        """A node that has had all its GPUs changed cannot be told from another cloud runner."""
        hosts = {
            update.runs[-1].host
            for update in self.updates
            if not update.former or update.former.who.host != update.runs[-1].host
        }
        alike: dict[str | None, list[str]] = defaultdict(list)
        for machine in self._others:
            alike[machine.who.host].append(machine.name)
        if old := {host: some[0] for host, some in alike.items() if host in hosts and not some[1:]}:
            yield (
                f"The baseline keeps the earlier runs of {hosts_in_words(old)}, which are of other "
                "GPUs and so count as another machine's. If those GPUs are gone, take their runs "
                f"out: `gpuxfer baseline remove {' '.join(old.values())}`"
            )


def _updates(
    known: Sequence[StoredMachine], runs: Sequence[Run], *, replacing: bool
) -> list[Update]:
    places = sorted_out([machine.who for machine in known], map(Identity.of, runs))
    updates = {place: Update(known[place] if place < len(known) else None) for place in places}
    for place, run in zip(places, runs):
        updates[place].runs.append(run)
    # Where one side has no GPU ids, the host name has to do, if only one machine has it.
    free: dict[str | None, list[StoredMachine]] = defaultdict(list)
    for machine in (machine for place, machine in enumerate(known) if place not in updates):
        free[machine.who.host].append(machine)
    for update in (update for update in updates.values() if replacing and not update.former):
        who = Identity.of(update.runs[-1])
        if len(some := free[who.host]) == 1 and not (who.gpu_ids and some[0].who.gpu_ids):
            update.former = some.pop()
    return [*updates.values()]
