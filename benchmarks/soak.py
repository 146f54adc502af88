"""Prints what verifying every copy costs on a real GPU, and shows that a flipped bit is found.

Usage: python benchmarks/soak.py BUILD FOLDER [SECONDS]

BUILD has gpuxfer-bench and gpuxfer-bench-one-gpu, and FOLDER receives the runs. The soak lasts
300 seconds unless you say otherwise. This needs Linux, whose /proc gives the memory in use.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import gpuxfer
from gpuxfer.model import Run

FLIPPED_COPY = 1_000_000


def flipped_bit(build: Path, folder: Path) -> None:
    asked = ["--soak=60", "--modes=h2d_pinned", "--sizes=4KiB"]
    spoiling = {"GPUXFER_DEVICES": "1", "GPUXFER_FLIP": str(FLIPPED_COPY)}
    command = [str(build / "gpuxfer-bench-one-gpu"), *asked, f"--benchmark_out={folder}/flip.json"]
    status = subprocess.run(command, env=os.environ | spoiling).returncode
    run = gpuxfer.load(folder / "flip.json")
    verified = run.soak.copies if run.soak else 0
    print(f"A bit flipped in copy {FLIPPED_COPY:,}: exit {status}, after {verified:,} right copies")


def checked(build: Path, folder: Path) -> Run:
    began = time.monotonic()
    command = [*command_of("check", build), "--results", folder / "check", "--fail-on=broken"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, run = time.monotonic() - began, gpuxfer.load(folder / "check")
    series = run.evidence.spent["series"] if run.evidence else 0
    print(f"check: {seconds:.1f} s, of which the series took {series:.2f} s")
    return run


def command_of(name: str, build: Path) -> list[str | Path]:
    return [sys.executable, "-m", "gpuxfer", name, "--bench", build / "gpuxfer-bench"]


def resident_mib(process: int) -> float:
    """With its children's."""
    pages = 0
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = file.read_text().rpartition(")")[2].split()
            pages += int(fields[21]) if str(process) in (file.parent.name, fields[1]) else 0
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def soaked(build: Path, folder: Path, seconds: int, duplex: float) -> None:
    command = [*command_of("soak", build), f"--duration={seconds}s", "--results", folder / "soak"]
    with subprocess.Popen(command) as running:
        began = time.monotonic()
        while running.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                running.wait(20)
            if (folder / "soak").is_dir() and (soak := gpuxfer.load(folder / "soak").soak):
                moved = sum(track.bytes for track in soak.tracks if track.path == "host") / 1e9
                busy, whole = moved / (soak.seconds - soak.idle_seconds), moved / soak.seconds
                print(
                    f"After {time.monotonic() - began:.0f} s: {resident_mib(running.pid):,.0f} MiB "
                    f"in use. The host link verifies {busy:.1f} GB/s ({busy / duplex:.1%}), or "
                    f"{whole:.1f} ({whole / duplex:.1%}) with the rests"
                )
    print(f"soak: exit {running.returncode}")


def main() -> None:
    build, folder = Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    flipped_bit(build, folder)
    duplex = [r for r in checked(build, folder).largest if r.curve.mode == "duplex_pinned"]
    total = sum(result.gb_per_s for result in duplex)
    print(f"duplex_pinned: {total:.1f} GB/s")
    soaked(build, folder, int(sys.argv[3]) if sys.argv[3:] else 300, total)


if __name__ == "__main__":
    main()
