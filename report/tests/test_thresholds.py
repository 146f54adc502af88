"""Every command takes its thresholds from one table, and the user's rules reach them all."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from gpuxfer.verdict.noise import THRESHOLDS, kind_of

import gpuxfer as api
from gpuxfer.model import case_named
from gpuxfer.store.run_file import write_run
from helpers import benchmark_file, edit, scaled
from log_samples import read
from nccl_samples import nccl_log

MIB = 2**20
# A mode, the sizes that are slowed, and the threshold that they have on a machine's own history.
KINDS = [
    ("d2d_memcpy", range(2**40), 0.02),
    ("p2p_memcpy", range(2**40), 0.03),
    ("h2d_pinned", range(2**40), 0.035),
    ("h2d_many_loop", range(2**40), 0.15),
    ("h2d_2d", range(MIB), 0.08),
    ("duplex_pinned", range(64 * MIB, 2**40), 0.25),
    ("h2d_pinned", [256 * MIB], 0.064),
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
    # A size by itself needs 3 points more than the 15% of the host's clock.
    assert list(api.compare("a", "b").detectable.values()) == pytest.approx([0.177] * 2, abs=0.001)


def test_every_kind_occurs_and_format_1_files_get_the_kinds_that_are_now_recorded(
    released, record, machine
):
    def kinds(*paths):
        runs = map(api.load, paths)
        return {one.case.name: kind_of(one, run.machine) for run in runs for one in run.results}

    machine("healthy/nvlink_pair")
    now = kinds(record("now.json", "--profile", "default", "--processes", 1))
    was = kinds(released / "runs/every_mode.json", released / "replay.json")
    over_pcie = kinds(released / "runs/pcie_pair.json")
    jobs = [read(nccl_log(hosts=hosts)) for hosts in (("n1",), ("n1", "n2"))]
    machine("healthy/pcie_pair")
    jobs.append(api.load(record("pcie.json", "--modes", "nccl_reduce", "--processes", 1)))
    of_collectives = {kind_of(one, job.machine) for job in jobs for one in job.results}
    assert {*was.values(), *over_pcie.values(), *of_collectives} == set(THRESHOLDS)
    assert now.items() & was.items() == {item for item in was.items() if "replay" not in item[0]}


def test_a_threshold_does_not_depend_on_the_profile_that_a_mode_is_in(record, machine):
    run = api.load(record("run.json", "--modes", "h2d_2d,h2d_pinned"))
    for result in run.results:
        moved = result.case.traits._replace(core=not result.case.traits.core)
        other = result._replace(case=case_named(result.case.name, moved))
        assert kind_of(other, run.machine) == kind_of(result, run.machine)


def test_a_baseline_of_format_1_judges_a_run_of_today(gpuxfer, machine, released):
    base = ("check", "--no-report", "--baselines", released / "every-mode", "--processes", 3)
    machine("healthy/nvlink_pair")
    reply = gpuxfer(*base)
    assert (reply.code, reply.json["compared"]) == (0, len(api.load(released / "every-mode").cases))
    machine("healthy/nvlink_pair", gpus={"1": {"width": 8}})
    assert gpuxfer(*base, "--profile", "quick").findings(
        cause="pcie_link_narrow", mode="h2d_pinned"
    )
