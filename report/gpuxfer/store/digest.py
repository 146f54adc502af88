"""A condensed run, kept beside the file. It reads a hundred times faster than the run.

It names the hash of the file that it was made from. Without a digest that fits, the run is read.
"""

from __future__ import annotations

import hashlib
import io
import json
from pathlib import Path

import numpy as np

from gpuxfer.model import Evidence, Process, Run, Table
from gpuxfer.model.table import Details
from gpuxfer.store.upgrade import upgraded

_FORMAT = 1


def digest_path(run: Path) -> Path:
    return run.with_name(f".{run.name}.digest")


def digest_of(run: Run, stored_run: bytes) -> bytes:
    facts = {
        "date": run.context.get("date"),
        "host": run.host,
        "hardware": {"simulated": run.simulated},
        "machine": run.machine.model_dump(mode="json"),
        "modes": run.evidence.modes if run.evidence else {},
        "software": run.software,
        "faults": bool(run.failures) or not run.finished,
    }
    about = [_key(stored_run), facts, list(run.cases.column)]
    packed = io.BytesIO()
    np.savez_compressed(
        packed,
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        seconds=run.table.medians,
        payloads=run.table.details["payload"],
    )
    return packed.getvalue()


def digested(run: Path) -> Run | None:
    """None for a broken run too, as only the run itself says what went wrong."""
    if not digest_path(run).is_file():
        return None
    try:
        with digest_path(run).open("rb") as file, np.load(file) as arrays:
            key, facts, names = json.loads(arrays["about"].tobytes())
            if key != _key(run.read_bytes()) or facts["faults"]:
                return None
            details = dict(zip(names, map(Details, np.nan_to_num(arrays["payloads"]).tolist())))
            table = Table.of([dict(zip(names, arrays["seconds"]))], details, facts["modes"])
        known = {"machine": facts["machine"], "modes": facts["modes"], "failures": []}
        evidence = Evidence(
            kind="process", finished=True, simulated=facts["hardware"]["simulated"], **known
        )
        context = {**facts["software"], "date": facts["date"], "host_name": facts["host"]}
        return upgraded(Run(str(run), table, (Process(evidence=evidence),), context))
    except Exception:  # zipfile, zlib and numpy each have errors of their own for a damaged file.
        return None


def _key(stored_run: bytes) -> str:
    return f"{_FORMAT}:{hashlib.sha256(stored_run).hexdigest()}"
