"""Freezes a release: the files that it writes, and what its commands answer about them.

Usage: unshare --uts python freeze.py CHECKOUT CHECKS FOLDER

CHECKOUT is the released commit after ci/test.sh, and its .venv's Python runs this. CHECKS holds the
archives of real checks. FOLDER must be new, because a frozen release is never made again.
"""

import json
import lzma
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CHECKOUT, CHECKS, FOLDER = (Path(argument).absolute() for argument in sys.argv[1:])
MACHINES = CHECKOUT / "bench/tests/machines"
WORK = Path(tempfile.gettempdir(), "gpuxfer-release")
QUICK = "--profile quick"
FEW = f"{QUICK} --modes h2d_pinned,h2d_pageable,d2d_memcpy"
NIGHTLY_LINES = (
    r"^  (?:Run: |Report: |Markdown: |Junit: |New baseline: |no baseline |Could not write )"
)
SEEDS = iter(range(1, 10**6))
FAULTS = {
    "pcie_pair": "iommu_translation peer_access_broken one_path_corrupts small_bar1 "
    "peer_access_lost",
    "pcie_4": "acs_redirect link_narrow far_numa_node gpu_lost gpu_hidden",
    "nvlink_pair": "nvlink_down all_nvlinks_down fabric_manager power_brake other_process",
    "one_gpu": "link_slow link_replays driver_too_old driver_mismatch ptx_too_new mig overheating "
    "compiled_from_ptx pinning_limit confidential driver_upgrade unexplained",
}
# It stands in for gpuxfer-bench, and keeps what that printed, so that the tests need no compiler.
RECORDER = """#!/bin/sh
tape=$TAPE/$GPUXFER_PROCESS
"{sim}" "$@" >"$tape.out" 2>"$tape.err"
echo $? >"$tape.status"
cat "$tape.out"; cat "$tape.err" >&2; exit "$(cat "$tape.status")"
"""


def slow(factor, path="host", **where):
    return {"faults": [{"effect": "slow", "factor": factor, "path": path, **where}]}


def use(name="healthy/one_gpu", host="node", **changes):
    socket.sethostname(host)
    spec = json.loads((MACHINES / f"{name}.json").read_text())
    (WORK / "machine").write_text(json.dumps({**spec, "seed": next(SEEDS), **changes}))


def gpuxfer(line, folder=".", **variables):
    command = [CHECKOUT / ".venv/bin/gpuxfer", *shlex.split(line)]
    environment = {**os.environ, **variables}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def write_runs():
    for archive in sorted(CHECKS.glob("*.tar.xz")):
        shutil.unpack_archive(archive, "real")
    shutil.copytree(CHECKOUT / "report/tests/logs", "logs")
    shutil.copy(CHECKOUT / "docs/workloads/heat.toml", ".")
    for healthy, faults in FAULTS.items():
        use(f"healthy/{healthy}")
        gpuxfer(f"run {QUICK} -o runs/{healthy}.json")
        gpuxfer(f"baseline accept --fewer-gpus runs/{healthy}.json")
        gpuxfer(f"baseline accept runs/{healthy}.json --baselines {healthy}")
        for fault in faults.split():
            use(f"faulty/{fault}")
            gpuxfer(f"run {QUICK} -o runs/{fault}.json")
    use("healthy/pcie_4", **slow(3, gpus=[1]))
    gpuxfer(f"run {QUICK} -o runs/one_slow.json")
    use("healthy/pcie_4")
    gpuxfer(f"run {QUICK} -o runs/narrowed.json", CUDA_VISIBLE_DEVICES="2,3")
    use("healthy/nvlink_pair")
    gpuxfer("run --processes 3 -o runs/every_mode.json")
    gpuxfer("baseline accept runs/every_mode.json --baselines every-mode")
    gpuxfer(f"replay heat.toml {QUICK} -o replay.json")
    gpuxfer("baseline accept replay.json --baselines replayed")
    gpuxfer("baseline accept real/h100-f/quiet/00.json real/h100-f/quiet/01.json")
    gpuxfer("baseline accept logs/nvbandwidth.txt --baselines of-a-log")
    Path("rules.toml").write_text(
        '[[tolerance]]\nmode = "d2d_*"\npercent = 30\nreason = "Known."\n'
        '[[waiver]]\ncause = "pcie_link_narrow"\nreason = "By design."\nuntil = 2999-01-01\n'
    )


def write_history():
    """Enough nights for the older ones to be compressed and digested, one of them broken."""
    for night in range(22):
        wrong = {"faults": [{"effect": "zeros", "path": "local"}]} if night == 2 else {}
        use("faulty/driver_upgrade" if night >= 12 else "healthy/one_gpu", **wrong)
        gpuxfer(f"check {FEW} --no-report --results results")
    for host, changes in {
        "n1": {},
        "n2": {},
        "n3": {},
        "narrow": {"gpus": {"2": {"width": 8}}, "driver": "590.10.01"},
        "slow": slow(1.5),
        "lost": {"gpus": {"1": {"lost": True}}},
    }.items():
        use("healthy/pcie_4", host, serial=host, **changes)
        gpuxfer(f"run {FEW},p2p_memcpy -o nodes/{host}.json")
    Path("nodes/empty.json").touch()


def write_sweep():
    sys.path.insert(0, str(CHECKOUT / "report/tests"))
    import slurm_cluster

    slurm_cluster.SIM = os.environ["GPUXFER_BENCH"]
    nodes = ("good", "other", "narrow", "drained")
    socket.sethostname("localhost")
    with tempfile.TemporaryDirectory(prefix="slurm") as folder:
        cluster = slurm_cluster.Cluster(Path(folder), nodes, ())
        for node in nodes:
            cluster.install(node, gpus={"1": {"width": 8 if node == "narrow" else 16}})
        cluster.start()
        try:
            cluster.ask("scontrol", "update", "NodeName=drained", "State=DRAIN", "Reason=fan")
            places = {"PATH": f"{cluster.bin}:{os.environ['PATH']}"}
            line = f"fleet -p gpu {FEW} --results sweeps --baselines none --bench {cluster.bench}"
            gpuxfer(line, **places)
        finally:
            cluster.stop()


def reading_commands():
    real, busy = "real/h100-f", "real/h200-d"
    for healthy, faults in FAULTS.items():
        yield f"compare {healthy} runs/{healthy}.json"
        yield from (f"compare {healthy} runs/{fault}.json" for fault in faults.split())
    for run in ("link_narrow", "acs_redirect", "iommu_translation", "one_slow", "every_mode"):
        yield f"show runs/{run}.json"
    for log in sorted(Path("logs").iterdir()):
        yield from (f"show {log}", f"compare of-a-log {log}")
    for new in ("quiet/05", "quick/00", "busy-host-memory", "shared-gpu", "one-cpu"):
        yield f"compare baselines {real}/{new}.json"
    yield from f"""compare baselines runs/one_slow.json
        compare baselines runs/narrowed.json
        compare baselines runs/link_narrow.json --config rules.toml
        compare runs/unexplained.json runs/one_gpu.json
        compare runs/iommu_translation.json runs/pcie_pair.json
        compare baselines runs/link_narrow.json --fail-on broken
        compare every-mode runs/nvlink_pair.json
        compare replayed replay.json
        compare replayed runs/nvlink_pair.json
        compare {busy}/quiet/00.json {busy}/quiet/12.json
        compare {real}/quick {busy}/quick
        compare baselines absent.json
        show {real}/quiet/00.json
        show replay.json
        show logs
        info {busy}/quiet/00.json
        info runs/pcie_4.json
        info logs/nvbandwidth.txt
        baseline list
        baseline show h100
        baseline show --baselines of-a-log
        baseline accept --add {real}/quiet/02.json
        baseline accept runs/pcie_4.json
        baseline accept runs/link_narrow.json
        baseline accept runs/gpu_lost.json
        baseline accept --fewer-gpus runs/gpu_lost.json
        baseline accept replay.json --baselines every-mode
        report -o report.md
        report runs/one_gpu.json runs/link_slow.json -o out --plots svg
        report runs/one_slow.json --baselines none -o report.csv
        trend results -o trend.html
        trend {real}/quick -o trend.svg
        fleet nodes
        fleet nodes --baselines none -o fleet.html
        fleet nodes --baselines none --config rules.toml
        fleet sweeps --baselines none
        replay heat.toml --predict replay.json -o replay.html
        replay heat.toml --predict runs/every_mode.json -o replay.html""".splitlines()
    yield f"trend {busy}/quiet -o trend.svg"


def measuring_commands():
    check = f"check {QUICK} --results tonight"
    nightly = f"{check} --no-report --export summary.md --export junit.xml"
    yield "healthy/one_gpu", check
    yield "healthy/one_gpu", f"{nightly} --baselines none"
    yield "healthy/one_gpu", f"{nightly} --baselines none --init"
    yield "healthy/one_gpu", f"{nightly} --export full.md"
    yield "healthy/one_gpu", f"{check} --list"
    yield "faulty/link_slow", nightly
    yield "faulty/link_slow", f"{nightly} --baselines none --init"
    yield "faulty/peer_access_broken", nightly
    yield "healthy/nvlink_pair", f"{nightly} --baselines replayed --replay heat.toml"
    yield "healthy/one_gpu", f"run {QUICK} -o run.json"
    yield "healthy/one_gpu", f"run {QUICK} --modes none"
    yield "healthy/one_gpu", f"ab ../bench ../bench {FEW} -o ab"
    yield "healthy/pcie_pair", "info"
    yield "faulty/driver_too_old", "info"
    yield "healthy/nvlink_pair", f"replay heat.toml {QUICK} -o run.json"


def answer(line, tape=None):
    replies = []
    for form in ("text", "json"):  # The tape keeps the last, whose dates are in the JSON.
        shutil.copytree(".", WORK / "copy", copy_function=os.link)
        (WORK / "copy/full.md").symlink_to("/dev/full")
        variables = {"GPUXFER_BENCH": str(WORK / "bench"), "TAPE": str(Path(tape or "").absolute())}
        replies.append(gpuxfer(f"{line} --format {form}", WORK / "copy", **variables))
        shutil.rmtree(WORK / "copy")
    return {
        "command": line,
        "tape": tape,
        "status": replies[1].returncode,
        "json": json.loads(replies[1].stdout),
        "lines": re.findall(f"{NIGHTLY_LINES}.*", replies[0].stdout, re.MULTILINE),
    }


def main():
    FOLDER.mkdir()
    (WORK / "files").mkdir(parents=True)
    os.chdir(WORK / "files")
    sim = shutil.copy(CHECKOUT / "build/gpuxfer-bench-sim", WORK)
    (WORK / "bench").write_text(RECORDER.format(sim=sim))
    (WORK / "bench").chmod(0o755)
    os.environ.update(GPUXFER_BENCH=sim, GPUXFER_SIM_MACHINE=str(WORK / "machine"))
    write_runs()
    write_history()
    write_sweep()

    answers = [answer(line.strip()) for line in reading_commands()]
    for number, (machine, line) in enumerate(measuring_commands()):
        use(machine)
        Path(f"tapes/{number}").mkdir(parents=True)
        answers.append(answer(line, f"tapes/{number}"))

    (FOLDER / "answers.json.xz").write_bytes(lzma.compress(json.dumps(answers, indent=1).encode()))
    with tarfile.open(FOLDER / "files.tar.xz", "w:xz") as archive:
        archive.add(".")
    shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
