"""Turns the nodes' files into a fleet's report."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import partial

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.confirming import Rerun
from gpuxfer.causes.notes import odd_drivers
from gpuxfer.causes.rules import rule_notes
from gpuxfer.fleets.blame import blame_notes, is_suspect, measured_twice, with_shared_marked
from gpuxfer.fleets.drain import drain_command
from gpuxfer.fleets.hosts import ONE_NIGHT, HostFiles, with_absent
from gpuxfer.fleets.nodes import Candidate, judge_node, judge_together
from gpuxfer.fleets.roster import absent_node, no_result, with_nodes
from gpuxfer.fleets.schedulers.state import SweepState
from gpuxfer.model import (
    Config,
    Finding,
    FleetReport,
    Kind,
    Node,
    Run,
    Verdict,
    of_one_machine,
    words,
)
from gpuxfer.model.report import MISSED_A_NIGHT
from gpuxfer.store.folders import read_groups

_IN_THE_BASELINE = "the baseline has this node, and the folder has no file for it"
_IF_RETIRED = (
    "Check the node, or say which nodes to expect with --nodes. If it has been retired, take it "
    "out with `gpuxfer baseline remove HOST`."
)
Runs = dict[HostFiles, list[Candidate]]  # Each node's, newest first.


@dataclass(frozen=True)
class FleetJudge:
    baselines: Sequence[Run]
    rules: Config
    rerun: Rerun
    parallel: bool
    max_age: timedelta | None = None

    def of_a_folder(self, hosts: Sequence[HostFiles], known: Sequence[Run] = ()) -> FleetReport:
        """The machines of the runs in `known` are expected too, if others like them are here."""
        runs, absent, damage = self._read(hosts, None)
        absent += self._unseen(known, runs, hosts)
        runs, stale = self._current(runs, None)
        return self._report([*self._judged(runs, damage, None), *absent, *stale], runs, hosts, None)

    def of_a_sweep(
        self,
        swept: SweepState,
        hosts: Sequence[HostFiles],
        again: Callable[[Sequence[str]], SweepState | None],
    ) -> FleetReport:
        """`again` gives the second jobs of those suspects, if there are any."""
        runs, absent, damage = self._read(hosts, swept)
        runs, stale = self._current(runs, swept)
        nodes = self._judged(runs, damage, swept)
        suspects = [node.name for node in nodes if is_suspect(node)]
        if suspects and (second := again(suspects)):
            done = [second.files_of(name) for name in suspects if second.result_of(name)]
            fresh = self._read(done, second)[0]
            twice = {host.name for host in fresh}
            others = {host: some for host, some in runs.items() if host.name not in twice}
            later = {n.name: n for n in self._judged(others | fresh, {}, swept)} if fresh else {}
            nodes = [measured_twice(n, later[n.name]) if n.name in twice else n for n in nodes]
        report = self._report([*nodes, *absent, *stale], runs, hosts, swept)
        return report.plus(sweep=swept.folder)

    def _read(
        self, hosts: Sequence[HostFiles], swept: SweepState | None
    ) -> tuple[Runs, list[Node], dict[str, list[Finding]]]:
        """Also gives the nodes without a run, and the findings on the others' damaged files."""
        keep = partial(judge_node, candidates=self.baselines, config=self.rules, rerun=self.rerun)
        files, names = [host.files for host in hosts], [host.name for host in hosts]
        read = read_groups(files, keep, parallel=self.parallel, hosts=names)
        runs, absent, damage = {}, [], {}
        for (found, bad), host in zip(read, hosts):
            if found:
                runs[host] = [replace(run, name=host.name, inputs=host.files) for run in found]
                damage[host.name] = [no_result("unreadable", message) for message in bad.values()]
            else:
                why = host.absence or ("unreadable", " ".join(bad.values()))
                absent.append(self._absent(host.name, *why, swept))
        return runs, absent, damage

    def _absent(self, name: str, state: str, detail: str, swept: SweepState | None) -> Node:
        node = absent_node(name, state, detail, swept.scheduler if swept else None, self.rules)
        if state != "silent" or (swept and name in swept.nodes):
            return node
        # The user has said that it must have a result, so it is missing as a case would be.
        return replace(node, findings=[replace(f, verdict=Verdict.BROKEN) for f in node.findings])

    def _unseen(
        self, known: Sequence[Run], runs: Runs, hosts: Sequence[HostFiles]
    ) -> Iterator[Node]:
        gpus = {gpu for some in runs.values() for node in some for gpu in node.run.gpu_ids}
        # A baseline that has none of these nodes was made on other machines, and only lent to them.
        kinds = {base.hardware for base in known if not gpus.isdisjoint(base.gpu_ids)}
        gone = (b.host for b in known if b.hardware in kinds and gpus.isdisjoint(b.gpu_ids))
        for host in with_absent(hosts, [*dict.fromkeys(filter(None, gone))])[len(hosts) :]:
            node = absent_node(host.name, "silent", _IN_THE_BASELINE, None, self.rules)
            yield replace(node, findings=[replace(f, remedy=_IF_RETIRED) for f in node.findings])

    def _current(self, runs: Runs, swept: SweepState | None) -> tuple[Runs, list[Node]]:
        """Sets apart the nodes whose results are too old. An archive is as old as its newest."""
        now, dates = datetime.now(timezone.utc), {h: some[0].run.date for h, some in runs.items()}
        newest = max((d for d in dates.values() if d and d <= now + ONE_NIGHT), default=now)
        old = {}
        for host, made in dates.items():
            when = f"it was measured on {made:%Y-%m-%d %H:%M}" if made else "it has no date"
            if self.max_age and not (made and now - made <= self.max_age):
                old[host] = when
            elif not (self.max_age or swept) and made and newest - made > MISSED_A_NIGHT:
                old[host] = f"{when}, and other nodes on {newest:%Y-%m-%d}"
        stale = [self._absent(host.name, "stale", why, swept) for host, why in old.items()]
        return {host: some for host, some in runs.items() if host not in old}, stale

    def _judged(
        self, runs: Runs, damage: dict[str, list[Finding]], swept: SweepState | None
    ) -> list[Node]:
        every = [run for some in runs.values() for run in some]
        nodes = [
            replace(n, findings=[*n.findings, *damage.get(n.name, ()), *_short_of(n, swept)])
            for n in judge_together(every, self.rules, self.rerun, whole_nodes=bool(swept))
        ]
        return with_shared_marked(nodes, self.rules)

    def _report(
        self, nodes: list[Node], runs: Runs, hosts: Sequence[HostFiles], swept: SweepState | None
    ) -> FleetReport:
        scheduler, named = swept.scheduler if swept else "Slurm", {h.name for h in hosts if h.named}
        nodes = [
            replace(node, drain=drain_command(node, scheduler)) if node.name in named else node
            for node in nodes
        ]
        on_rules = rule_notes(self.rules, [(n.run.named(n.name), n.findings) for n in nodes])
        notes = [*blame_notes(nodes), *_notes(runs), *odd_drivers(nodes), *on_rules]
        return with_nodes(FleetReport(notes=notes), nodes)


def _short_of(node: Node, swept: SweepState | None) -> Iterator[Finding]:
    """A job may get fewer GPUs than it asked for, as where the cluster counts shares of them."""
    asked, has = swept.nodes[node.name].gpus if swept else 0, len(node.run.machine.gpus)
    told = any(one.cause in (Cause.GPU_MISSING, Cause.FEWER_GPUS) for one in node.findings)
    if 0 < has < asked and not told:
        seen = f"The job asked for {words.counted(asked, 'GPU')}, and found {has}."
        yield Cause.FEWER_GPUS.finding(Kind.INCOMPARABLE, seen)


def _notes(judged: Runs) -> Iterator[str]:
    known = {h.name: [n.run for n in runs if n.run.gpu_ids] for h, runs in judged.items()}
    shared = [n for n, runs in known.items() if not of_one_machine(runs)]
    if shared:
        yield (
            f"The runs of {words.listed(shared)} have one host name but different GPUs. Each "
            "was judged, and they are listed as one node."
        )
    by_file = {host.name: runs[0].run for host, runs in judged.items() if not host.named}
    if nameless := [name for name, run in by_file.items() if not run.machine.nodes]:
        yield (
            "These nodes are named after their files, which give no host name: "
            f"{words.listed(nameless)}."
        )
    if repeated := [name for name, run in by_file.items() if run.machine.nodes]:
        yield (
            "These nodes are named after their files, because their host has several undated "
            "logs of the same measurements: "
            f"{words.listed(repeated)}."
        )
