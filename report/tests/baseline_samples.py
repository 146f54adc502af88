"""Runs of many machines, made from one that the release stored, so that nothing is measured."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import gpuxfer as api
from gpuxfer.model import Process
from gpuxfer.store import baselines as store
from gpuxfer.store.machine_file import text_of
from gpuxfer.store.run_file import write_run
from helpers import scaled

BASELINES = Path("baselines")
_MODES = ("h2d_pinned", "d2h_pinned", "d2d_memcpy")


@pytest.fixture
def node(released):
    """Writes a run. Each letter of `gpus` stands for a card, and `slow` slows GPU memory."""
    four = api.load(released / "runs/pcie_4.json")
    four = replace(four, table=four.table.where(lambda case: case.curve.mode in _MODES))

    def write(host, gpus=None, day=1, slow=1.0, to=None, **facts):
        ids = gpus or [f"{host}-{n}" for n in range(4)]
        cards = [gpu.model_copy(update={"id": i}) for gpu, i in zip(four.machine.gpus, ids)]
        names = {card.name for card in cards}
        run = scaled(four, lambda case: slow if case.traits.path == "local" else 1)
        run = replace(
            run,
            table=run.table.where(lambda case: case.curve.gpus <= names),
            processes=(Process(evidence=four.evidence.with_gpus(cards, **facts)),) * 3,
            context={**run.context, "host_name": host, "date": f"2026-12-{day:02}T02:00:00+00:00"},
        )
        return write_run(run, Path(to or f"run-{len([*Path().glob('run-*')])}.json"))

    return write


def held(folder=BASELINES):
    """The host and the day of each run, in the order of their acceptance."""
    return [(run.host, run.date.day) for run in store.all_runs(Path(folder))]


def files_of(folder=BASELINES):
    found = (file for file in Path(folder).rglob("*") if file.is_file() and file.name != ".lock")
    return {str(file.relative_to(folder)): file.read_bytes() for file in found}


def format_1(*files):
    """As the release stored several machines."""
    path = BASELINES / "simulated-4x-simulated-gpu-9486f531.json"
    path.parent.mkdir(exist_ok=True)
    text = text_of([*map(api.load, files)]).replace('"format": 2', '"format": 1', 1)
    path.write_text(text)
    return path


def format_of(file):
    return json.loads(Path(file).read_text())["gpuxfer"]["format"]
