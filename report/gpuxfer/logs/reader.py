"""From a log's text to one run, in which each run of a tool is a process."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count, islice
from statistics import median

from gpuxfer.logs import bandwidth_test, nccl_tests, nvbandwidth, p2p_test, simple_p2p
from gpuxfer.logs.library_messages import ERROR_KEYWORDS, first_error
from gpuxfer.logs.lines import Landmarks, Line, as_printed, lines_of, without_prefixes
from gpuxfer.logs.log_format import LogFormat
from gpuxfer.logs.tool_run import Command, ToolRun, gpu
from gpuxfer.model import (
    Case,
    GpuxferError,
    Process,
    Run,
    Table,
    case_named,
    in_order,
    pooled,
    words,
)
from gpuxfer.model.evidence import REVISION, UNKNOWN_GPU, Evidence, Gpu, Knowledge, Machine
from gpuxfer.model.hardware import alike_models

FORMATS = (
    nvbandwidth.FORMAT,
    nccl_tests.FORMAT,
    bandwidth_test.FORMAT,
    p2p_test.FORMAT,
    simple_p2p.FORMAT,
)

LARGEST_LOG = 16 * 2**20  # In characters.
MOST_LINES = 200_000
MOST_RUNS = 5000

_KEYWORDS = list(dict.fromkeys(word for one in FORMATS for word in one.keywords))
_LANDMARKS = Landmarks(
    own_lines=[
        line for one in FORMATS for line in (one.banner, one.marker, one.json_start) if line
    ],
    keywords=re.compile("|".join(map(re.escape, _KEYWORDS))),
    programs=re.compile(
        "|".join(name for one in FORMATS for name in (one.programs, one.tool) if name)
    ),
)
_PREAMBLE = re.compile(r"Device [0-9]+: |(?:CUDA \w+ |Driver )Version|\w+ Mode$|\.+$")
_SELECTION = re.compile(
    r"(?:CUDA_VISIBLE_DEVICES=[\"']?|\bpair )([0-9]{1,3}(?:, ?[0-9]{1,3})*)\b", re.IGNORECASE
)


@dataclass
class _Section:
    """One run of a tool, among whatever else a terminal showed."""

    format: LogFormat
    before: list[Line]  # Back to the end of the last section.
    commands: list[Command]  # Those among the lines before it.
    lines: list[Line] = field(default_factory=list)


def holds_log(text: str) -> bool:
    """Looks only within the limits, so that another program's long output is not refused as one."""
    lines = text[: LARGEST_LOG - 1].splitlines()[:MOST_LINES]
    return run_of_log("\n".join(lines), "") is not None


def run_of_log(text: str, source: str) -> Run | None:
    """Gives None for text that holds no output of NVIDIA's tools."""
    if all(text.find(word, 0, LARGEST_LOG) < 0 for word in (*ERROR_KEYWORDS, *_KEYWORDS)):
        return None
    if len(text) > LARGEST_LOG:
        raise GpuxferError(
            f"{source}: the file is larger than the limit of {LARGEST_LOG // 2**20} MiB for logs."
        )
    if max(text.count("\n"), text.count("\r")) > MOST_LINES:
        raise GpuxferError(
            f"{source}: the file is longer than the limit of {MOST_LINES:,} lines for logs."
        )
    for redact in (one.redact for one in FORMATS if one.redact):
        text = redact(text)
    lines = without_prefixes(as_printed(text), _LANDMARKS)
    text = "".join(line.text for line in lines)
    in_json = chain.from_iterable(one.read_json(text, source) for one in FORMATS if one.read_json)
    runs = list(islice(in_json, MOST_RUNS + 1))
    printed = islice(_printed_runs(lines_of(lines), source), MOST_RUNS + 1)
    # An error inside the JSON also looks like one that was printed alone.
    has_json = bool(runs)
    runs += [run for run in printed if not has_json or run.cases or run.models]
    if len(runs) > MOST_RUNS:
        raise GpuxferError(f"{source}: the file has more than the limit of {MOST_RUNS:,} runs.")
    if not runs:
        return None
    measured = [run for run in runs if run.cases]
    if measured and all(run.verified is not False for run in measured):
        # One that stopped before its first measurement does not count against the others.
        for run in runs:
            if not run.cases:
                run.verified = True
    runs[0].notes += _on_what_is_mixed(runs)
    return pooled([_run(run, ours) for run, ours in zip(runs, _numberings(runs))])


def _printed_runs(lines: Sequence[Line], source: str) -> Iterator[ToolRun]:
    sections = _sections(lines)
    for section, (command, place) in zip(sections, _commands(sections)):
        run = ToolRun(section.format.tool, source, selection=_selection(section.before))
        run.command, run.place = command, place
        section.format.read(section.lines, run)
        empty = not run.cases and not run.waived
        # In a file, an error can come before the output that was still buffered.
        stopped = (empty or run.cut_short) and not run.failures
        if stopped and (error := first_error(section.before[-3:])):
            run.failures.append(error)
        yield run
    if not sections and (error := first_error(lines)):
        tool = next((one.tool for one in FORMATS if one.tool in error.message), "a CUDA program")
        yield ToolRun(tool, source, failures=[error])


def _commands(sections: Sequence[_Section]) -> Iterator[tuple[Command | None, int]]:
    """A command holds for the tool's runs up to the next one, as a loop or a launcher starts many.

    Several commands before as many runs, as from a script, are one for each.
    """
    groups: list[list[_Section]] = []
    for section in sections:
        if section.commands or not groups or groups[-1][0].format is not section.format:
            groups.append([])
        groups[-1].append(section)
    for group in groups:
        commands = group[0].commands
        for place in range(len(group)):
            own = commands[place : place + 1] if len(commands) == len(group) else commands[-1:]
            yield next(iter(own), None), place + 1


def _sections(lines: Sequence[Line]) -> list[_Section]:
    sections: list[_Section] = []
    current = None
    outside: list[Line] = []
    for line in lines:
        found, begun = _recognised(line.text)
        if found and (begun or current is None or current.format is not found):
            # A section that never ended holds the command that started this one.
            earlier = current.lines if current else outside
            top: list[Line] = []
            while earlier and len(top) < 3 and earlier[-1].text.startswith(found.above_banner):
                top.insert(0, earlier.pop())
            before = [one for one in earlier[-1:] if _selection([one])] if current else outside
            commands = found.commands_in(earlier[-3:] if current else outside)
            current, outside = _Section(found, before, commands, top), []
            kept = 0 if earlier is before else 1  # The earlier section's first line.
            while not begun and len(earlier) > kept and _PREAMBLE.match(earlier[-1].text):
                current.lines.insert(0, earlier.pop())
            sections.append(current)
        (current.lines if current else outside).append(line)
        if current and current.format.end.match(line.text):
            current = None
    return sections


def _recognised(text: str) -> tuple[LogFormat | None, bool]:
    """The format of which this is a line, and whether it is the banner."""
    if not _LANDMARKS.keywords.search(text):
        return None, False
    if begun := next((one for one in FORMATS if one.banner.search(text)), None):
        return begun, True
    return next((one for one in FORMATS if one.marker.match(text)), None), False


def _selection(before: Sequence[Line]) -> tuple[int, ...]:
    for line in reversed(before[-3:]):
        if found := _SELECTION.search(line.text):
            return tuple(dict.fromkeys(int(number) for number in found[1].split(",")))
    return ()


def _numberings(runs: Sequence[ToolRun]) -> list[dict[str, str]]:
    """For each run, our name for each of its GPUs. No name stands for two GPUs of the file."""
    sweep = len({run.selection for run in runs if run.selection}) > 1
    taken: dict[str, tuple[str | None, tuple[int, ...] | None]] = {}
    result = []
    for run in runs:
        wanted = _wanted(run, sweep=sweep)
        ours: dict[str, str] = {}
        for theirs, name in wanted.items():
            model, address = run.models.get(theirs), run.addresses.get(theirs)
            fitting = [
                known
                for known, (its_model, its_address) in taken.items()
                if alike_models(model, its_model)
                and (address == its_address or not address or not its_address)
                and known not in ours.values()
            ]
            if name in taken and name not in fitting:
                used = {*taken, *wanted.values()}
                name = next(iter(fitting), None) or next(
                    gpu(number) for number in count() if gpu(number) not in used
                )
            known = taken.get(name, (None, None))
            taken[name] = (known[0] or model, known[1] or address)
            ours[theirs] = name
        moved = [
            f"device {theirs[3:]} is {name}" for theirs, name in ours.items() if theirs != name
        ]
        if sweep and run.selection:
            run.notes.append("The GPU numbers are taken from the command line above each run.")
        elif moved:
            models = words.listed(list(dict.fromkeys(run.models.values())))
            run.notes.append(
                f"In the run{f' on {models}' if models else ''}, the tool's "
                f"{words.listed(moved, 16)}."
            )
        result.append(ours)
    return result


def _wanted(run: ToolRun, *, sweep: bool) -> dict[str, str]:
    named = [*run.cases, *(failure.name for failure in run.failures)]
    ends = [*run.access, *(case_named(name).curve.gpus for name in named)]
    gpus = in_order([*run.models, *(end for some in ends for end in some)])
    if sweep and all(int(name[3:]) < len(run.selection) for name in gpus):
        return {name: gpu(run.selection[int(name[3:])]) for name in gpus}
    if len(set(run.addresses.values())) == len(gpus):  # CUDA puts the fastest first.
        return dict(zip(sorted(gpus, key=lambda name: run.addresses[name]), gpus))
    return {name: name for name in gpus}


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
        revision=REVISION,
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
    context = {key: value for key, value in (("host_name", run.host), ("date", run.date)) if value}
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
