"""The folder of baselines, with one file for each hardware. docs/formats.md describes it."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from filelock import FileLock, Timeout

from gpuxfer.collector import collector_paused
from gpuxfer.model import GpuxferError, Hardware, Run, naming
from gpuxfer.store.baseline_file import run_by_run, text_of
from gpuxfer.store.files import parse_runs
from gpuxfer.store.identity import Identity
from gpuxfer.store.text import may_be_read, read_text, write_atomically

SHIPPED = Path(__file__).parent.parent / "reference"
_SECONDS_FOR_THE_LOCK = 600
_LARGE = 2**22  # Characters. A baseline of this size takes a third of a second to read.


def load(folder: Path, gpu_ids: Collection[str] | None = None) -> dict[Path, list[Run]]:
    """With `gpu_ids`, a large file gives only the runs of those GPUs, and one of other GPUs."""
    with naming(folder):
        paths = sorted(folder.iterdir()) if folder.exists() else []
    files = [p for p in paths if p.suffix == ".json" and not p.name.startswith(".")]
    stored = {path: _runs_in(path, gpu_ids) for path in files if may_be_read(path)}
    # A run file that the user put there stands for a baseline until its hardware has one.
    accepted = {runs[0].hardware for runs in stored.values() if runs[0].from_baseline}
    return {
        path: runs
        for path, runs in stored.items()
        if runs[0].from_baseline or runs[0].hardware not in accepted
    }


def _runs_in(path: Path, gpu_ids: Collection[str] | None) -> list[Run]:
    text = read_text(path)
    if len(text) > _LARGE:
        # An error is left to the whole text, so that the message names the right line.
        with suppress(GpuxferError), collector_paused():
            return [run for one in run_by_run(text, gpu_ids) for run in parse_runs(one, str(path))]
    try:
        with collector_paused():
            return parse_runs(text, str(path))
    except GpuxferError as error:
        raise GpuxferError(
            f"{error} Nothing was changed. Restore the file from version control or a backup, or "
            f"move it out of {path.parent} and make a new baseline with `gpuxfer baseline accept "
            "RUN`."
        ) from error


def all_runs(folder: Path) -> list[Run]:
    return [run for runs in load(folder).values() for run in runs]


def machines(folder: Path) -> list[Identity]:
    """Each machine's `host` and `gpu_ids`. Jobs on several nodes are left out."""
    return [who for who in dict.fromkeys(map(Identity.of, all_runs(folder))) if not who.nodes]


def runs_for(folder: Path, run: Run) -> list[Run]:
    """A machine that is in its baseline is judged by its own runs alone, among hundreds.

    One run of another machine is enough to show that the baseline is shared.
    """
    some = [base for runs in load(folder, run.gpu_ids).values() for base in runs]
    own = (base for base in some if base.cases and not base.gpu_ids.isdisjoint(run.gpu_ids))
    known = any(run.hardware.is_part_of(base.hardware) and base.knows.every_gpu for base in own)
    return some if known else all_runs(folder)


@contextmanager
def changing(folder: Path) -> Iterator[dict[Path, list[Run]]]:
    """Gives the baselines, which no other command changes until the block ends."""
    lock = FileLock(folder / ".lock", timeout=_SECONDS_FOR_THE_LOCK)
    with naming(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            busy = "another command is still changing the baselines. Nothing was changed."
            raise GpuxferError(f"{folder}: {busy}") from error
    try:
        yield load(folder)
    finally:
        lock.release()


def save(path: Path, runs: Sequence[Run]) -> Path:
    """Within `changing`. The runs are of one hardware, and `baseline_in` gives the file."""
    write_atomically(path, text_of(runs))
    return path


def baseline_in(
    folder: Path, stored: dict[Path, list[Run]], hardware: Hardware
) -> tuple[Path, list[Run]]:
    """The file to write this hardware's baseline to, and the runs that the baseline has now.

    The user may have renamed the file, and a copy beside it does not take its place. Nothing but
    that baseline is ever overwritten.
    """
    usual = folder / _file_name(hardware)
    found = [path for path, runs in stored.items() if runs[0].hardware == hardware]
    if found and stored[found[0]][0].from_baseline:
        path = usual if usual in found else found[-1]
        return path, stored[path]
    names = chain([usual], (usual.with_stem(f"{usual.stem}-{n}") for n in count(2)))
    return next(p for p in names if not p.exists()), [run for p in found for run in stored[p]]


def _file_name(hardware: Hardware) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", str(hardware).lower().replace(" × ", "x-")).strip("-")
    digest = hashlib.sha256(json.dumps(hardware.stored(), sort_keys=True).encode()).hexdigest()
    return f"{'simulated-' if hardware.simulated else ''}{words[:80]}-{digest[:8]}.json"
