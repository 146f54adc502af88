"""The job that checks one node: its script, and what it asks of Slurm."""

from __future__ import annotations

import math
import shlex
import sys
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from gpuxfer.cluster.slurm import Host
from gpuxfer.run.options import BenchOptions


@dataclass(frozen=True)
class CheckJob:
    bench: BenchOptions
    baselines: Path
    config: Path | None
    time_limit: timedelta
    sbatch: tuple[str, ...]  # The user's own options.

    def measuring(self) -> list[str]:
        """The options of `check` that decide what a result holds."""
        asked = self.bench
        bench = [f"--bench={asked.bench.absolute()}"] if asked.bench else []
        return [*asked.selection(), f"--processes={asked.process_count}", *bench]

    def script(self, folder: Path) -> str:
        """Each attempt gets a folder, named for its job. The verdict is read from the run in it."""
        check = [
            *(sys.executable, "-m", "gpuxfer", "check", "--no-report", "--fail-on=none"),
            *self.measuring(),
            f"--deadline={self.bench.deadline}",
            f"--baselines={self.baselines.absolute()}",
            *([f"--config={self.config.absolute()}"] if self.config else []),
        ]
        results = f'{shlex.quote(str(folder.absolute()))}/"$SLURM_JOB_ID"'
        return f"#!/bin/sh\nexec {shlex.join(check)} --results={results}\n"

    def options(self, host: Host, folder: Path) -> list[str]:
        """The user's come after the defaults, and so replace them."""
        options = [f"--partition={host.partition}", "--export=ALL"]
        options.append(f"--time={math.ceil(self.time_limit.total_seconds() / 60)}")
        # Slurm refuses two ways of asking for memory or for GPUs.
        if not self._asks_for("--mem=", "--mem-per-") and "--mem" not in self.sbatch:
            options.append("--mem=0")
        if host.gpus and not self._asks_for("--gres=", "--gpus", "-G"):
            options.append(f"--gres=gpu:{host.gpus}")
        log = f"{str(folder.absolute()).replace('%', '%%')}/%j.log"
        whole_node = [f"--nodelist={host.name}", "--nodes=1", "--exclusive", "--no-requeue"]
        return [*options, *self.sbatch, *whole_node, f"--output={log}", f"--error={log}"]

    def _asks_for(self, *starts: str) -> bool:
        return any(option.startswith(starts) for option in self.sbatch)
