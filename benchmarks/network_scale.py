"""Times the pairing and judging of `fleet --network` on simulated nodes, a few of them bad.

Usage: python benchmarks/network_scale.py build/gpuxfer-bench-sim [NODES]

Each kind of pair is run once, as a job of two simulated tasks. Every pair of that kind then gets a
copy with its own names and 3% of noise. Making those files is not timed.
"""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from gpuxfer import Run, load, write_report
from gpuxfer.fleets.network import in_rounds, report_of
from gpuxfer.fleets.pairs import NetworkReport, Pair
from gpuxfer.fleets.schedulers.state import JOINT, Entry, NetworkState, SweepState
from gpuxfer.model import Config
from gpuxfer.store.run_file import write_run

FAULTS: dict[str, dict[str, object]] = {
    "half_rate": {"ports": [{}, {"gbit_per_s": 200}]},
    "port_down": {"ports": [{}, {"active": False}]},
    "slow": {"faults": [{"effect": "slow", "path": "network", "factor": 1.6}]},
    "corrupt": {"faults": [{"effect": "short", "path": "network"}]},
    "hung": {"faults": [{"effect": "hang", "path": "network"}]},
}
_PLACES = ("@first@", "@second@")


class SimulatedCluster:
    def __init__(self, bench: Path, folder: Path, faults: Mapping[str, str], gpus: int = 8) -> None:
        self._bench, self._folder, self._faults, self._gpus = bench, folder, faults, gpus
        self._measured: dict[tuple[str, ...], Run] = {}
        self._random = random.Random(1)
        self.seconds_playing = 0.0

    def sweep(self, nodes: Sequence[str]) -> NetworkReport:
        now, rules = datetime.now(timezone.utc), Config()
        state = NetworkState(started=now, nodes=dict.fromkeys(nodes), folder=self._folder / "sweep")
        state.save()
        trials = in_rounds(state, [nodes], self._play, [], rules, threading.Event())
        return report_of(state, trials, rules)

    def _play(self, swept: SweepState, pairs: Sequence[Pair]) -> None:
        began = time.monotonic()
        for pair in pairs:
            run = self._run_of(tuple(self._faults.get(node, "") for node in pair))
            seconds = run.table.seconds * self._random.lognormvariate(0, 0.03)
            file = swept.folder / JOINT.join(pair) / "run.json"
            text = write_run(
                replace(run, table=replace(run.table, seconds=seconds)), file
            ).read_text()
            file.write_text(text.replace(_PLACES[0], pair[0]).replace(_PLACES[1], pair[1]))
            swept.nodes[JOINT.join(pair)] = Entry(job="1", run=str(file.relative_to(swept.folder)))
        swept.save()
        self.seconds_playing += time.monotonic() - began

    def _run_of(self, faults: tuple[str, ...]) -> Run:
        if faults not in self._measured:
            file = self._folder / f"{JOINT.join(faults)}.json"
            tasks = [self._start(task, fault, file) for task, fault in enumerate(faults)]
            for task in tasks:
                task.wait()
            self._measured[faults] = load(file)
        return self._measured[faults]

    def _start(self, task: int, fault: str, file: Path) -> subprocess.Popen[bytes]:
        machine = self._folder / f"{task}.sim"
        machine.write_text(json.dumps({"count": self._gpus, **FAULTS.get(fault, {})}))
        place = {"RANK": str(task), "WORLD_SIZE": "2", "NODE_NAME": _PLACES[task]}
        own = {"GPUXFER_SIM_MACHINE": str(machine), "GPUXFER_LOCK": str(self._folder / "lock")}
        asked = ["--modes=nccl_all_reduce", "--sizes=256MiB,1GiB", "--processes=3", "--deadline=5"]
        command = [
            sys.executable,
            "-m",
            "gpuxfer",
            "run",
            "-o",
            file,
            "--bench",
            self._bench,
            *asked,
        ]
        return subprocess.Popen(
            [*map(str, command)], env=os.environ | place | own, stdout=subprocess.DEVNULL
        )


def main() -> None:
    bench, count = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1000
    nodes = [f"n{number:04}" for number in range(count)]
    *apart, together = random.Random(2).sample(range(0, count - 1, 2), len(FAULTS) - 1)
    faults = dict(zip((nodes[place] for place in (*apart, together, together + 1)), FAULTS))
    with tempfile.TemporaryDirectory() as folder:
        cluster, began = SimulatedCluster(bench, Path(folder), faults), time.monotonic()
        report = cluster.sweep(nodes)
        write_report(report, Path(folder, "report.html"))
        seconds = time.monotonic() - began - cluster.seconds_playing
    rounds = max(trial.round for trial in report.trials)
    print(f"{count} simulated nodes, {len(report.trials)} pairs, {rounds} rounds: {seconds:.1f} s")
    for finding in report.findings:
        planted = faults.get(finding.host or "", "NOTHING")
        print(f"  {finding.host}: {finding.cause}, where {planted} was planted")
    named = {node.name for node in report.nodes if node.exit_status}
    sys.exit(None if named == set(faults) else "The wrong nodes were named.")


if __name__ == "__main__":
    main()
