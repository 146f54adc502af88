"""gpuxfer-bench by itself, on the simulated runtime."""

import re
import subprocess
from collections import Counter

import pytest

import gpuxfer as api
from gpuxfer.logs import nccl_table
from gpuxfer.model.expectation import _modes_with_a_speed
from gpuxfer.model.words import parse_size
from helpers import ROOT, SIM, strict_json

pytestmark = pytest.mark.compiled


def bench(*arguments):
    return subprocess.run([SIM, *arguments], capture_output=True, text=True, check=False)


def test_without_a_file_it_is_a_healthy_pair():
    done = bench("--benchmark_format=json")
    content = strict_json(done.stdout)
    assert done.returncode == 0
    assert [gpu["can_access"] for gpu in content["gpuxfer"]["machine"]["gpus"]] == [
        ["gpu1"],
        ["gpu0"],
    ]
    assert all("simulated" in row["label"] for row in content["benchmarks"])


def test_it_takes_the_standard_flags(tmp_path):
    flags = ["--benchmark_filter=^d2d_kernel.*gpu1/bytes:4096/", "--benchmark_repetitions=3"]
    assert bench(*flags, "--benchmark_out=out.json").returncode == 0
    rows = strict_json((tmp_path / "out.json").read_text())["benchmarks"]
    assert Counter(row["run_type"] for row in rows) == {"iteration": 3, "aggregate": 4}
    assert bench(*flags, "--benchmark_list_tests").stdout.split() == [rows[0]["name"]]


@pytest.mark.parametrize(
    "wrong",
    [
        "--benchmark_filter=nothing",
        "--benchmark_filter=(",
        "--benchmark_nonsense=1",
        "--nonsense",
        "--benchmark_out=/no/such/folder/file",
    ],
)
def test_wrong_usage_exits_2_with_one_message(wrong):
    done = bench(wrong)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_a_full_disk_is_a_failure():
    done = bench("--profile=quick", "--benchmark_out=/dev/full")
    assert done.returncode == 3
    assert "Cannot write /dev/full" in done.stderr


def test_a_failure_among_repetitions_leaves_a_whole_file(machine, gpuxfer):
    machine("faulty/peer_access_broken")
    done = bench("--profile=quick", "--benchmark_repetitions=4", "--benchmark_out=out.json")
    assert done.returncode == 3
    assert len(gpuxfer("show", "out.json").findings(kind="wrong_data")) == 1


SIZES = "4099 64mib 64MiB 64MIB 1.5kib 1GB 1gb 8Mb 2k 2Ki 3M 7b 1TiB .5KiB"
NO_SIZES = "0 0.4 -4 2TiB 1e3 8Mbit 1iB MiB"


@pytest.mark.parametrize("size", [*SIZES.split(), *NO_SIZES.split()])
def test_sizes_mean_the_same_to_gpuxfer_and_to_the_benchmark(size):
    done = bench("--list", "--modes=d2d_memcpy", f"--sizes={size}")
    try:
        wanted = [str(parse_size(size))]
    except ValueError:
        wanted = []
    assert sorted(set(re.findall(r"bytes:(\d+)", done.stdout))) == wanted
    assert done.returncode == (0 if wanted else 2)


def test_the_docs_list_every_mode_and_no_other():
    table = (ROOT / "docs/modes.md").read_text().split("## Profiles")[0]
    listed = {
        line.split("/")[0] for line in bench("--list", "--modes=*,*managed*").stdout.splitlines()
    }
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    assert {name for row in rows for name in re.findall(r"`(\w+)`", row)} == listed


def test_expect_knows_every_mode_with_a_speed_and_no_other(machine, record):
    machine("healthy/pcie_4")
    every = ("--modes=*,*managed*", "--sizes=1MiB", "--processes=1")
    run = api.load(record("run.json", *every))
    listed = {line.split("/")[0] for line in bench("--list", every[0]).stdout.splitlines()}
    others = {case.curve.mode for case in run.cases if case.traits.metric != "bandwidth"}
    of_logs = {shape.mode for shape in nccl_table._SHAPES.values()}
    assert _modes_with_a_speed() == listed - others | of_logs


@pytest.mark.parametrize("name", ["nvswitch_8", "pcie_8"])
def test_the_default_profile_on_eight_gpus_takes_under_five_virtual_minutes(machine, name):
    machine(f"healthy/{name}")
    evidence = strict_json(bench("--rounds=2", "--benchmark_format=json").stdout)["gpuxfer"]
    assert evidence["seconds"] * 5 < 300
