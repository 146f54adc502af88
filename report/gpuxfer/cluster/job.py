"""The check that a sweep runs on each node."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from gpuxfer.run.options import BenchOptions


@dataclass(frozen=True)
class CheckJob:
    bench: BenchOptions
    baselines: Path
    config: Path | None
    time_limit: timedelta

    def measuring(self) -> list[str]:
        """The options of `check` that decide what a result holds."""
        asked = self.bench
        bench = [f"--bench={asked.bench.absolute()}"] if asked.bench else []
        nccl = [f"--nccl={asked.nccl.absolute()}"] if asked.nccl else []
        return [*asked.selection(), f"--processes={asked.process_count}", *bench, *nccl]

    def arguments(self) -> list[str]:
        """Of `gpuxfer`. The verdict is read from the run, and never from the exit status."""
        deadline = f"--deadline={self.bench.deadline}"
        return ["check", "--no-report", "--fail-on=none", *self.measuring(), deadline]
