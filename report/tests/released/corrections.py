"""Where today's answer differs from the frozen one on purpose. Each has today's right value."""

import copy
import re

import pytest

REWORDED = {
    # One remedy for a missing GPU, whichever reference shows it.
    "Look for it in nvidia-smi and in the kernel's log. If the node is meant to have fewer GPUs, "
    "give it a baseline with `gpuxfer baseline accept --fewer-gpus`.": (
        "Look for it in nvidia-smi, in the kernel's log and among the container's devices. If this "
        "machine is meant to have fewer GPUs, use `baseline accept --fewer-gpus`."
    ),
    "The run and the base have": "The run and the baseline have",
}
_OUTLIER = re.compile(r"(\w+): (.*?) reaches (\S+) GB/s, against (\S+) (on the fastest like it)")
_TYPICAL = {"fleet nodes": "n1", "fleet sweeps": "good"}


class Matching:
    def __init__(self, pattern):
        self.pattern = pattern

    def __eq__(self, text):
        return bool(re.fullmatch(self.pattern, text))

    def __repr__(self):
        return f"Matching({self.pattern!r})"


def corrected(answer):
    command, content = answer["command"], copy.deepcopy(answer["json"])
    for finding in content["findings"]:
        for was, now in REWORDED.items():
            finding["message"] = finding["message"].replace(was, now)
        _name_the_other_node(finding, command)
        _tell_an_outlier_as_any_change(finding)

    # The baseline's hardware had only the GPUs that the run shared with it.
    if re.search(r"^compare .*(gpu_lost|gpu_hidden|narrowed)", command):
        content["baseline"][0]["hardware"] = "4 × Simulated GPU"
    # The cases of the GPUs outside the job were left out in silence.
    if "narrowed" in command:
        content["notes"].append("Narrowed on purpose: 272 cases of the baseline not measured.")
    # Five of the seven steps were below the thresholds of `check`.
    if command.startswith("trend real/h200-d"):
        kept = ("d2h_many_loop", "alloc_pinned")
        content["findings"] = [one for one in content["findings"] if one["mode"] in kept]
    return content


def _name_the_other_node(finding, command):
    node = _TYPICAL.get(" ".join(command.split()[:2]))
    if node and finding["kind"] == "outlier" and "on other nodes" in finding["message"]:
        finding["message"] = finding["message"].replace(
            "the card and the slot can do", f"{node} has"
        )


def _tell_an_outlier_as_any_change(finding):
    """A GPU that is slower than its siblings had a sentence of its own, and no `change`.

    It now names the slowest of its curves, and no longer the first.
    """
    if found := _OUTLIER.match(finding["message"]):
        mode, _, now, was, against = found.groups()
        rest = finding["message"][found.end() :].replace("more like it", "more curve")
        start = rf"{mode} \w+ → \w+ is \d+% slower: \S+ GB/s at 64 MiB, against \S+ {against}"
        finding["change"] = pytest.approx(float(now) / float(was) - 1, abs=0.02)
        finding["message"] = Matching(start + re.escape(rest).replace("curve", "curves?"))
