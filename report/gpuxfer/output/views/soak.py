"""What a soak has verified, and what that rules out."""

from __future__ import annotations

import math
from collections import Counter

from gpuxfer.model import RunReport, words
from gpuxfer.output.view import Paragraph, View

_PATHS = {"host": "to and from the host", "local": "within GPU memory", "peer": "between GPUs"}
# Errors at random that are expected this many times fail to come in only 5% of trials.
_EXPECTED_ERRORS = -math.log(0.05)


def outcome_of(report: RunReport) -> View:
    run = report.run
    if not (soak := run.soak):
        return []
    done = f"{words.volume(soak.bytes)} verified in {words.period(soak.seconds)}"
    if any(failure.kind == "wrong_data" for failure in run.failures):
        return [Paragraph(f"{done},", "until wrong bytes ended the soak.")]
    volumes: Counter[str] = Counter()
    for track in soak.tracks:
        volumes[track.path] += track.bytes
    paths = [(volumes[path], where) for path, where in _PATHS.items() if volumes[path]]
    if not paths:
        return []
    each = words.listed(f"{words.volume(count)} {where}" for count, where in paths)
    rates = words.listed(f"{words.volume(n / _EXPECTED_ERRORS)} {where}" for n, where in paths)
    memory = words.span([*soak.memory.values()], words.rough_size)
    advice = [
        f"That was {each}, in {soak.copies:,} copies through {memory} of each GPU's memory.",
        f"With 95% confidence, random errors are rarer than one in {rates}.",
    ]
    if soak.seconds < soak.asked:
        done += f" of the {words.period(soak.asked)} asked for"
    faulty = any(finding.finds_fault for finding in report.findings)
    return [Paragraph(f"{done},", f"with no {'wrong byte' if faulty else 'error'}.", advice=advice)]
