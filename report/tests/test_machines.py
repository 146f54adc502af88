"""Replacing, removing and listing the machines of a baseline."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import gpuxfer as api
from baseline_samples import BASELINES, files_of, held, node  # noqa: F401
from gpuxfer.model.evidence import Allocation
from gpuxfer.store import baselines as store
from helpers import benchmark_file
from suggestions import suggested

# ruff: noqa: F811 (The fixture is imported.)
TWO_OF_FOUR = {"allocation": Allocation(variable="SLURM_JOB_GPUS", gpus=2)}
SLOW = [{"effect": "slow", "factor": 1.11, "path": "local"}]


@pytest.fixture
def three(node):
    assert api.accept(*map(node, ("n1", "n2", "n3"))).verdict == "pass"


def follow(gpuxfer, notes, word):
    (command,) = (one for note in notes for one in suggested(note) if word in one)
    return gpuxfer(*shlex.split(command)[1:])


def test_a_fault_that_comes_back_after_a_repair_fails(gpuxfer, machine, record, check):
    for name, faults in (("n1", []), ("n2", SLOW), ("n3", [])):
        machine(serial=name, faults=faults)
        record(f"runs/{name}.json", "--node-name", name)
    assert gpuxfer("baseline", "accept", "runs").code == 0
    machine(serial="n2")
    repaired = record("repaired.json", "--node-name", "n2")
    for flags in ((), ("--add",)):
        refusal = gpuxfer("baseline", "accept", *flags, repaired)
        assert (refusal.code, "give --replace" in refusal.out) == (4, True)
    assert gpuxfer("baseline", "accept", "--replace", repaired).code == 0

    machine(serial="n2", faults=SLOW)
    again = check("--no-report", "--node-name", "n2")
    assert (again.code, again.findings(cause="baseline_blind")) == (1, [])
    assert follow(gpuxfer, again.json["notes"], "accept --replace").code == 0
    assert [host for host, _ in held()] == ["n1", "n3", "n2"]
    assert check("--no-report", "--node-name", "n2").code == 0


def test_replacing_a_machine_changes_its_file_and_two_lines_of_the_list(three, node):
    before = files_of()
    report = api.accept(node("n2", day=2, driver="590.1"), replace=True)
    assert held() == [("n1", 1), ("n3", 1), ("n2", 2)]
    after = files_of()
    assert after.keys() == before.keys()
    lines = {
        Path(name).name[:3]: len({*after[name].splitlines()} - {*before[name].splitlines()})
        for name in after
        if after[name] != before[name]
    }
    assert lines == {"sim": 2, "n2-": 2}
    assert "The runs of 2 other machines are unchanged." in report.notes[0]


def test_git_merges_changes_to_neighbouring_machines_and_sees_no_lock(three, node):
    def git(*arguments):
        who = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        return subprocess.check_output(["git", *who, *arguments], text=True)

    git("init", "-qb", "first")
    git("add", "baselines")
    git("commit", "-qm", "three")
    assert [name for name in git("ls-files").split() if "/." in name] == []
    for branch, host in (("second", "n1"), ("third", "n2")):
        git("checkout", "-qb", branch, "first")
        api.accept(node(host, day=2), replace=True)
        git("commit", "-qam", host)
    git("merge", "-qm", "both", "second")
    assert sorted(held()) == [("n1", 2), ("n2", 2), ("n3", 1)]


def test_the_users_own_ignore_rules_stay(node):
    BASELINES.mkdir()
    (BASELINES / ".gitignore").write_text("*.bak")
    for _ in range(2):
        api.accept(node("n1"))
    assert (BASELINES / ".gitignore").read_text().split() == ["*.bak", "/.lock", ".*.tmp"]


def test_replace_takes_a_new_speed_and_holds_a_new_machine_to_it(three, node):
    slower = [node(host, day=2, slow=1.2) for host in ("n1", "n2", "n3", "n4")]
    assert api.accept(slower[3], replace=True).verdict == "regression"
    report = api.accept(*slower, replace=True)
    assert "Slower than in the old baseline: n[1-3]." in report.notes
    assert held() == [("n1", 2), ("n2", 2), ("n3", 2), ("n4", 2)]


def test_replace_loses_no_measurements_of_a_machine(gpuxfer, machine, record):
    for name in "ab":
        machine(serial=name)
        api.accept(record(f"{name}.json"), add=True)
    few = record("few.json", "--modes", "h2d_pinned")
    assert gpuxfer("baseline", "accept", "--replace", few).findings(cause="baseline_would_shrink")
    assert gpuxfer("baseline", "accept", "--replace", "--add", few).code == 2
    assert "--force" in api.accept(few, replace=True, force=True).notes[-1]


@pytest.mark.parametrize(
    ("host", "gpus", "after"),
    [
        ("n1", "abcz", [("n2", 1), ("n1", 2)]),  # A card was swapped.
        ("n1", "axyz", [("n2", 1), ("n1", 2)]),
        ("renamed", "abcd", [("n2", 1), ("renamed", 2)]),
        ("renamed", "abcz", [("n2", 1), ("renamed", 2)]),
        ("n1", "abce", [("n2", 1), ("n1", 2)]),  # It has one of n2's cards.
        ("n3", "axyz", [("n1", 1), ("n2", 1), ("n3", 2)]),
        ("n1", "wxyz", [("n1", 1), ("n2", 1), ("n1", 2)]),
    ],
)
def test_a_machine_is_known_by_its_gpus(node, host, gpus, after):
    api.accept(node("n1", "abcd"), node("n2", "efgh"))
    assert api.accept(node(host, gpus, day=2), replace=True).verdict == "pass"
    assert held() == after
    names = sorted(file.name.partition("-")[0] for file in BASELINES.glob("*/*"))
    assert names == sorted(host for host, _ in after)


def test_a_node_with_all_new_gpus_is_told_how_to_drop_its_old_runs(gpuxfer, three, node):
    notes = api.accept(node("n2", "wxyz", day=2), replace=True).notes
    refusal = gpuxfer("baseline", "remove", "n2")
    assert (refusal.code, "several machines are named n2" in refusal.err) == (2, True)
    assert follow(gpuxfer, notes, "remove").code == 0
    assert held() == [("n1", 1), ("n3", 1), ("n2", 2)]


def test_cloud_runners_of_one_name_stay_apart(node):
    api.accept(node("vm", "abcd", 1), node("vm", "efgh", 2), node("vm", "ijkl", 3))
    api.accept(node("vm", "efgh", 4), replace=True)
    (first,) = (one for one in api.show_baseline().machines if one.gpu_ids == [*"abcd"])
    api.remove(first.name)
    assert held() == [("vm", 3), ("vm", 4)]


def test_files_without_gpu_ids_go_by_their_host_name():
    def other_program(host, day):
        path, date = Path(f"{host}{day}.json"), f"2026-12-0{day}T00:00:00Z"
        return benchmark_file(path, {"BM_copy": [100 + day]}, host_name=host, date=date)

    api.accept(other_program("a", 1), other_program("b", 1), other_program("c", 1))
    api.accept(other_program("b", 2), replace=True)
    api.remove("c")
    assert held() == [("a", 1), ("b", 2)]


HOSTILE = ["../../up", "a/b", ".", "-rf *", "A_b", "a_B", "gpu[1-2]", "x,y", "é" * 300, "\x1b[2J\n"]


def test_a_host_name_is_only_text(gpuxfer, node):
    api.accept(*(node(host, [f"{n}{g}" for g in "abcd"]) for n, host in enumerate(HOSTILE)))
    names = [file.name for file in BASELINES.glob("*.machines/*")]
    assert len({name.lower() for name in names}) == len(HOSTILE)
    assert all(shlex.quote(name) == name and name[0] not in ".-" for name in names)
    assert "\x1b" not in gpuxfer("baseline", "show", text=True).out
    for count, host in enumerate(HOSTILE, 1):
        api.remove(host)
        assert [host for host, _ in held()] == HOSTILE[count:]
    assert [*files_of()] == [".gitignore"]


def test_remove_takes_lists_and_short_names_and_all_or_nothing(gpuxfer, node):
    api.accept(*(node(f"gpu{n:02}.example.com") for n in range(1, 7)))
    before = files_of()
    for wrong, told in (("gpu[05-08]", "gpu[07-08]"), ("gpu[", "not a list"), ("", "not a list")):
        reply = gpuxfer("baseline", "remove", "gpu01", wrong)
        assert (reply.code, told in reply.err, files_of()) == (2, True, before)
    reply = gpuxfer("baseline", "remove", "gpu[01-03]", "gpu05.example.com")
    assert (reply.code, len(reply.json["removed"])) == (0, 4)
    assert [host[:5] for host, _ in held()] == ["gpu04", "gpu06"]
    assert gpuxfer("baseline", "remove", "gpu04", "--baselines", "none").code == 2
    assert not Path("none").exists()


def test_a_short_name_of_two_hosts_is_refused(node):
    api.accept(node("n1.east"), node("n1.west"))
    with pytest.raises(api.GpuxferError, match=r"n1-east-.* and n1-west-"):
        api.remove("n1")


def test_narrowed_runs_go_with_their_machine(gpuxfer, node):
    api.accept(node("n1", "abcd"), node("n2", "efgh"))
    api.accept(node("n1", "ab", 2, **TWO_OF_FOUR), node("n1", "cd", 3, **TWO_OF_FOUR))
    api.accept(node("n1", "ab", 4, **TWO_OF_FOUR), replace=True)
    assert sorted(held()) == [("n1", 1), ("n1", 3), ("n1", 4), ("n2", 1)]
    shutil.copytree(BASELINES, "copy")
    api.remove("n1", baselines="copy")
    assert held("copy") == [("n2", 1)]

    notes = api.accept(node("n1", "abcd", 5), replace=True).notes
    assert follow(gpuxfer, notes, "remove").code == 0
    assert held() == [("n2", 1), ("n1", 5)]


def test_mig_instances_of_one_host_are_replaced_one_by_one(machine, record):
    for serial in "ab":
        machine(serial=serial, gpu={"mig": True})
        assert api.accept(record(f"{serial}.json"), add=True).verdict == "pass"
    machine(serial="b", gpu={"mig": True})
    api.accept(record("again.json"), replace=True)
    stored = [machine.gpu_ids for machine in store.machines(BASELINES)]
    assert {*stored} == {api.load(f"{serial}.json").gpu_ids for serial in "ab"}
    assert len(held()) == 2


def test_jobs_with_one_first_node_stay_apart(gpuxfer, node):
    def job(other, day):
        return node(f"n1+{other}", "abcd", day, nodes=["n1", other])

    api.accept(node("n1", "abcd"))
    api.accept(job("n2", 1), job("n3", 2))
    api.accept(job("n3", 3), replace=True)
    assert [who.host for who in store.machines(BASELINES)] == ["n1"]
    notes = api.remove("n1").notes
    assert held() == [("n1+n2", 1), ("n1+n3", 3)]
    assert (follow(gpuxfer, notes, "remove").code, held()) == (0, [])


def test_a_run_counts_once_and_the_user_is_told(gpuxfer, check, node):
    first, second = node("n1"), node("n2")
    subprocess.run(["gzip", "-k", first], check=True)
    notes = api.accept(first, f"{first}.gz", second, second).notes
    assert (held(), notes[1][:23]) == ([("n1", 1), ("n2", 1)], "2 runs were named again")
    before = files_of()
    assert "2 runs were in the baseline already" in api.accept(first, second, add=True).notes[1]
    assert files_of() == before
    assert api.accept(second, node("n2", day=2), add=True).notes[0].startswith("Accepted 1 run ")

    run = check("--init", "--no-report", "--baselines", "own").json["files"]["run"]
    assert "already" in api.accept(run, add=True, baselines="own").notes[1]
    assert len(held("own")) == 1


def test_a_copy_of_one_process_is_no_second_process():
    first = benchmark_file(Path("a.json"), {"BM_copy": [100]}, date="2026-12-01T00:00:00Z")
    second = benchmark_file(Path("b.json"), {"BM_copy": [101]}, date="2026-12-01T00:01:00Z")
    api.accept(first, shutil.copy(first, "copy.json"))
    assert len(api.load(BASELINES).processes) == 1
    for files in ((first, second), (first,)):
        api.accept(*files, add=True)
        assert (len(held()), len(api.load(BASELINES).processes)) == (1, 2)


def test_show_has_a_table_of_machines_and_no_heading_of_the_first(gpuxfer, node):
    runs = node("n10"), node("n9"), node("n9", day=3, driver="590.1")
    accepted = gpuxfer("baseline", "accept", *runs, text=True).out
    shown = gpuxfer("baseline", "show", text=True).out
    for text in (accepted, shown, gpuxfer("show", BASELINES, text=True).out):
        assert " n[9-10]" in text.splitlines()[1]
    rows = [line.split() for line in shown.splitlines() if line.startswith(("  n9", "  n10"))]
    assert [[row[0], *row[2:]] for row in rows] == [
        ["n9", "2026-12-01", "to", "2026-12-03", "590.1", "2"],
        ["n10", "2026-12-01", "580.95.05", "1"],
    ]
    machines = gpuxfer("baseline", "show").json["machines"]
    assert machines == gpuxfer("baseline", "list").json["baselines"][0]["machines"]
    assert [(m["host"], m["runs"], m["last"][:10]) for m in machines] == [
        (m.host, m.runs, f"{m.last:%F}") for m in api.show_baseline().machines
    ]
    assert [api.load(machine["file"]).host for machine in machines] == ["n9", "n10"]


def test_passed_takes_the_healthy_nodes_and_lists_the_rest(gpuxfer, released):
    fleet = api.fleet(released / "nodes")
    good = sorted(one.host for one in fleet.nodes if one.verdict == "pass")
    reply = gpuxfer("baseline", "accept", "--passed", released / "nodes")
    assert (reply.code, sorted(run.host for run in store.all_runs(BASELINES))) == (0, good)
    left_out = {one["host"]: one["reason"] for one in reply.json["left_out"]}
    assert left_out.keys() == {one.host for one in fleet.nodes} - {*good}
    assert f"Left out narrow: {left_out['narrow']}." in reply.json["notes"]
    assert ("pcie_link_narrow" in left_out["narrow"], len(good) > 2) == (True, True)


def test_passed_takes_a_sweep(released):
    nodes = api.fleet(released / "sweeps").nodes
    report = api.accept(released / "sweeps", passed=True)
    passing = {one.run.gpu_ids for one in nodes if one.verdict == "pass"}
    assert {frozenset(machine.gpu_ids) for machine in report.machines} == passing
    assert (len(passing), len(report.left_out)) == (2, len(nodes) - 2)


@pytest.mark.parametrize(
    ("how", "status", "after"),
    [
        ({}, 4, [("n1", 1), ("n2", 1), ("n3", 1)]),
        ({"add": True}, 0, [("n1", 1), ("n1", 2), ("n2", 1), ("n3", 1), ("n5", 2)]),
        ({"replace": True}, 0, [("n1", 2), ("n2", 1), ("n3", 1), ("n5", 2)]),
    ],
)
def test_passed_leaves_the_baseline_of_a_node_that_failed(three, node, how, status, after):
    for host, facts in (("n1", {}), ("n2", {"slow": 1.3}), ("n4", {"other_cpus": 99}), ("n5", {})):
        node(host, day=2, to=f"night/{host}.json", **facts)
    report = api.accept("night", passed=True, **how)
    assert (report.exit_status, sorted(held())) == (status, after)
    assert (report.left_out["n2"][:10], "host_busy" in report.left_out["n4"]) == (
        "regression",
        True,
    )


def test_passed_takes_each_hardware_and_each_runner_but_no_older_run(node, released):
    for n, gpus in enumerate(("abcd", "efgh")):
        node("vm", gpus, 5, to=f"night/vm{n}.json")
    node("vm", "abcd", 4, slow=1.3, to="night/old.json")
    node("n1", day=5, to="night/n1.json")
    for name in ("n2", "n3"):
        node(name, [name + "a", name + "b"], 5, to=f"night/{name}.json", **TWO_OF_FOUR)
    report = api.accept("night", passed=True)
    assert sorted(held()) == [("n1", 5), ("n2", 5), ("n3", 5), ("vm", 5), ("vm", 5)]
    assert (len(report.files), report.left_out) == (2, {})


def test_passed_without_a_healthy_node_changes_nothing(gpuxfer, released):
    Path("night").mkdir()
    file = shutil.copy(released / "runs/link_narrow.json", "night")
    reply = gpuxfer("baseline", "accept", "--passed", "night", text=True)
    assert (reply.code, "pcie_link_narrow" in reply.out, BASELINES.exists()) == (4, True, False)
    assert gpuxfer("baseline", "accept", "--passed", file).code == 2
