"""Holds every command to what format 1's release answered, on files that the release wrote."""

import hashlib
import json
import lzma
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from helpers import RELEASED, script
from released.corrections import corrected, corrected_status, without_additions

ANSWERS = json.loads(lzma.decompress((RELEASED / "answers.json.xz").read_bytes()))
# It says again what the release's gpuxfer-bench said, process by process.
PLAYER = 'at=$TAPE/$GPUXFER_PROCESS; cat "$at.out"; cat "$at.err" >&2; exit "$(cat "$at.status")"'
GREPPED = ("Run: ", "Report: ", "Markdown: ", "Junit: ", "New baseline: ", "no baseline ")
GREPPED += ("Could not write ",)


def differences(was, now, where=""):
    """A later release may add keys, and nothing else."""
    if isinstance(was, dict) and isinstance(now, dict):
        for key in was:
            yield from differences(was[key], now.get(key, "(no such key)"), f"{where}.{key}")
    elif isinstance(was, list) and isinstance(now, list) and len(was) == len(now):
        for index, pair in enumerate(zip(was, now)):
            yield from differences(*pair, f"{where}[{index}]")
    elif anywhere(now) != (pytest.approx(was) if isinstance(was, float) else anywhere(was)):
        yield where, was, now


def anywhere(value):
    """Without the time in a new run's folder, and without the folder of the benchmark."""
    return (
        re.sub(r"(?<=tonight)/[^/]*|^.*/(?=bench$)", "", value) if isinstance(value, str) else value
    )


@pytest.fixture
def ask(gpuxfer, released, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUXFER_BENCH", str(script(tmp_path / "bench", PLAYER)))

    def call(answer, **how):
        monkeypatch.chdir(shutil.copytree(released, tmp_path / "files", copy_function=os.link))
        monkeypatch.setenv("TAPE", str(Path(answer["tape"] or "").absolute()))
        Path("full.md").symlink_to("/dev/full")
        return gpuxfer(*shlex.split(answer["command"]), **how)

    return call


def named(answer):
    return " ".join(filter(None, (answer["command"], answer["tape"])))


@pytest.mark.parametrize("answer", ANSWERS, ids=named)
def test_the_json_and_the_exit_status_are_as_released(ask, answer):
    reply = ask(answer)
    assert list(differences(corrected(answer), without_additions(reply.json))) == []
    assert reply.code == corrected_status(answer)


@pytest.mark.parametrize(
    "answer", [a for a in ANSWERS if a["command"].startswith(("check", "trend results"))], ids=named
)
def test_the_lines_that_copies_of_the_nightly_job_look_for_are_as_released(ask, answer):
    def looked_for(lines):
        found = [line for line in lines if line[2:].startswith(GREPPED) and line[:2] == "  "]
        return [anywhere(line) for line in found]

    assert looked_for(ask(answer, text=True).out.splitlines()) == looked_for(answer["lines"])


def test_each_of_those_lines_is_frozen():
    frozen = [line for answer in ANSWERS if answer["tape"] for line in answer["lines"]]
    assert all(any(line[2:].startswith(start) for line in frozen) for start in GREPPED)


def test_the_frozen_files_are_never_made_again():
    digests = {f.name: hashlib.sha256(f.read_bytes()).hexdigest()[:16] for f in RELEASED.iterdir()}
    assert digests == {"answers.json.xz": "737720024e27f8a1", "files.tar.xz": "334b143d241ca927"}
