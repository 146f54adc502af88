"""Prints how well `gpuxfer trend` finds steps: planted ones in real runs, and other projects'.

Usage: python benchmarks/trend_steps.py DATA

DATA/gpu-runs has a .tar.xz for each machine, whose quiet/*.json are consecutive processes of an
unchanged machine. Each stands for one night. DATA/series has the other projects' histories.
"""

from __future__ import annotations

import sys
import tarfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuxfer.model import Run
from gpuxfer.store.files import parse_runs
from gpuxfer.trends.history import Step
from gpuxfer.trends.machines import histories
from gpuxfer.trends.series import moves
from gpuxfer.trends.steps import steps_in
from gpuxfer.verdict.spreads import ESTIMATES, log_time

LOCAL = {"d2d_memcpy", "d2d_kernel"}
LARGE = 16 * 2**20

# What each project's tests expect of its own detector.
EXPECTED = {
    "mozilla_runs1": [1365019665],
    "mozilla_runs2": [1357704596, 1358971894, 1365014104],
    "mozilla_runs3": [1335293827, 1338839958],
    "mozilla_runs4": [1364922838],
    "mozilla_runs5": [],
    "mozilla_a11y": [1366197637, 1367799757],
    "tigerbeetle": [15, 71],
}


def nights_in(archive: Path) -> list[Run]:
    nights = []
    with tarfile.open(archive) as files:
        for member in files:
            if "/quiet/" in member.name and (file := files.extractfile(member)):
                nights.append(parse_runs(file.read().decode(), member.name)[0])
    return sorted(nights, key=lambda night: night.source)


def planted(nights: Sequence[Run], factors: Sequence[float]) -> list[tuple[str, Step]]:
    """What is found after each night's large local copies took that many times as long."""
    scaled = []
    for night, factor in zip(nights, factors):
        chosen = [case.curve.mode in LOCAL and (case.size or 0) >= LARGE for case in night.cases]
        table = replace(night.table, seconds=night.table.seconds * np.where(chosen, factor, 1))
        scaled.append(replace(night, table=table))
    return [(step.change.now.curve.mode, step) for step in steps_in(histories(scaled)[0][0], [])]


def report_machine(archive: Path) -> None:
    nights = nights_in(archive)
    count = len(nights)
    places = range(5, count - 4)
    found = others = spikes = 0
    quiet = planted(nights, [1] * count)
    for place in places:
        changes = planted(nights, [1.03 if night >= place else 1 for night in range(count)])
        hits = [m for m, s in changes if m in LOCAL and not s.until and abs(s.night - place) <= 1]
        found += set(hits) == LOCAL
        others = max(others, len(changes) - len(hits))
        changes = planted(nights, [1.5 if night == place else 1 for night in range(count)])
        spikes += len(changes) > len(quiet)
    slope = planted(nights, np.linspace(1, 1.06, count).tolist())
    drifts = {mode for mode, step in slope if step.until} >= LOCAL
    print(
        f"| {archive.name.split('.')[0]} | {count} | {len(quiet)} | {found} of {len(places)} "
        f"| {others} | {spikes} of {len(places)} | {'found' if drifts else 'missed'} |"
    )


def report_series(path: Path) -> None:
    times, values = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    found = moves(np.log(values), log_time(ESTIMATES["local"].runs))
    steps = [move.start for move in found if move.end is None]
    expected = np.searchsorted(times, EXPECTED[path.stem]).tolist()
    hits = sum(any(abs(step - place) <= 1 for step in steps) for place in expected)
    print(
        f"| {path.stem} | {len(values)} | {len(expected)} | {hits} | {len(steps) - hits} "
        f"| {len(found) - len(steps)} |"
    )


def main(data: Path) -> None:
    print("| Machine | Runs | Unchanged | 3% step found | Most others | Bad night | 6% drift |")
    for archive in sorted(data.glob("gpu-runs/*.tar.xz")):
        report_machine(archive)
    print("\n| Series | Points | Expected | Found within one point | Other steps | Drifts |")
    for name in EXPECTED:
        report_series(data / "series" / f"{name}.csv")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
