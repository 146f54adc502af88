"""From a log's text to one run, in which each run of a tool is a process."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from statistics import median

from gpuxfer.logs import nccl_json, nvbandwidth_json, sections
from gpuxfer.logs.lines import as_printed, lines_of
from gpuxfer.logs.numbering import numberings
from gpuxfer.logs.prefixes import without_prefixes
from gpuxfer.logs.tool_run import ToolRun
from gpuxfer.model import Case, GpuxferError, Process, Run, Table, case_named, in_order, pooled
from gpuxfer.model.evidence import UNKNOWN_GPU, Evidence, Gpu, Knowledge, Machine

LARGEST_LOG = 16 * 2**20  # In characters.
MOST_LINES = 200_000
MOST_RUNS = 5000

# Every log has one of these words, and looking for them is far quicker than reading it.
_WORDS = re.compile(
    r"andwidth|P2P|[Cc]uda|CUDA|Peer|Verification|Running|NVML|ASSERT|NCCL|nThread|algbw|_perf|nccl_"
)


def holds_log(text: str) -> bool:
    """Looks only within the limits, so that another program's long output is not refused as one."""
    lines = text[: LARGEST_LOG - 1].splitlines()[:MOST_LINES]
    return run_of_log("\n".join(lines), "") is not None


def run_of_log(text: str, source: str) -> Run | None:
    """Gives None for text that holds no output of NVIDIA's tools."""
    if not _WORDS.search(text, 0, LARGEST_LOG):
        return None
    if len(text) > LARGEST_LOG:
        raise GpuxferError(
            f"{source}: the file is larger than the limit of {LARGEST_LOG // 2**20} MiB for logs."
        )
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise GpuxferError(
            f"{source}: the file is longer than the limit of {MOST_LINES:,} lines for logs."
        )
    lines = without_prefixes(as_printed(nccl_json.without_environment(text)))
    text = "".join(line.text for line in lines)
    in_json = chain(nvbandwidth_json.runs_of(text, source), nccl_json.runs_of(text, source))
    runs = list(islice(in_json, MOST_RUNS + 1))
    printed = islice(sections.runs_of(lines_of(lines), source), MOST_RUNS + 1)
    # An error inside the JSON also looks like one that was printed alone.
    has_json = bool(runs)
    runs += [run for run in printed if not has_json or run.cases or run.models]
    if len(runs) > MOST_RUNS:
        raise GpuxferError(f"{source}: the file has more than the limit of {MOST_RUNS:,} runs.")
    if not runs:
        return None
    measured = [run for run in runs if run.cases]
    for run in runs if measured and all(run.verified for run in measured) else ():
        run.verified = True  # One that stopped before its first figure leaves the others' alone.
    runs[0].notes += _on_what_is_mixed(runs)
    return pooled([_run(run, ours) for run, ours in zip(runs, numberings(runs))])


def _on_what_is_mixed(runs: list[ToolRun]) -> Iterator[str]:
    """A collective's name has no GPUs in it, so runs on other GPUs give the same cases."""
    seen = Counter(name for run in runs for name in run.cases)
    again = [run for run in runs if run.nccl and any(seen[name] > 1 for name in run.cases)]
    facts: dict[str, list[str | None]] = {
        "under drivers": [run.driver for run in runs],
        "with NCCL": [run.nccl.version for run in again if run.nccl],
        "on": [run.host for run in again],
    }
    advice = "are treated as one run. To compare them, put each in its own file."
    for what, values in facts.items():
        if (distinct := [*dict.fromkeys(filter(None, values))])[1:]:
            yield f"The file's runs {what} {', '.join(distinct)} {advice}"
    if len({run.host for run in again}) < len({(r.host, *r.addresses.values()) for r in again}):
        yield f"The file's runs on different GPUs {advice}"


def _run(run: ToolRun, ours: dict[str, str]) -> Run:
    def renamed(case: Case) -> Case:
        return case.renamed(ours)

    tool = " ".join(filter(None, (run.tool, run.version)))
    evidence = Evidence(
        kind="process",
        simulated=False,
        finished=bool(run.failures) or (not run.cut_short and bool(run.cases or run.waived)),
        machine=_machine(run, ours),
        failures=[
            f.model_copy(update={"name": renamed(case_named(f.name)).name}) for f in run.failures
        ],
        notes=list(dict.fromkeys(run.notes)),
        origin=Knowledge(tools=[tool], verified=run.verified, options=bool(run.command)),
    )
    table = Table.of([{name: median(times) for name, times in run.samples.items()}], run.cases, {})
    shown = table.where(lambda case: case.name not in run.parts).renamed(renamed)
    context = {key: told for key, told in (("host_name", run.host), ("date", run.date)) if told}
    return Run(
        run.source, shown, (Process(evidence=evidence),), context, with_parts=table.renamed(renamed)
    )


def _machine(run: ToolRun, ours: dict[str, str]) -> Machine:
    gpus = {
        name: Gpu(
            name=name,
            model=run.models.get(theirs, UNKNOWN_GPU),
            pci_address="{:04x}:{:02x}:{:02x}.0".format(*run.addresses[theirs])
            if theirs in run.addresses
            else "",
            can_access=[ours[peer] for peer in ours if run.access.get((theirs, peer))],
            access_told=[ours[peer] for peer in ours if (theirs, peer) in run.access],
        )
        for theirs, name in ours.items()
    }
    ordered = [gpus[name] for name in in_order(gpus)]
    return Machine(driver=run.driver, gpus=ordered, nccl=run.nccl, nodes=run.nodes)
