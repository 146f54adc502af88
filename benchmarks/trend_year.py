"""Prints the disk, time and memory that 36 and 365 nights of one machine's checks take.

Usage: python benchmarks/trend_year.py RUN FOLDER

RUN is what one `gpuxfer check` left: a folder with run.json and its report. FOLDER receives the
nights, which are that run with fresh noise, a new driver on night 20, and from then on local
copies that take 5% longer. They are stored as `check` would have left them.
"""

from __future__ import annotations

import gzip
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np

from gpuxfer.model import Process, Run
from gpuxfer.store.digest import digest_of, digest_path
from gpuxfer.store.folders import read_run
from gpuxfer.store.results_folder import PLAIN_RUNS
from gpuxfer.store.run_file import write_run

UPGRADE = 20


def on_night(run: Run, night: int) -> Run:
    random = np.random.default_rng(night)
    date = datetime(2026, 1, 1, 2, tzinfo=timezone.utc) + timedelta(days=night)
    slower = [night >= UPGRADE and case.name.startswith("d2d_") for case in run.cases]
    factors = np.where(slower, 1.05, 1) * random.lognormal(0, 0.01, run.table.seconds.shape)
    driver = "590.10.01" if night >= UPGRADE else run.machine.driver
    blocks = filter(None, (process.evidence for process in run.processes))
    return replace(
        run,
        table=replace(run.table, seconds=run.table.seconds * factors),
        processes=tuple(Process(evidence=one.with_machine(driver=driver)) for one in blocks),
        context={**run.context, "date": date.isoformat()},
    )


def fill(check: Path, folder: Path, nights: int) -> None:
    run = read_run(check / "run.json")
    drawn = {file.name: file.read_bytes() for file in check.iterdir() if file.name != "run.json"}
    packed = {f"{name}.gz": gzip.compress(data, 6) for name, data in drawn.items()}
    for night in range(nights):
        tonight, old = on_night(run, night), night < nights - PLAIN_RUNS
        path = folder / f"{tonight.date:%Y-%m-%dT%H-%M-%SZ}" / "run.json"
        write_run(tonight, path)
        for name, data in (packed if old else drawn).items():
            path.with_name(name).write_bytes(data)
        if old:  # As store.archive does, but without reading the run back.
            stored, target = gzip.compress(path.read_bytes(), 6), path.with_name("run.json.gz")
            target.write_bytes(stored)
            digest_path(target).write_bytes(digest_of(tonight, stored))
            path.unlink()


def measure(folder: Path, title: str) -> None:
    disk = sum(file.stat().st_size for file in folder.rglob("*"))
    page = folder.with_suffix(".html")
    command = [sys.executable, "-m", "gpuxfer", "trend", folder, "-o", page, "--format", "json"]
    start = time.monotonic()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        findings = json.load(child.stdout)["findings"]
        usage = os.wait4(child.pid, 0)[2]
    planted = sum(finding["mode"].startswith("d2d_") for finding in findings)
    print(
        f"{title}: {disk / 1e6:.0f} MB on disk, {time.monotonic() - start:.0f} s "
        f"({usage.ru_utime + usage.ru_stime:.0f} s of CPU), largest process "
        f"{usage.ru_maxrss * 1024 / 1e6:.0f} MB, page {page.stat().st_size / 1e6:.1f} MB, "
        f"{planted} findings in local modes and {len(findings) - planted} others",
        flush=True,
    )


def main(check: Path, work: Path) -> None:
    for nights in (36, 365):
        folder = work / f"nights-{nights}"
        fill(check, folder, nights)
        measure(folder, f"{nights} nights")
        bare = work / f"bare-{nights}"
        shutil.copytree(folder, bare, ignore=shutil.ignore_patterns(".*"), copy_function=os.link)
        measure(bare, f"{nights} nights without digests")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
