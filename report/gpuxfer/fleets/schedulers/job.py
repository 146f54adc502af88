"""The check that a sweep runs on each node."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from gpuxfer.measuring.options import BenchOptions


@dataclass(frozen=True)
class CheckJob:
    bench: BenchOptions
    baselines: Path
    config: Path | None
    time_limit: timedelta

    def build(self) -> list[str]:
        """The options of `check` that choose the benchmark and its NCCL."""
        files = {"bench": self.bench.bench, "nccl": self.bench.nccl}
        return [f"--{name}={path.absolute()}" for name, path in files.items() if path]

    def measuring(self) -> list[str]:
        """The options of `check` that decide what a result holds."""
        asked = self.bench
        return [*asked.selection(), f"--processes={asked.process_count}", *self.build()]

    def arguments(self) -> list[str]:
        """Of `gpuxfer`. The verdict is read from the run, and never from the exit status."""
        deadline = f"--deadline={self.bench.deadline}"
        return ["check", "--no-report", "--fail-on=none", *self.measuring(), deadline]
