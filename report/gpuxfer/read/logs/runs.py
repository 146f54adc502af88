"""From a log's text to one run, in which each run of a tool is a process."""

from __future__ import annotations

import re
from itertools import islice
from statistics import median

from gpuxfer.read.logs import nvbandwidth_json, sections
from gpuxfer.read.logs.lines import as_printed, lines_of
from gpuxfer.read.logs.modes import described_modes
from gpuxfer.read.logs.numbering import numberings
from gpuxfer.read.logs.sheet import Sheet
from gpuxfer.results import names
from gpuxfer.results.errors import InputError
from gpuxfer.results.evidence import FORMAT, UNKNOWN_GPU, Evidence, Gpu, Machine, Origin, Request
from gpuxfer.results.run import Process, Run, pooled

LARGEST_LOG = 16 * 2**20  # In characters.
MOST_LINES = 200_000
MOST_RUNS = 5000

# Every log has one of these words, and looking for them is far quicker than reading it.
_WORDS = re.compile(r"andwidth|P2P|[Cc]uda|CUDA|Peer|Verification|Running|NVML|ASSERT")


def holds_log(text: str) -> bool:
    """Looks only within the limits, so that another program's long output is not refused as one."""
    lines = text[: LARGEST_LOG - 1].splitlines()[:MOST_LINES]
    return run_of_log("\n".join(lines), "") is not None


def run_of_log(text: str, source: str) -> Run | None:
    """Gives None for text that holds no output of NVIDIA's tools."""
    if not _WORDS.search(text, 0, LARGEST_LOG):
        return None
    if len(text) > LARGEST_LOG:
        raise InputError(f"{source}: larger than the limit of {LARGEST_LOG // 2**20} MiB for logs.")
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise InputError(f"{source}: longer than the limit of {MOST_LINES:,} lines for logs.")
    text = as_printed(text)
    sheets = list(islice(nvbandwidth_json.sheets_of(text, source), MOST_RUNS + 1))
    printed = islice(sections.sheets_of(lines_of(text), source), MOST_RUNS + 1)
    # An error inside the JSON also looks like one that was printed alone.
    in_json = bool(sheets)
    sheets += [sheet for sheet in printed if not in_json or sheet.cases or sheet.models]
    if len(sheets) > MOST_RUNS:
        raise InputError(f"{source}: holds more than the limit of {MOST_RUNS:,} runs.")
    if not sheets:
        return None
    drivers = list(dict.fromkeys(sheet.driver for sheet in sheets if sheet.driver))
    if len(drivers) > 1:
        sheets[0].notes.append(
            f"The file's runs under drivers {', '.join(drivers)} are taken together. To compare "
            "them, give each a file."
        )
    return pooled([_run(sheet, ours) for sheet, ours in zip(sheets, numberings(sheets))])


def _run(sheet: Sheet, ours: dict[str, str]) -> Run:
    renamed = {name: names.with_gpus_renamed(name, ours) for name in sheet.cases}
    modes = {names.parse(name).curve.mode for name in (*renamed, *(f.name for f in sheet.failures))}
    stopped = sheet.cut_short or not (sheet.cases or sheet.waived)
    evidence = Evidence(
        format=FORMAT,
        kind="process",
        version="",
        simulated=False,
        finished=bool(sheet.failures) or not stopped,
        seconds=0,
        request=Request(),
        machine=_machine(sheet, ours),
        modes={name: mode for name, mode in described_modes().items() if name in modes},
        planned=len(renamed),
        skips=[],
        failures=[
            failure.model_copy(
                update={
                    "name": names.with_gpus_renamed(failure.name, ours),
                    "message": names.with_gpus_renamed(failure.message, ours),
                }
            )
            for failure in sheet.failures
        ],
        notes=list(dict.fromkeys(sheet.notes)),
        origin=Origin(
            tools=[" ".join(filter(None, (sheet.tool, sheet.version)))], verified=sheet.verified
        ),
    )
    process = Process(
        {renamed[name]: median(samples) for name, samples in sheet.samples.items()},
        {renamed[name]: share for name, share in sheet.rounding.items()},
        evidence,
    )
    return Run(
        sheet.source,
        (process,),
        {renamed[name]: case for name, case in sheet.cases.items() if name not in sheet.parts},
        {"host_name": sheet.host} if sheet.host else {},
        parts={renamed[name]: case for name, case in sheet.cases.items() if name in sheet.parts},
    )


def _machine(sheet: Sheet, ours: dict[str, str]) -> Machine:
    gpus = {
        name: Gpu(
            name=name,
            model=sheet.models.get(theirs, UNKNOWN_GPU),
            id=name,
            pci_address="{:04x}:{:02x}:{:02x}.0".format(*sheet.addresses[theirs])
            if theirs in sheet.addresses
            else "",
            architecture=0,
            multiprocessors=0,
            memory=0,
            can_access=[ours[peer] for peer in ours if sheet.access.get((theirs, peer))],
            access_told=[ours[peer] for peer in ours if (theirs, peer) in sheet.access],
        )
        for theirs, name in ours.items()
    }
    return Machine(driver=sheet.driver, gpus=[gpus[name] for name in names.in_order(gpus)])
