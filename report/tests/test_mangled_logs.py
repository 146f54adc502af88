"""Logs that were cut, joined, prefixed and reordered give no figure that their text lacks."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest

from gpuxfer.model import GpuxferError
from gpuxfer.store.files import parse_runs
from log_samples import SAMPLES
from nccl_samples import PROGRAMS, nccl_log

REPORTS = Path(__file__).parent / "cases" / "reports"
LOGS = [*SAMPLES.values()]
LOGS += [path.read_text() for path in sorted(REPORTS.rglob("*")) if path.suffix in (".log", ".txt")]
PREFIXES = ["[1,{}]<stdout>:", "{}: ", "node{}: ", "2026-01-02T03:04:0{}Z ", "> ", "[pod/p-{}/c] "]
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]\d+)?")
GIB = 2**30 / 1e9


def any_log(chance):
    if chance.random() < 0.5:
        return chance.choice(LOGS)
    hosts = chance.sample("abc", chance.randint(1, 2))
    job = chance.choice([*PROGRAMS]), chance.choice([2, 4, 8]), hosts, chance.uniform(5, 400)
    return nccl_log(*job, chance.choice([2021, 2023, 2025]), chance.random() < 0.8)


def cut(text, chance):
    start, end = sorted(chance.randrange(len(text) + 1) for _ in range(2))
    lines = text.splitlines(keepends=True)
    first, last = sorted(chance.randrange(len(lines) + 1) for _ in range(2))
    return chance.choice([text[:end], text[start:], "".join(lines[:first] + lines[last:])])


def joined(text, chance):
    return chance.choice(["", "\n"]).join(chance.sample([text, any_log(chance)], 2))


def prefixed(text, chance):
    prefix = chance.choice(PREFIXES).format(chance.randrange(3))
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def reordered(text, chance):
    lines = text.splitlines(keepends=True)
    first, middle, last = sorted(chance.randrange(len(lines) + 1) for _ in range(3))
    if chance.random() < 0.5:
        lines[first:last] = lines[middle:last] + lines[first:middle]
    else:
        lines[first:middle] = chance.sample(lines[first:middle], middle - first)
    return "".join(lines)


def mangled(seed):
    chance = random.Random(seed)
    text = any_log(chance)
    for change in chance.choices(
        [cut, joined, joined, prefixed, reordered], k=chance.randint(1, 4)
    ):
        text = change(text, chance)
    return text


def is_printed(result, numbers, text):
    """Allowing for the conversions that docs/importing.md lists."""
    if result.case.traits.collective and '"alg_bw"' not in text:
        rows = [row.split() for row in re.findall(rf"\b{result.size} +\d+ +[a-z].*", text)]
        numbers = np.array([float(w) for row in rows for w in row[2:] if NUMBER.fullmatch(w)])
    if result.case.traits.collective:
        speeds = [result.bus_gb_per_s or result.gb_per_s]
        return np.isclose(numbers[:, None], speeds, 0.006, 0.011).any()
    if not result.payload:
        return np.isclose(numbers[:, None], [result.seconds * 1e9, result.seconds * 1e6]).any()
    if result.curve.mode.startswith(("duplex", "p2p_duplex_memcpy")):
        numbers = np.append(numbers, np.add.outer(numbers, numbers))
    unit = {"d2d_memcpy": [1, 2], "p2p_unified": [1 / GIB]}.get(result.curve.mode, [1])
    return np.isclose(numbers[:, None], result.gb_per_s * np.array(unit)).any()


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_every_figure_is_one_that_the_text_holds(first):
    checked = 0
    for seed in range(first, first + 100):
        text = mangled(seed)
        try:
            runs = parse_runs(text, "log")
        except GpuxferError:
            continue
        numbers = np.unique([float(number) for number in NUMBER.findall(text)])
        for result in (result for run in runs for result in run.results):
            assert is_printed(result, numbers, text), (seed, result)
            checked += 1
    assert checked > 200


@pytest.mark.parametrize("first", range(1000, 1120, 20))
def test_no_log_makes_gpuxfer_fail(gpuxfer, first):
    Path("logs").mkdir()
    Path("gpuxfer.toml").write_text("[expect]\nbus_gb_per_s.nccl_all_reduce = 200")
    for seed in range(first, first + 20):
        Path(new := f"logs/{seed}.log").write_text(mangled(seed))
        commands = [["show"], ["health"], ["compare", new], ["compare", f"logs/{first}.log"]]
        reply = gpuxfer(*commands[seed % 4], new, text=seed % 3 == 0)
        assert reply.code != 5, (seed, reply.err)
        assert seed % 3 == 0 or "verdict" in json.loads(reply.out)
    assert gpuxfer("fleet", "logs").code != 5
