"""The six rules of a verdict, over seeded machines, faults, baselines, fleets and configs."""

import json
import os
import random
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gpuxfer as api
from gpuxfer.judge.acceptance import by_itself
from gpuxfer.judge.health import judge_health
from gpuxfer.judge.run import judge
from gpuxfer.model import Config, Failure, PcieLink, Verdict, pooled
from gpuxfer.output.views.findings import paragraphs_of
from gpuxfer.store.files import parse_runs
from gpuxfer.store.folders import read_run
from gpuxfer.store.run_file import write_run
from gpuxfer.verdict.spreads import thresholds
from helpers import MACHINES, SIM, scaled, unpack_measured

pytestmark = pytest.mark.compiled
seeded = pytest.mark.parametrize("seed", range(24))

KINDS = [
    ("healthy/one_gpu", {}),
    ("healthy/one_gpu", {"virtualized": True}),
    ("healthy/one_gpu", {"cpu": "AMD EPYC 9654", "virtualized": True}),
    ("healthy/pcie_pair", {}),
    ("healthy/nvlink_pair", {}),
    ("healthy/pair_without_peer_access", {}),
    ("healthy/gh200", {}),
    ("published/mig", {}),
]
NO_RULES = Config()


def simulated(folder, name, **changes):
    """A quick run of three launches."""
    spec = folder / "machine.sim"
    spec.write_text(json.dumps({**json.loads((MACHINES / f"{name}.json").read_text()), **changes}))
    command, launches = [SIM, "--profile=quick", "--benchmark_format=json"], []
    for process in "012":
        env = {**os.environ, "GPUXFER_SIM_MACHINE": str(spec), "GPUXFER_PROCESS": process}
        printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        launches += parse_runs(printed.stdout, name)
    return pooled(launches)


class World:
    """A healthy run, with its own baseline and another machine's."""

    def __init__(self, seed, made_once):
        self.chance = random.Random(seed)
        self.name, self.changes = KINDS[seed % len(KINDS)]

        def fill(folder):
            for number, role in enumerate(("run", "own", "other"), 1):
                serial = {"serial": "another"} if role == "other" else {}
                run = simulated(folder, self.name, seed=number, **self.changes, **serial)
                write_run(run, folder / f"{role}.json")

        folder = made_once(f"rules-{seed % len(KINDS)}", fill)
        self.run, self.own, self.other = (
            read_run(folder / f"{role}.json") for role in ("run", "own", "other")
        )
        self.gpus = [gpu.name for gpu in self.run.machine.gpus]

    def reports(self, run, config=NO_RULES):
        return {
            "own": judge(run, [self.own], config),
            "other": judge(run, [self.other], config),
            "health": judge_health(run, config),
        }

    def fleet(self, run, config=None):
        """Of that run, as n0, and three healthy nodes."""
        for number, one in enumerate([run, self.other, self.own, self.run]):
            ids = [{"id": f"{number}{gpu}"} for gpu in self.gpus]
            write_run(with_gpus(one, ids).named(f"n{number}"), Path(f"nodes/n{number}.json"))
        return api.fleet("nodes", config=config)

    def some_transfers(self):
        """Never the controls of host memory alone, which measure an excuse and no transfer."""
        case = self.chance.choice([c for c in self.run.cases if not c.traits.control])
        gpu, least = self.chance.choice(self.gpus), self.chance.choice([0, 0, 2**20, 2**24])
        chosen = self.chance.choice(
            [
                lambda one: one.curve.mode == case.curve.mode,
                lambda one: one.traits.path == case.traits.path,
                lambda one: one.curve.touches(gpu),
                lambda one: one.curve == case.curve,
            ]
        )
        return lambda c: c.traits.control != "host_memory" and c.size >= least and chosen(c)

    def on_a_worse_host(self):
        """With other work, slower memory or another CPU, or several of those."""
        memory = self.chance.choice([1, 1.15, 1.6, 2.5])
        run = slowed(self.run, lambda case: case.traits.control == "host_memory", memory)
        facts = [{"other_cpus": run.machine.cpus * 0.7}, {"busy_gpus": ["0000:99:00.0"]}]
        facts += [{"virtualized": True}, {"cpu_cache": 2**20}]
        chosen = self.chance.sample(facts, self.chance.randrange(3))
        return with_facts(run, **{key: value for one in chosen for key, value in one.items()})


@pytest.fixture
def world(seed, made_once):
    return World(seed, made_once)


def slowed(run, chosen, factor):
    return scaled(run, lambda case: factor if chosen(case) else 1)


def with_facts(run, **facts):
    return run.summarised(run.table, run.evidence.with_machine(**facts))


def with_gpus(run, updates):
    gpus = run.machine.gpus
    changed = [gpu.model_copy(update=update) for gpu, update in zip(gpus, updates)]
    return with_facts(run, gpus=[*changed, *gpus[len(changed) :]])


def without(run, chosen):
    return replace(run, table=run.table.where(lambda case: not chosen(case)))


def outcomes(report):
    return {(item.what, item.name): outcome for item, outcome, _ in report.outcomes()}


def assert_earned(report):
    ends = set(outcomes(report).values())
    if report.exit_status == 0:
        assert "shown" in ends
        assert ends <= {"shown", "left_out"}
    else:
        assert ends & {"failed", "not_shown"}


# 1. A pass is earned.


@seeded
def test_every_gpu_and_mode_ends_on_the_list_and_a_lost_one_prevents_a_pass(world):
    for report in (*world.reports(world.run).values(), world.fleet(world.run)):
        assert report.exit_status == 0
        assert_earned(report)
    chosen, first = world.some_transfers(), world.run.cases[0]

    def gone(case):
        return case != first and chosen(case)

    lost = {case.curve.mode for case in world.run.cases if gone(case) and not case.traits.control}
    for base in (world.own, world.other):
        report = judge(without(world.run, gone), [base], NO_RULES)
        ends = outcomes(report)
        assert {("gpu", gpu) for gpu in world.gpus} <= ends.keys()
        assert {("mode", curve.mode) for curve in base.cases.curves} <= ends.keys()
        assert all(ends["mode", mode] == "failed" for mode in lost)
        assert bool(report.exit_status) == bool(lost)


@seeded
def test_a_baseline_that_lacks_most_of_a_gpus_cases_passes_nothing(world):
    gpu = world.chance.choice(world.gpus)
    cases = [case for case in world.own.cases if gpu in case.curve.gpus]
    lacking = set(world.chance.sample(cases, int(len(cases) * world.chance.uniform(0.6, 0.95))))
    report = judge(world.run, [without(world.own, lacking.__contains__)], NO_RULES)
    assert (report.exit_status, outcomes(report)["gpu", gpu]) == (4, "not_shown")


UNMET = {
    "gpus": 64,
    "model": "*Z9*",
    "gpu_memory": "900 GiB",
    "host_memory": "900 TiB",
    "driver": "1",
    "ports": 99,
    "pcie_generation": 6,
    "pcie_width": 32,
    "nvlinks": 99,
    "gb_per_s.h2d_pinned": 9000,
    "gb_per_s.h2d_2d": 9000,
    "gb_per_s.p2p_memcpy": 9000,
    "bus_gb_per_s.nccl_all_reduce": 9000,
}


@seeded
def test_no_key_of_expect_is_met_by_default(world):
    for key in world.chance.sample(sorted(UNMET), 2):
        Path("rules.toml").write_text(f"[expect]\n{key} = {json.dumps(UNMET[key])}\n")
        table, _, mode = key.partition(".")
        config = Config(expect={table: {mode: UNMET[key]} if mode else UNMET[key]})
        for report in world.reports(world.run, config).values():
            end = outcomes(report)["expect", key]
            assert end != "shown"
            assert report.exit_status or (end == "left_out" and world.run.machine.narrowed)
            assert_earned(report)
    assert bool(world.fleet(world.run, "rules.toml").exit_status) == bool(report.exit_status)


@seeded
def test_a_node_whose_file_is_ruined_is_named_and_is_not_blamed(world):
    world.fleet(world.run)
    ruined = world.chance.sample(range(4), world.chance.randrange(1, 3))
    for number in ruined:
        text = world.chance.choice(["", "Segmentation fault\n", "\0\0\0", "[1, 2]"])
        Path(f"nodes/n{number}.json").write_text(text)
    report = api.fleet("nodes")
    assert report.exit_status == 4
    assert outcomes(report) == {
        ("node", f"n{number}"): "not_shown" if number in ruined else "shown" for number in range(4)
    }


# 2. Blame needs evidence.


@seeded
def test_what_comes_from_outside_never_blames_the_machine(world):
    slow = slowed(world.run, world.some_transfers(), world.chance.uniform(1, 30))
    shared = with_gpus(slow, [{"disturbance": "another process used it"}])
    kind = world.chance.choice(["interrupted", "busy", "unsuitable"])
    part = without(world.run if kind == "unsuitable" else slow, world.some_transfers())
    stopped = replace(part, cut_short=True, own_failures=(Failure(kind=kind, message="stopped"),))
    for run in (shared, stopped):
        for report in (*world.reports(run).values(), world.fleet(run)):
            assert report.exit_status in (4, 5)
            assert not any(finding.finds_fault for finding in report.findings)


@seeded
def test_a_loaded_host_is_never_blamed(world, tmp_path):
    load = {
        "other_cpus": world.chance.randint(2, 30),
        "memory_slowdown": world.chance.uniform(1.2, 5),
    }
    run = simulated(tmp_path, world.name, seed=9, **world.changes, **load)
    for report in (*world.reports(run).values(), world.fleet(run)):
        assert report.exit_status in (0, 4)


# 3. Worse never reads better.


@seeded
def test_slower_transfers_never_improve_a_verdict(world):
    run, chosen, before = world.on_a_worse_host(), world.some_transfers(), Counter()
    for factor in (1, 1.03, 1.1, 1.3, 1.7, 2.5, 5, 12, 100):
        for name, report in world.reports(slowed(run, chosen, factor)).items():
            assert report.verdict.rank >= before[name], (name, factor)
            before[name] = report.verdict.rank


FAULTS = [
    {"xids": [79]},
    {"link": PcieLink(generation=5, width=8)},
    {"link": PcieLink(generation=3, width=16)},
    {"clock_events": ["hardware_thermal"]},
    {"clock_events": ["clocks_set"]},
    {"replays": 100_000},
    {"recovery_action": 1},
    {"can_access": []},
]


@seeded
def test_a_further_fault_never_improves_a_verdict(world):
    run = slowed(world.on_a_worse_host(), world.some_transfers(), world.chance.choice([1.2, 2, 6]))
    before = world.reports(run)
    for fault in world.chance.sample(FAULTS, 3):
        link, was = fault.get("link"), run.machine.gpus[0].link
        lost = max(was.gb_per_s / link.gb_per_s, 1) if link else 1
        worse = slowed(run, lambda c: "gpu0" in c.curve.gpus and c.traits.path == "host", lost)
        for name, report in world.reports(with_gpus(worse, [fault])).items():
            assert report.verdict.rank >= before[name].verdict.rank, (name, fault)


@seeded
def test_other_machines_never_improve_what_health_finds(world):
    run = slowed(world.on_a_worse_host(), world.some_transfers(), world.chance.choice([2, 4, 30]))
    as_slow = replace(world.other, table=run.table)
    reports = [judge(run, [base], NO_RULES) for base in (world.other, as_slow)]
    least = judge_health(run, NO_RULES).verdict.rank
    assert all(report.verdict.rank >= least for report in (*reports, world.fleet(run)))


# 4. Every excuse is bounded.


def main_paths(run):
    return sorted({(case.traits.path, case.traits.peer_access) for case in run.cases}, key=str)


@seeded
def test_every_path_has_a_speed_at_which_it_fails_whatever_the_host(world):
    run = world.on_a_worse_host()
    for path in main_paths(run):

        def on_it(case, path=path):
            on_the_path = (case.traits.path, case.traits.peer_access) == path
            return on_the_path and case.traits.control != "host_memory"

        for name, report in world.reports(slowed(run, on_it, 5000)).items():
            assert report.exit_status == 1, (name, path)


@seeded
def test_a_host_that_was_measured_to_be_well_excuses_nothing(world):
    run = with_facts(world.run, virtualized=True, cpu_cache=2**20)
    run = slowed(run, lambda case: case.curve.mode == "h2d_pinned", 10 if run.hardware.mig else 1.3)
    assert [judge(run, [base], NO_RULES).exit_status for base in (world.own, world.other)] == [1, 1]


@seeded
def test_every_path_has_a_speed_at_which_the_timer_is_wrong(world):
    path = world.chance.choice(main_paths(world.run))
    run = slowed(world.run, lambda c: (c.traits.path, c.traits.peer_access) == path, 1e-4)
    for report in (
        *world.reports(run).values(),
        by_itself(run, [], NO_RULES, force=True, fewer=False),
    ):
        assert report.verdict is not Verdict.PASS
        assert "timer_wrong" in {finding.cause for finding in report.findings}


# 5. One cause is one finding.

CAUSES = {
    "pcie_link_narrow": lambda gpus: {"gpus": {gpu: {"width": 4} for gpu in gpus}},
    "pcie_link_slow": lambda gpus: {"gpus": {gpu: {"generation": 2} for gpu in gpus}},
    "driver_change": lambda _: {"driver": "590.1", "faults": [{"effect": "slow", "factor": 1.15}]},
    "peer_access_lost": lambda _: {"peer_access": False},
}


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("seed", [3, 4, 11, 12])
def test_a_cause_is_told_once_however_many_references_show_it(world, tmp_path, cause):
    gpus = world.chance.sample("01", world.chance.randint(1, 2))
    run = simulated(tmp_path, world.name, seed=9, **CAUSES[cause](gpus))
    ordered = "[expect]\npcie_width = 16\npcie_generation = 5\npeer_access = true\n"
    Path("gpuxfer.toml").write_text(world.chance.choice(["", ordered]))
    write_run(world.own, Path("baselines/own.json"))
    write_run(run, Path("run.json"))
    (node,) = (node for node in world.fleet(run).nodes if node.name == "n0")
    for report in (api.compare("baselines", "run.json"), node):
        assert {finding.cause for finding in report.findings} == {cause}
        assert len(paragraphs_of(report.run, report.findings)) == 1
        curves = Counter((c.now.curve, c.of_latency) for f in report.findings for c in f.changes)
        assert set(curves.values()) <= {1}


# 6. A spread is measured.


def test_every_case_of_a_real_check_has_a_measured_spread(tmp_path):
    unpack_measured("h200-k", tmp_path)
    run = read_run(tmp_path / "quiet/0.json")
    assert thresholds(run.table, (), run.machine, controlled=True).measured.all()


@seeded
def test_what_no_real_machine_has_shown_is_marked_as_an_estimate(world):
    marks = thresholds(world.run.table, (), world.run.machine, controlled=True).measured
    paths = {case.traits.path for case, measured in zip(world.run.cases, marks) if measured}
    assert paths == ({"local"} if "gh200" in world.name else {"host", "local"})


@seeded
def test_a_baseline_that_scatters_more_claims_to_see_less_and_sees_what_it_claims(world):
    noise = np.random.default_rng(world.chance.randrange(99)).normal(size=(3, 1))
    claims = []
    for spread in (0, 0.01, 0.02):
        seconds = world.own.table.seconds * np.exp(spread * (noise - noise.mean()) / noise.std())
        base = replace(world.own, table=replace(world.own.table, seconds=seconds))
        claims.append(judge(world.run, [base], NO_RULES).detectable_by_path["gpu_memory"])
        slow = slowed(world.run, lambda c: c.curve.mode == "d2d_memcpy", 1 / (1 - claims[-1]))
        assert judge(slow, [base], NO_RULES).exit_status == 1
    assert claims[0] < claims[1] <= claims[2]
