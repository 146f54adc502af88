"""Real H100 machines whose hypervisor gives two generations of Xeon one name."""

import shlex
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

import gpuxfer as api
from gpuxfer.judge.run import judge
from gpuxfer.model import Config
from gpuxfer.store.folders import read_run
from helpers import edit, scaled, unpack_measured

NEWER, OLDER, ALSO_OLDER = "h100-m", "h100-n", "h100-i"
DUPLEX = {"duplex_pinned", "duplex_all"}


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    """The files of each machine, with its name as their host's."""
    found = {}
    for name in (NEWER, OLDER, ALSO_OLDER):
        unpack_measured(name, folder := tmp_path_factory.mktemp(name))
        found[name] = [
            edit(file, lambda run, name=name: run["context"].update(host_name=name))
            for file in sorted(folder.glob("quiet/*"))
        ]
    return found


def halved(run, chosen):
    return scaled(run, lambda case: 2 if chosen(case) else 1)


def failing(report):
    return {finding.mode for finding in report.findings if finding.fails}


def test_slower_duplex_copies_are_a_warning_whose_remedy_works(gpuxfer, checks):
    first, second = checks[OLDER][:2]
    assert gpuxfer("baseline", "accept", checks[NEWER][0]).code == 0
    reply = gpuxfer("compare", "baselines", first)
    found = reply.findings(cause="other_cpu")
    assert (reply.code, {f["kind"] for f in found}) == (0, {"warning"})
    assert {f["mode"] for f in found} >= DUPLEX
    assert "CPU has 105 MiB of cache and the baseline's has 300 MiB" in found[0]["message"]
    assert "as fast as before" not in found[0]["message"]  # The host's memory is 15% slower.

    command = shlex.split(found[0]["message"].split("`")[1].replace("RUN", str(first)))
    assert gpuxfer(*command[1:]).code == 0
    for run in (second, checks[ALSO_OLDER][0]):
        reply = gpuxfer("compare", "baselines", run)
        assert (reply.code, reply.findings(cause="other_cpu")) == (0, [])


@pytest.mark.parametrize("mode", ["h2d_pinned", "d2h_pinned", "d2d_memcpy", "duplex_pinned"])
def test_a_halved_mode_still_fails_against_another_cpu(checks, mode):
    base, run = read_run(checks[NEWER][0]), read_run(checks[OLDER][0])
    assert mode in failing(judge(halved(run, lambda c: c.curve.mode == mode), [base], Config()))


def test_a_machine_is_held_against_the_runs_of_its_own_cpu(checks):
    bases = [read_run(checks[name][0]) for name in (ALSO_OLDER, NEWER)]
    report = judge(read_run(checks[OLDER][0]), bases, Config())
    assert [base.host for base in report.baseline] == [ALSO_OLDER]


@pytest.mark.parametrize("serial", ["its own", "another"])
def test_only_another_cpu_in_another_machine_excuses_duplex_copies(checks, serial):
    base, run = map(read_run, checks[NEWER][:2])
    gpus = base.machine.gpus
    if serial == "another":
        evidence = base.evidence.with_gpus([gpus[0].model_copy(update={"id": serial})])
    else:
        evidence = base.evidence.with_machine(cpu_cache=2**20)
    base = base.summarised(base.table, evidence)
    base.context.pop("caches")
    slow = scaled(run, lambda case: 1.7 if case.traits.duplex else 1)
    assert failing(judge(slow, [base], Config())) >= DUPLEX


def test_a_fleet_compares_duplex_copies_within_each_cpu_model(checks):
    Path("nodes").mkdir()
    for name, files in checks.items():
        shutil.copy(files[1], f"nodes/{name}.json")
    any_age = {"max_age": timedelta.max}  # They were measured on different days.
    assert api.fleet("nodes", **any_age).exit_status == 0

    def slow_duplex(run):
        for row in run["benchmarks"]:
            if row["name"].startswith("duplex_pinned"):
                row["real_time"] *= 1.8
                row["bytes_per_second"] /= 1.8

    edit(Path(f"nodes/{OLDER}.json"), slow_duplex)
    found = api.fleet("nodes", **any_age).findings
    assert [(f.kind, f.host, f.mode) for f in found] == [("outlier", OLDER, "duplex_pinned")]
