"""Where today's answer differs from the frozen one on purpose. Each has today's right value."""

import copy
import re
from pathlib import Path

import pytest

_BUSY = "compare baselines real/h100-f/busy-host-memory.json"
_OUTLIER = re.compile(r"\w+: .*? reaches (\S+) GB/s, against (\S+) on the fastest like it")
# Notes that were added: on controls, rules, accepting and drivers.
_NEW_NOTE = re.compile(
    r"The host's memory was not measured|A tolerance .* applies|A waiver .* is in force"
    r"|The speeds are the same|The baseline gains|The driver differs|If .* make this run the base"
    r"|If the machine is meant to have fewer GPUs"
)
# What a sentence must still say, however it is worded: its GPUs, modes, versions and amounts.
_FACT = re.compile(r"\bgpu\d+|\b(?:h2d|d2h|d2d|p2p|duplex)_\w+|\bx\d+|\b\d[\d,]*(?:\.\d+)+|\d+%")
WORDING = Path(__file__).with_name("wording.txt")


class Share:
    def __eq__(self, value):
        return 0 < value <= 1


class Saying:
    """Equals a sentence of wording.txt that keeps the facts of the released one."""

    known = frozenset(WORDING.read_text().splitlines())

    def __init__(self, released):
        self.facts = set(_FACT.findall(released))

    def __eq__(self, text):
        return text in self.known and self.facts <= set(_FACT.findall(text))

    def __repr__(self):
        return f"a line of {WORDING.name} with {sorted(self.facts)}"


def without_additions(content):
    for holder in (content, *content.get("nodes", [])):
        if "notes" in holder:
            holder["notes"] = [note for note in holder["notes"] if not _NEW_NOTE.match(note)]
    return content


def _is_of_the_build(answer):
    """A build that does not suit the driver was called a broken machine."""
    causes = {finding["cause"] for finding in answer["json"]["findings"]}
    return not causes.isdisjoint({"driver_too_old", "architecture_not_built"})


def corrected_status(answer):
    if _is_of_the_build(answer):
        return 5
    return 4 if answer["command"] == _BUSY else answer["status"]


def corrected(answer):
    command, content = answer["command"], copy.deepcopy(answer["json"])
    for finding in content["findings"]:
        _tell_an_outlier_as_any_change(finding)

    if _is_of_the_build(answer):
        content["verdict"] = None
    # The baseline's hardware had only the GPUs that the run shared with it.
    if re.search(r"^compare .*(gpu_lost|gpu_hidden|narrowed)", command):
        content["baseline"][0]["hardware"] = "4 × Simulated GPU"
    # The cases of the GPUs outside the job were left out in silence.
    if "narrowed" in command:
        content["notes"].append("")
    # The steps were below the thresholds of `check`, or came and went with the host's memory.
    if command.startswith("trend real/h200-d"):
        content["findings"] = []
    # `show` and `report` said "pass" of a run with a fault. They still exit 0.
    if re.match(
        r"(show|report) runs/(link_narrow|acs_redirect|one_slow).json( --baselines n|$)", command
    ):
        content["verdict"] = "regression"
    # A fault of every GPU is told once.
    if "all_nvlinks_down" in command or answer["tape"] == "tapes/7":
        _tell_once(content, "nvlink_down")
    # An upload at 67% of the wire rate, for which there is no baseline.
    if command == "compare real/h100-f/quick real/h200-d/quick":
        content["findings"].insert(0, {"kind": "warning", "cause": "host_memory_slow"})
    # It was that of a whole curve, and untrue of its cases. test_false_passes.py tries today's.
    for holder in (content, *content["results"]):
        if holder.get("detectable_drop"):
            holder["detectable_drop"] = Share()
    # Twelve processes were loading the host's memory, and that was a regression without a cause.
    if command == _BUSY:
        content["verdict"] = "no_verdict"
        for finding in content["findings"]:
            message = f"{finding['message'].partition(' is ')[0]} 28%"
            finding.update(kind="disturbed", cause="host_busy", message=message)
    return _reworded(content)


def _reworded(content):
    for holder in (content, *content.get("nodes", [])):
        for key in holder.keys() & {"notes", "assumptions"}:
            holder[key] = [*map(Saying, holder[key])]
    if "error" in content:
        content["error"] = Saying(content["error"])
    for finding in (finding for finding in content["findings"] if "message" in finding):
        finding["message"] = Saying(finding["message"])
    return content


def _tell_once(content, cause):
    def is_the_second(finding):
        return finding["cause"] == cause and finding["devices"] == ["gpu1"]

    content["findings"] = [finding for finding in content["findings"] if not is_the_second(finding)]
    for finding in (finding for finding in content["findings"] if finding["cause"] == cause):
        seen = finding["message"].partition("gpu0 has ")[0]
        finding.update(devices=["gpu0", "gpu1"], message=seen)


def _tell_an_outlier_as_any_change(finding):
    """A GPU that is slower than its siblings had a sentence of its own, and no `change`.

    It now names the slowest of its curves, and no longer the first.
    """
    if found := _OUTLIER.match(finding["message"]):
        finding["change"] = pytest.approx(float(found[1]) / float(found[2]) - 1, abs=0.02)
        finding["message"] = f"{finding['mode']} {finding['message'][found.end() :]}"
