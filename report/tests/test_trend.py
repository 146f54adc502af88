import json
import re
import shutil
from datetime import datetime, timedelta, timezone
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import gpuxfer as api
import trend_steps
from gpuxfer.store import folders
from gpuxfer.store.digest import digest_of, digest_path, digested
from gpuxfer.store.results_folder import compress
from gpuxfer.trends.series import moves
from helpers import benchmark_file, edit

FIRST = datetime(2026, 3, 1, 2, tzinfo=timezone.utc)


def date(night):
    return (FIRST + timedelta(days=night)).isoformat()


def noisy(levels, seed=0):
    return np.log(levels) + np.random.default_rng(seed).normal(0, 0.003, len(levels))


def write_nights(path, factors, **context):
    """File names run against the dates."""
    for night, factor in factors.items():
        noise = np.random.default_rng(night).normal(1, 0.002)
        times = {f"d2d_memcpy/bytes:{size}": [size * factor * noise] for size in (2**24, 2**26)}
        if night >= 5:
            times["added/bytes:4096"] = [100 * noise]
        name = f"{'-'.join(context.values())}{999 - night}.json"
        benchmark_file(path / name, times, date=date(night), **context)


@pytest.mark.parametrize(
    ("levels", "starts"),
    [
        ([1] * 60, []),
        ([1] * 30 + [1.03] * 30, [30]),
        ([1] * 57 + [1.1] * 3, [57]),
        ([1] * 20 + [1.2] * 8 + [1] * 32, [20, 28]),
        ([1] * 30 + [3] + [1] * 29, []),
        ([1] * 30 + [3, 3] + [1] * 28, []),
        ([3] + [1] * 58 + [3], []),
        ([1] * 30 + [1.01] * 30, []),
        ([1] * 28 + [1.3, 1] + [1.3] * 30, [30]),
        ([1] * 30 + [1.3, 1.3, 1] + [1.3] * 27, [30]),
        ([1] * 30 + [1.1] + [1.3] * 29, [30]),
        ([1] * 30 + [1.2] * 2 + [2] * 28, [30, 32]),
        ([1] * 58 + [1.3] * 2, [58]),
    ],
)
def test_steps_and_what_is_none(levels, starts):
    for seed in range(10):
        found = moves(noisy(levels, seed), 0.02)
        assert [(move.start, move.end) for move in found] == [(start, None) for start in starts]


def test_a_step_at_the_threshold_is_never_a_drift():
    found = [
        move for seed in range(50) for move in moves(noisy([1] * 20 + [1.02] * 20, seed), 0.02)
    ]
    assert {move.end for move in found} == {None}


@pytest.mark.parametrize("total", [0.05, 0.3, -0.1])
@pytest.mark.parametrize("calm", [0, 100])
def test_a_slope_is_one_drift_and_no_step(total, calm):
    for seed in range(10):
        (drift,) = moves(noisy([*[1] * calm, *np.exp(np.linspace(0, total, 60))], seed), 0.02)
        assert drift.end == calm + 59
        assert drift.size == pytest.approx(total, rel=0.3)


def test_a_step_is_dated_past_gaps_new_modes_and_a_bad_file(gpuxfer, tmp_path):
    runs = tmp_path / "runs"
    write_nights(runs, dict.fromkeys(range(10), 1), driver="580")
    write_nights(runs, dict.fromkeys(range(14, 24), 1.25), driver="590")
    (runs / "bad.json").write_text("not JSON")
    benchmark_file(runs / "undated.json", {"added/bytes:4096": [1]})
    reply = gpuxfer("trend", runs)
    (step,) = reply.json["findings"]
    assert (reply.code, step["kind"], step["mode"]) == (0, "change", "d2d_memcpy")
    assert (step["date"], step["change"]) == (date(14), pytest.approx(-0.2, abs=0.005))
    assert "driver from 580 to 590" in step["message"]
    assert [entry["file"] for entry in reply.json["unreadable"]] == [str(runs / "bad.json")]
    for text in (
        gpuxfer("trend", runs, text=True).out,
        Path("gpuxfer-trend/trend.html").read_text(),
    ):
        assert all(
            part in text for part in ("2026-03-15", "20% slower", "bad.json", "undated.json")
        )
    assert Path("gpuxfer-trend/trend.png").read_bytes().startswith(b"\x89PNG")


def test_a_drift_is_reported(gpuxfer, tmp_path):
    write_nights(tmp_path / "runs", {night: 1 + night / 500 for night in range(40)})
    (drift,) = gpuxfer("trend", "runs", "-o", "t.html").json["findings"]
    assert (drift["kind"], drift["until"]) == ("drift", date(39))
    assert -0.08 < drift["change"] < -0.05


def test_hardware_and_machines_that_take_turns_are_kept_apart(tmp_path):
    write_nights(tmp_path, dict.fromkeys(range(0, 16, 2), 1), gpu="A", host_name="one")
    write_nights(tmp_path, dict.fromkeys(range(1, 16, 2), 2), gpu="A", host_name="two")
    write_nights(tmp_path, dict.fromkeys(range(16, 24), 3), gpu="B", host_name="one")
    found = {history.title: history.steps for history in api.trend(tmp_path).histories}
    assert found == {"1 × A (one)": [], "1 × A (two)": [], "1 × B": []}


@pytest.mark.parametrize("nights", [1, 2, 5])
def test_nodes_that_run_side_by_side_are_never_one_history(tmp_path, nights):
    for node in range(8):
        speeds = dict.fromkeys(range(nights), 1 + (node > 3) / 2)
        write_nights(tmp_path, speeds, gpu="A", host_name=f"n{node}")
    report = api.trend(tmp_path)
    assert ([len(one.nights) for one in report.histories], report.findings) == ([nights] * 8, [])


def test_runners_that_replace_each_other_are_one_history(tmp_path):
    for night in range(12):
        write_nights(tmp_path, {night: 1 + (night > 5) / 2}, gpu="A", host_name=f"runner{night}")
    report = api.trend(tmp_path)
    assert [(len(one.nights), one.steps[0][0].night) for one in report.histories] == [(12, 6)]


@pytest.mark.parametrize("folder", ["h100-f", "h200-d", "h200-d/quiet"])
def test_real_unchanged_machines_take_no_step(released, folder):
    found = api.trend(released / "real" / folder).findings
    assert [one.message for one in found if one.kind in ("change", "drift")] == []


def test_red_nights_and_a_flapping_link_are_listed(gpuxfer, machine, record):
    for night in range(16):
        slow = [{"effect": "slow", "factor": 1.1, "path": "local"}] * (night == 13)
        machine(gpu={"width": 8 if night in (4, 9) else 16}, faults=slow)
        run = record(f"runs/{night}.json", "--processes", 1)
        edit(run, lambda content, night=night: content["context"].update(date=date(night)))
    reply = gpuxfer("trend", "runs", "-o", "t.svg")
    assert (reply.code, {(f["kind"], f["date"], f["cause"]) for f in reply.findings()}) == (
        0,
        {
            ("regression", date(4), "pcie_link_narrow"),
            ("regression", date(9), "pcie_link_narrow"),
            ("regression", date(13), None),
            ("warning", date(4), "link_flapping"),
        },
    )
    text = gpuxfer("trend", "runs", "-o", "t.svg", text=True).out
    assert "Bad night on 2026-03-14" in text
    assert "fell below PCIe 5 x16 on 2026-03-05 and 2026-03-10" in text


def test_runs_without_dates_go_by_name(gpuxfer, tmp_path):
    for night in range(10):
        benchmark_file(tmp_path / "runs" / f"{night}.json", {"sort": [20 if night > 5 else 10]})
    (step,) = gpuxfer("trend", "runs", "-o", "t.svg").json["findings"]
    assert (step["date"], step["source"]) == (None, "runs/6.json")


def test_numbers_in_file_names_count_as_numbers(tmp_path):
    for night in range(1, 31):
        benchmark_file(tmp_path / f"night-{night}.json", {"sort": [20 if night > 15 else 10]})
    (history,) = api.trend(tmp_path).histories
    assert [Path(history.nights[s.night].source).stem for s, _ in history.steps] == ["night-16"]


def test_a_gain_does_not_hide_a_loss_in_the_same_mode(gpuxfer, tmp_path):
    for night in range(12):
        gain, loss = (0.5, 1.2) if night >= 6 else (1, 1)
        times = {
            f"d2d_memcpy/src:gpu{n}/dst:gpu{n}/bytes:4096": [100 * factor]
            for n, factor in enumerate((gain, loss))
        }
        benchmark_file(tmp_path / "runs" / f"{night}.json", times, date=date(night))
    found = gpuxfer("trend", "runs", "-o", "t.html").json["findings"]
    assert [(f["devices"], round(f["change"], 2)) for f in found] == [
        (["gpu1"], -0.17),
        (["gpu0"], 1),
    ]
    assert '<div class="finding bad">' in Path("t.html").read_text()


def test_one_run_has_no_span_and_disturbed_runs_no_figures(gpuxfer, machine, record):
    machine("faulty/other_process")
    record("runs/0.json", "--modes", "h2d_pinned", "--force")
    record("runs/refused.json")
    reply = gpuxfer("trend", "runs", "-o", "t.html", text=True)
    assert (reply.code, "another process was active" in reply.out) == (0, True)
    assert re.search(r"1 run, [-0-9]+, with no lasting change", reply.out)


def test_an_upgrade_stands_beside_its_step(gpuxfer, machine, record):
    for night in range(8):
        machine("faulty/driver_upgrade" if night >= 4 else "healthy/one_gpu")
        run = record(f"runs/{night}.json", "--modes", "h2d_pinned,d2d_memcpy")
        edit(run, lambda content, night=night: content["context"].update(date=date(night)))
    reply = gpuxfer("trend", "runs", "-o", "t.svg")
    (step,) = reply.json["findings"]
    assert (step["mode"], step["date"], reply.json["simulated"]) == ("h2d_pinned", date(4), True)
    assert [difference["now"] for difference in step["differences"]] == ["590.10.01"]
    assert all(text in Path("t.svg").read_text() for text in ("SIMULATED", "driver 590.10.01"))


def test_a_broken_run_exits_3_and_no_run_2(gpuxfer, machine, record, tmp_path):
    machine("faulty/driver_mismatch")
    record("runs/broken.json")
    reply = gpuxfer("trend", "runs")
    assert reply.code == 3
    assert "broken.json" in reply.json["findings"][0]["message"]
    (tmp_path / "runs" / "broken.json").write_text("")
    assert gpuxfer("trend", "runs").code == gpuxfer("trend", "nowhere").code == 2


def facts_of(run):
    return run.date, run.host, run.hardware, run.machine, run.software, run.cases


def test_a_digest_stands_in_for_its_own_run_only(record, tmp_path):
    run = record("runs/run.json")
    read = api.load(run)
    compress(run)
    packed = run.with_name("run.json.gz")
    night = digested(packed)
    assert facts_of(night) == facts_of(read)
    assert night.table.seconds[0].tolist() == read.table.medians.tolist()
    other = record("runs/other.json")
    shutil.copy(digest_path(packed), digest_path(other))
    assert digested(other) is None
    digest_path(packed).write_bytes(digest_path(packed).read_bytes()[:500])
    assert len(api.trend(run.parent).histories[0].nights) == 2


def test_a_digest_that_is_damaged_anywhere_is_passed_over(tmp_path):
    run = benchmark_file(tmp_path / "run.json", {"sort": [10]})
    night = api.load(run)
    sound = digest_of(night, run.read_bytes())
    for place, bit in product(range(len(sound)), (0x01, 0x20)):
        damaged = bytearray(sound)
        damaged[place] ^= bit
        digest_path(run).write_bytes(damaged)
        found = digested(run)
        assert found is None or found.results == night.results


def test_workers_read_what_one_process_does(tmp_path, monkeypatch):
    write_nights(tmp_path, dict.fromkeys(range(4), 1))
    (tmp_path / "bad.json").write_text(json.dumps({"benchmarks": 1}))
    alone = api.trend(tmp_path)
    monkeypatch.setattr(folders, "_BYTES_FOR_A_WORKER", 1)
    monkeypatch.setattr("gpuxfer.store.folders._MOST_WORKERS", 2)
    shared = api.trend(tmp_path, parallel=True)
    assert [*map(facts_of, shared.histories[0].nights)] == [
        *map(facts_of, alone.histories[0].nights)
    ]
    assert (shared.records(), shared.unreadable) == (alone.records(), alone.unreadable)
    assert alone.unreadable


@pytest.mark.parametrize("place", [10, 30, 52])
def test_three_percent_in_sixty_real_runs(shared, place):
    nights = trend_steps.nights_in(shared / "gpu-runs" / "h100-e.tar.xz")
    changes = trend_steps.planted(nights, [1] * place + [1.03] * (60 - place))
    hits = [
        mode for mode, step in changes if mode.startswith("d2d") and abs(step.night - place) <= 1
    ]
    assert sorted(hits) == ["d2d_kernel", "d2d_memcpy"]
    assert len(changes) - len(hits) <= 3
