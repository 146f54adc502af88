"""Prints what drawing the report adds to `gpuxfer check`, in CPU time after the measuring.

Usage: python benchmarks/report_cost.py BASE NEW [--quick]
"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

from gpuxfer.cli import publish
from gpuxfer.read.files import read_run, read_runs
from gpuxfer.results.config import Config
from gpuxfer.verdict import judge


def main(base: Path, new: Path, *, quick: bool) -> None:
    start = time.process_time()
    with publish.preparing():
        pass
    prepared = time.process_time() - start
    outcome = judge(read_run(new), read_runs([base]), Config())
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        publish.after_check(outcome, Path(folder), [], brief=quick)
        drawn = time.process_time() - start
        size = Path(outcome.files["report"]).stat().st_size
    print(
        f"{len(outcome.run.cases):,} cases: {prepared:.2f} s beside the measuring, "
        f"{drawn:.2f} s after it, page {size / 1e6:.2f} MB"
    )


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["--quick"]):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]), quick=bool(sys.argv[3:]))
