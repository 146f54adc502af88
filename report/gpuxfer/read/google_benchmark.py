"""Google Benchmark JSON: a gpuxfer run, one gpuxfer-bench process, or any other program's."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from gpuxfer.read.document import UNKNOWN_FORMAT, Document
from gpuxfer.read.rows import gather, lower_quartile, scatter
from gpuxfer.results.errors import InputError
from gpuxfer.results.evidence import Evidence, Failure, Record
from gpuxfer.results.run import Process, Run

# In the context of a file whose repetitions are processes.
PROCESS_STAMP = "gpuxfer_repetitions"


class StoredProcess(Record):
    confirming: bool = False
    evidence: Evidence | None = None


class RunBlock(Record):
    format: int
    kind: Literal["run"]
    finished: bool
    recorded: bool = False
    failures: list[Failure]
    processes: list[StoredProcess]


def run_of(document: Document, source: str) -> Run:
    content = document.content
    context, rows = content.get("context", {}), content.get("benchmarks")
    if not isinstance(rows, list) or not isinstance(context, dict):
        raise InputError(f"{source}: {UNKNOWN_FORMAT}")
    block = _block_of(content.get("gpuxfer"))
    gathered = gather(rows, source, by_process=PROCESS_STAMP in context)

    processes = []
    stored = dict(enumerate(block.processes))
    for index in sorted({*stored, *gathered.samples}):
        samples = gathered.samples[index]
        about = stored.get(index, StoredProcess())
        processes.append(
            Process(
                seconds={name: lower_quartile(times) for name, times in samples.items()},
                scatter={name: scatter(times) for name, times in samples.items() if len(times) > 2},
                evidence=about.evidence,
                confirming=about.confirming,
            )
        )

    failures = list(block.failures)
    explained = {f.name for p in processes if p.evidence for f in p.evidence.failures}
    explained.update(failure.name for failure in failures)
    failures += [
        Failure(kind="error", name=name, message=message)
        for name, message in gathered.errors.items()
        if name not in explained
    ]
    return Run(
        source=source,
        processes=tuple(processes),
        cases=gathered.cases,
        context=context,
        date=date_of(context),
        cut_short=document.cut_short or not block.finished,
        own_failures=tuple(failures),
        recorded=block.recorded,
        skipped=gathered.skipped,
    )


def _block_of(raw: object) -> RunBlock:
    if isinstance(raw, dict) and raw.get("kind") == "run":
        return RunBlock.model_validate(raw)
    only = [] if raw is None else [StoredProcess(evidence=Evidence.model_validate(raw))]
    return RunBlock(format=1, kind="run", finished=True, failures=[], processes=only)


_DATE = TypeAdapter(datetime)


def date_of(context: dict[str, Any]) -> datetime | None:
    try:
        date = _DATE.validate_python(context.get("date"))
    except ValidationError:
        return None
    return date if date.tzinfo else date.replace(tzinfo=timezone.utc)
