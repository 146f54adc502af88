"""Every command takes its thresholds from one place, and the user's rules reach them all."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import gpuxfer as api
import spreads
from gpuxfer.model import case_named
from gpuxfer.store.run_file import write_run
from gpuxfer.verdict import spreads as stored_spreads
from gpuxfer.verdict.spreads import thresholds
from helpers import MEASURED, benchmark_file, edit, scaled

MIB = 2**20
# A mode, the sizes that are slowed, and the threshold that they have on a machine's own history.
KINDS = [
    ("d2d_memcpy", range(2**40), 0.015),
    ("p2p_memcpy", range(2**40), 0.03),
    ("h2d_pinned", range(2**40), 0.035),
    ("h2d_many_loop", range(2**40), 0.15),
    ("h2d_2d", range(MIB), 0.08),
    ("duplex_pinned", range(64 * MIB, 2**40), 0.25),
]


@pytest.fixture(scope="module")
def steady(released):
    """A run of every mode whose processes agree, so that only the thresholds decide."""
    run = api.load(released / "runs/every_mode.json")
    seconds = run.table.medians[None].repeat(5, 0)
    return replace(run, table=replace(run.table, seconds=seconds), processes=run.processes[:1] * 5)


def write_history(run, mode, sizes, drop):
    run = replace(run, table=run.table.where(lambda case: case.curve.mode == mode))
    slow = scaled(run, lambda case: 1 / (1 - drop * (case.size in sizes)))
    for night in range(12):
        context = {**run.context, "date": (run.date + timedelta(night)).isoformat()}
        write_run(replace(slow if night >= 6 else run, context=context), Path(f"n/{night}.json"))


@pytest.mark.parametrize(("mode", "sizes", "threshold"), KINDS)
@pytest.mark.parametrize("share", [0.9, 1.1])
def test_trend_and_check_agree_on_both_sides_of_a_threshold(steady, mode, sizes, threshold, share):
    write_history(steady, mode, sizes, share * threshold)
    found = [
        bool(report.findings) for report in (api.compare("n/0.json", "n/11.json"), api.trend("n"))
    ]
    assert found == [share > 1] * 2


@pytest.mark.parametrize(("drop", "found"), [(0.08, False), (0.16, True)])
def test_they_agree_where_another_machine_takes_over(steady, drop, found):
    def replace_the_gpus(content):
        for process in content["gpuxfer"]["processes"]:
            for gpu in process["evidence"]["machine"]["gpus"]:
                gpu["id"] += "another"

    write_history(steady, "h2d_pinned", range(2**40), drop)
    for night in range(6, 12):
        edit(Path(f"n/{night}.json"), replace_the_gpus)
    assert (
        bool(api.compare("n/0.json", "n/11.json").findings)
        == bool(api.trend("n").findings)
        == found
    )


def test_tolerances_and_waivers_reach_a_trend(steady, gpuxfer):
    write_history(steady, "d2d_memcpy", range(2**40), 0.1)
    Path("loose.toml").write_text('[[tolerance]]\nmode = "d2d_*"\npercent = 20\nreason = "Known."')
    assert gpuxfer("trend", "n", "--config", "loose.toml", "-o", "t.svg").findings() == []
    Path("gpuxfer.toml").write_text(
        '[[waiver]]\nmode = "d2d_*"\nreason = "Known."\nuntil = 2999-01-01'
    )
    assert [finding.waived for finding in api.trend("n").findings] == ["Known. (until 2999-01-01)"]
    assert "Waived: Known." in gpuxfer("trend", "n", "-o", "t.svg", text=True).out


def test_another_programs_pageable_copy_is_one_kind_to_every_command():
    for number, time in enumerate([100] * 6 + [110] * 6):
        times = {f"h2d_pageable/bytes:{size * MIB}": [time * size] for size in (16, 64)}
        benchmark_file(Path(f"{'ab'[time > 100]}/{number}.json"), times, host_name="one")
    assert api.compare("a", "b").findings == api.trend(".").findings == []
    # A size by itself needs 3 points more than the least threshold of the host's clock.
    assert min(api.compare("a", "b").detectable.values()) >= 0.177


def test_the_stored_spreads_are_those_of_the_stored_machines():
    assert spreads.text_of(MEASURED) == stored_spreads.MEASURED.read_text()


def test_a_host_that_holds_uploads_back_widens_only_the_host_links_thresholds(record):
    run = api.load(record("run.json"))
    steady, held_back = (
        thresholds(run.table, (), run.machine, controlled=True, held_back=one).runs
        for one in (False, True)
    )
    wider = {case for case, a, b in zip(run.cases, steady, held_back) if b > 2 * a}
    assert "h2d_pinned" in {case.curve.mode for case in wider}
    assert {(case.traits.path, case.traits.clock) for case in wider} == {("host", "events")}


def test_a_new_mode_gets_the_thresholds_of_modes_like_it(record):
    run = api.load(record("run.json", "--modes", "h2d_pinned"))
    renamed = run.table.renamed(lambda c: case_named(c.name.replace("pinned", "new"), c.traits))
    ours, theirs = (thresholds(t, (), run.machine, controlled=True) for t in (run.table, renamed))
    assert ours.measured.all()
    assert np.array_equal(ours, theirs)


def test_a_baseline_of_format_1_judges_a_run_of_today(gpuxfer, machine, released):
    base = ("check", "--no-report", "--baselines", released / "every-mode", "--processes", 3)
    machine("healthy/nvlink_pair")
    reply = gpuxfer(*base)
    assert (reply.code, reply.json["compared"]) == (0, len(api.load(released / "every-mode").cases))
    machine("healthy/nvlink_pair", gpus={"1": {"width": 8}})
    assert gpuxfer(*base, "--profile", "quick").findings(
        cause="pcie_link_narrow", mode="h2d_pinned"
    )
