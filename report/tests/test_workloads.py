from pathlib import Path

import numpy as np
import pytest

from gpuxfer.model import case_named
from gpuxfer.replay.pattern import job_of, steps_of
from gpuxfer.replay.workload import Workload, read_workload

GOOD = """steps = 10
write_back_every = 4

[array]
shape = [
  6, 10,
  20,
]
element_size = "8 B"
split_axis = 1
halo = 2

[compute]
time = "1.5 ms"

[[measured]]
gpus = 1
free = "1 us"

[[measured]]
gpus = 2
total = "1 s"
"""


def read(text, encoding="utf-8"):
    Path("w.toml").write_bytes(text.encode(encoding))
    return read_workload(Path("w.toml"))


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("steps", "stpes", "line 1: stpes: there is no such key. The nearest is steps."),
        ("halo = 2", "halo = 2\nsteps = 1", "line 12: array.steps: there is no such key in this"),
        ("element_size", "element", "line 9: array.element: there is no such key"),
        ('element_size = "8 B"', "", "line 4: array.element_size: Field required"),
        ('"8 B"', '"8 Mbit"', "line 9: array.element_size: '8 Mbit' is not a size"),
        ('"8 B"', "0", "line 9: array.element_size: 0 is not a size"),
        ('"1.5 ms"', '"1.5 fortnights"', "line 14: compute.time: '1.5 fortnights' is not a time"),
        ('"1.5 ms"', "1.5", "line 14: compute.time: 1.5 is not a time"),
        ('"1.5 ms"', '"0 s"', "line 14: compute.time: the time must be more than 0"),
        ('"1.5 ms"', "1.5 ms", "line 14"),
        ("  20,", "  20, 2, 2", "line 5: array.shape: List should have at most 4"),
        ("  20,", "  -20,", "line 5: array.shape: Input should be greater"),
        ("split_axis = 1", "split_axis = 3", "line 10: array.split_axis: the axes of this shape"),
        ("halo = 2", "halo = 11", "line 11: array.halo: a halo cannot be wider"),
        ("halo = 2", "halo = true", "line 11: array.halo: Input should be a valid integer"),
        (
            "steps = 10",
            "gpus = 6",
            "line 1: gpus: the axis that is split is long enough for at most 5 GPUs",
        ),
        ("steps = 10", 'host_memory = "managed"', "line 1: host_memory: Input should be 'pinned'"),
        ("steps = 10", 'range = ["2 MB", "1 MB"]', "line 1: range:"),
        ('"1 s"', '"1 ns"', "line 22: measured.total: the total is less than the computation"),
        ("gpus = 2", "gpus = 1", "line 20: measured: an earlier table"),
        (
            "[compute]",
            "[compuet]",
            "line 13: compuet: there is no such key. The nearest is compute",
        ),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_mistake_is_one_message_with_its_line(gpuxfer, old, new, told, ending):
    Path("w.toml").write_bytes(GOOD.replace(old, new, 1).replace("\n", ending).encode())
    reply = gpuxfer("replay", "w.toml")
    assert reply.code == 2
    assert reply.err.startswith("gpuxfer: w.toml: ")
    assert reply.err.count("\n") == 1
    assert told in reply.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_alike(encoding):
    assert read(GOOD.replace("\n", "\r\n"), encoding) == read(GOOD)


def test_a_workload_comes_back_whole_from_a_run():
    workload = read(GOOD)
    stored = workload.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    assert Workload.model_validate(stored) == workload


def copies(workload, gpus, scale=1.0):
    steps = steps_of(workload, gpus, np.array([scale]), whole=True)
    return {step.phase: (step.times, *(values[0] for values in step[2:])) for step in steps}


def test_the_copies_of_an_array_cut_across_its_middle_axis():
    plane = 20 * 8
    three = copies(read(GOOD), 3)  # The fullest of three GPUs has 4 of the 10 planes.
    assert three["exchange"] == (10, 2 * plane, 6, (2 + 4 + 2) * plane)
    assert three["upload"][:2] == (1, 6 * 8 * plane)
    assert three["write_back"][:2] == (3, 6 * 8 * plane)
    assert "exchange" not in copies(read(GOOD), 1)
    assert copies(read(GOOD), 2, 8.0)["exchange"] == (10, 2 * 2 * plane, 12, 14 * 2 * plane)
    fixed = read(GOOD.replace("halo = 2", "halo = 2\nfixed_axes = [2]"))
    assert copies(fixed, 2, 4.0)["exchange"] == (10, 2 * plane, 12, 14 * plane)


def test_the_computation_scales_as_stated():
    more = 'time_per_step = "1 ms"\nat = 2400\ngrowth = 1.5\nefficiency = 0.8'
    workload = read(GOOD.replace('time = "1.5 ms"', more))
    assert workload.compute_seconds(1) == pytest.approx(10e-3 * 4**1.5)
    assert workload.compute_seconds(2) == pytest.approx(10e-3 * 4**1.5 / 1.6)


def test_only_a_change_of_the_copies_makes_another_job():
    job = job_of(read(GOOD))
    assert job_of(read(GOOD.replace("steps = 10", "steps = 99").replace("1.5", "2"))) == job
    assert job_of(read(GOOD.replace("halo = 2", "halo = 1"))) != job


def test_renaming_gpus_leaves_a_job_s_name():
    name = "p2p_replay/on:gpu0+gpu1/job:multigpu1-ab"
    assert case_named(name).renamed({"gpu1": "gpu3"}).name == name.replace("+gpu1", "+gpu3")
