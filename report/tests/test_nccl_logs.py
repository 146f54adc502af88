"""Reading what nccl-tests prints and writes."""

import json
import re
from pathlib import Path

import pytest

from gpuxfer.model import GpuxferError
from log_samples import NCCL, NCCL_JSON, NCCL_OLD, figures, read
from nccl_samples import MIB, PROGRAMS, SIZES, nccl_log, seconds_for

MODES = {name: f"nccl_{name}" for name in PROGRAMS}
MODES |= {"alltoall": "nccl_all_to_all", "sendrecv": "nccl_send_recv"}
INFO = "node-2.a:71:93 [3] NCCL INFO Channel 00/0 : 3[3] -> 4[4] via P2P/CUMEM 12 3.5"
LAST = NCCL.splitlines()[-5]


def modes(run):
    return {case.curve.mode for case in run.cases}


def shown(gpuxfer, log, **how):
    Path("log").write_text(log)
    return gpuxfer("show", "log", **how)


def test_a_result_has_the_size_the_algorithm_bandwidth_and_the_bus_bandwidth():
    record = read(NCCL).records()[-1]
    algbw = 2**30 / seconds_for(2**30, 200) / 1e9
    assert record["name"] == (
        "nccl_all_reduce/src:all/dst:all/bytes:1073741824/ranks:4/nodes:2/tool:nccl-tests"
    )
    assert (record["bytes"], record["gb_per_s"]) == (2**30, pytest.approx(algbw, 1e-5))
    assert record["bus_gb_per_s"] == pytest.approx(1.5 * algbw, 1e-5)


@pytest.mark.parametrize("year", [2021, 2023, 2025])
@pytest.mark.parametrize("gpus", [2, 3, 8])
@pytest.mark.parametrize("program", [name for name in PROGRAMS if name != "gather"])
def test_each_collective_is_told_in_each_layout(program, gpus, year):
    text = nccl_log(program, gpus, year=year)
    run, printed = read(text), float(text.partition("# Out")[0].split()[-2])
    assert (modes(run), run.cases[0].curve.ranks) == ({MODES[program]}, gpus)
    assert run.results[-1].bus_gb_per_s == pytest.approx(printed, abs=0.01)
    assert (run.finished, run.failures, run.evidence.notes) == (True, [], [])
    assert run.knows.verified


@pytest.mark.parametrize(
    ("program", "gpus", "mode"),
    [
        ("alltoall", 8, "nccl_all_gather_or_all_to_all"),
        ("all_reduce", 2, "nccl_all_reduce_or_send_recv"),
        ("gather", 4, "nccl_gather_or_scatter"),
    ],
)
def test_it_says_when_the_collective_cannot_be_told(program, gpus, mode):
    text = nccl_log(program, gpus, year=2023, checked=False)
    run, named = read(text), read(f"$ mpirun -np {gpus} ./build/{program}_perf -c 0\n{text}")
    assert (modes(run), "does not say which" in run.evidence.notes[0]) == ({mode}, True)
    assert (modes(named), named.evidence.notes) == ({MODES[program]}, [])
    assert run.results[-1].bus_gb_per_s == named.results[-1].bus_gb_per_s
    assert not run.knows.verified


def test_a_command_does_not_name_the_tables_of_other_collectives():
    tables = [nccl_log(program, year=2023) for program in ("all_reduce", "broadcast")]
    assert modes(read("$ ./all_reduce_perf -g 4\n" + "".join(tables))) == {
        "nccl_all_reduce",
        "nccl_broadcast",
    }


def test_json_gives_the_cases_of_the_text_and_counts_each_process_s_gpus():
    run, text = read(NCCL_JSON), read(NCCL)
    assert list(run.cases.column) == list(text.cases.column)
    assert figures(run) == pytest.approx(figures(text), 1e-3)
    assert (run.hardware, run.host, run.machine.nccl.version) == (text.hardware, "n1+n2", "2.29.2")
    assert str(run.hardware) == "2 nodes of 2 × NVIDIA Model X"
    assert f"{run.date:%F %T}" == "2026-03-04 05:06:07"
    content = json.loads(NCCL_JSON)
    for first in content:
        assert figures(read(json.dumps({first: None} | content, indent=2))) == figures(run)


def test_the_environment_in_json_is_never_stored_or_shown(gpuxfer):
    Path("out.json").write_text(NCCL_JSON)
    said = [
        gpuxfer(*command, text=text)
        for text in (False, True)
        for command in (("show", "out.json"), ("info", "out.json"), ("report", "out.json"))
    ]
    assert gpuxfer("baseline", "accept", "out.json").code == 0
    written = [p.read_bytes() for p in Path().rglob("*") if p.is_file() and p.name != "out.json"]
    assert len(written) > 2
    assert not any("s3cret" in reply.out + reply.err for reply in said)
    assert not any(b"s3cret" in content for content in written)


def test_nor_does_a_message_about_damage_quote_the_environment():
    start, end = NCCL_JSON.index('"args"'), NCCL_JSON.index('"config"')
    messages = set()
    for at in range(start, end):
        before, after = NCCL_JSON[:at], NCCL_JSON[at:]
        for text in (before, before + after[1:], f'{before}"{after}', f"{before}]{after}"):
            try:
                messages.add(read(text).evidence.model_dump_json())
            except GpuxferError as error:
                messages.add(str(error))
    assert len(messages) > 3
    assert not [message for message in messages if re.search("s3c|cret|TOKEN", message)]


@pytest.mark.parametrize("tag", ["[1,0]<stdout>:", " 0: "])
def test_a_launcher_s_tag_within_a_row(tag):
    lines = [
        re.sub(r"(?<= -1)|(?<= 0)(?=  )", tag, row) if "float" in row else row
        for row in NCCL.splitlines()
    ]
    assert figures(read("".join(f"{tag}{line}\n" for line in lines))) == figures(read(NCCL))


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("message", [INFO, "NCCL version 2.29.2+cuda13.0"])
def test_nccl_s_messages_within_a_row(message, checked):
    text = nccl_log(checked=checked)
    split = re.sub(r"(?<= -1)|(?<=\d       0)|(?<=N/A)", f"{message}\n{message}\n", text)
    assert split.count(message) > 20
    assert (figures(read(split)), read(split).finished) == (figures(read(text)), True)


def test_a_time_with_few_digits_comes_from_the_bandwidth():
    text = nccl_log(gb_per_s=lambda size: 0.0915 if size == 2**30 else 200)
    precise = text.replace("1.2e+07    0.09", "1.2e+07    0.0915", 1)
    assert read(precise).results[-1].gb_per_s == pytest.approx(0.0915)


def test_columns_for_each_iteration_and_time_stamps():
    text = NCCL.replace("#wrong", "#wrong i_min i_max i_p99 i_cv%")
    text = re.sub(r"(?<=\d       0)", "  11.5  12.5  12.4  0.30", text)
    text = re.sub(r"(?<=0\.30)$", "  2026-03-04 05:06:07", text, flags=re.M)
    run = read(re.sub(r"(?<=i_cv%)$", " timestamp", text, flags=re.M))
    assert (figures(run), f"{run.date:%F}") == (figures(read(NCCL)), "2026-03-04")


def test_the_cpu_s_time_is_not_the_collective_s():
    text = re.sub(r"(?<=-1) +\S+", "  3.10", NCCL.replace(" time ", " cputime "))
    assert read(text).results[-1].gb_per_s == pytest.approx(read(NCCL).results[-1].gb_per_s, 1e-4)


def test_hypercube_counts_less_than_its_size():
    text = nccl_log("all_gather").replace("all_gather_perf", "hypercube_perf")
    printed = text.partition("# Out")[0].split()[-2]
    run = read(re.sub(r"[\d.]+ +([\d.]+)(?=       0)", r"\1  \1", text))
    assert run.results[-1].bus_gb_per_s == pytest.approx(float(printed), 1e-3)


def test_the_layout_of_2018_has_milliseconds():
    run = read(
        "nThread 1 nGpus 4 minBytes 1 maxBytes 2 step: 2(factor) validation: 1\n"
        "#  bytes N type op time algbw busbw res time algbw busbw res\n"
        " 33554432 8388608 float sum 3.355 10.00 15.00 2e-07 3.355 10.00 15.00 2e-07\n"
        " Out of bounds values : 0 OK\n"
    )
    assert run.results[0].bus_gb_per_s == pytest.approx(15, 1e-3)


@pytest.mark.parametrize(
    ("printed", "edited", "key"),
    [
        ("graph: 0", "graph: 5", "graph:5"),
        ("agg iters: 1", "agg iters: 4", "agg:4"),
        ("#\n", "# Blocking Enabled: wait after each\n", "blocking:1"),
        ("   sum", "   max", "op:max"),
        ("# nccl-tests", "$ ./all_reduce_perf -b 8 -R 2\n# nccl-tests", "option:local_register=2"),
    ],
)
def test_another_method_gives_other_cases(printed, edited, key):
    keys = {case.curve.keys for case in read(NCCL.replace(printed, edited)).cases}
    assert keys == {("ranks:4", "nodes:2", key, "tool:nccl-tests")}


def test_a_job_that_was_split_into_groups():
    text = nccl_log(gpus=1, hosts=("n1", "n2"))
    first, second = (line for line in text.splitlines() if "Rank" in line)
    others = [
        re.sub(r"Rank  \d Group  0", f"Rank  {n} Group  1", one)
        for n, one in ((2, first), (3, second))
    ]
    run = read(text.replace(second, "\n".join([second, *others])))
    assert run.cases[0].curve.keys == ("ranks:2", "nodes:2", "groups:2", "tool:nccl-tests")


@pytest.mark.parametrize("program", ["all_reduce", "all_gather"])
@pytest.mark.parametrize("gone", [r"Rank", r"Rank +([2-9]|1\d)", r"Rank +[1-9] "])
def test_the_ranks_follow_from_the_figures_where_the_list_was_shortened(program, gone):
    text = nccl_log(program, 8, ("n1", "n2"))
    run = read("".join(line for line in text.splitlines(True) if not re.search(gone, line)))
    assert run.results[-1].bus_gb_per_s == read(text).results[-1].bus_gb_per_s
    assert (run.cases[0].curve.nodes, "shortened" in run.evidence.notes[0]) == (None, True)


@pytest.mark.parametrize(
    ("log", "counts"),
    [
        (NCCL.replace(LAST, f"{LAST[:-1]}6.71089e+07"), "1024 MiB: 67,108,900 in place"),
        (NCCL.replace(LAST, LAST.replace("   0 ", "  96 ", 1)), "1024 MiB: 96 out of place"),
        (NCCL.replace("0 OK", "2 FAILED"), "in rows that the log lacks"),
        (NCCL_OLD.replace("0 OK", "1 FAILED").replace("2e-07", "5e-01", 1), "off by 0.5 at 4 KiB"),
        (NCCL_JSON.replace('"nwrong":0.0', '"nwrong":3.0', 1), "4 KiB: 3 out of place"),
        (NCCL.replace(LAST, LAST.replace("   0 ", " nan ", 1)), "1024 MiB: nan out of place"),
        (NCCL.replace(LAST, f"{LAST[:-1]}nan"), "1024 MiB: nan in place"),
    ],
    ids=range(7),
)
def test_wrong_values(gpuxfer, log, counts):
    reply = shown(gpuxfer, f"{log} .. n1 pid 9: Test failure common.cu:1189\n")
    (finding,) = reply.findings()
    assert (reply.code, finding["kind"], finding["cause"]) == (3, "wrong_data", "nccl_wrong_data")
    assert counts in finding["message"]
    assert len(reply.json["results"]) == len(SIZES) - ("lacks" not in counts)


@pytest.mark.parametrize(
    ("text", "cell"), [(NCCL, "   0"), (NCCL_OLD, "2e-07")], ids=["new", "old"]
)
@pytest.mark.parametrize("end", [" ", "\n"], ids=["out of place", "in place"])
def test_a_check_that_gives_nan_verifies_nothing(text, cell, end):
    assert read(text).knows.verified
    assert read(text.replace(f"{cell}{end}", f" nan{end}")).knows.verified is False


@pytest.mark.parametrize(
    ("error", "kind", "cause"),
    [
        ("Test NCCL failure common.cu:4 'unhandled system error / '", "error", "nccl_failed"),
        ("Test NCCL failure common.cu:4 'remote process exited or", "error", "nccl_rank_lost"),
        ("Test NCCL failure a:4 'unhandled cuda error / out of memory'", "error", "out_of_memory"),
        ("Test CUDA failure common.cu:4 'system not yet initialized'", "error", "fabric_manager"),
        ("Test timeout (60s) common.cu:4", "unfinished", "nccl_failed"),
    ],
)
@pytest.mark.parametrize("until", ["# Using dev", "#   size", LAST], ids=range(3))
def test_an_error_names_its_host_and_keeps_the_rows_before_it(gpuxfer, error, kind, cause, until):
    reply = shown(gpuxfer, f"{NCCL[: NCCL.index(until)]}n2: {error}\n")
    (finding,) = reply.findings()
    assert (reply.code, finding["kind"], finding["cause"]) == (3, kind, cause)
    assert "n2: Test" in finding["message"]
    assert len(reply.json["results"]) == 4 * (until == LAST)


def test_an_error_before_any_other_output(gpuxfer):
    reply = shown(gpuxfer, "n2: Test CUDA failure common.cu:8 'no CUDA-capable device is found'\n")
    assert (reply.code, [finding["cause"] for finding in reply.findings()]) == (3, ["no_gpu"])


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [(NCCL, "Using dev", "Out of bounds"), (NCCL_JSON, '"config"', '"out_of_bounds"')],
    ids=["text", "json"],
)
def test_a_log_that_is_cut_anywhere_is_unfinished_and_has_no_wrong_figure(text, start, end):
    whole = figures(read(text)).items()
    for cut in range(text.index(start), text.index(end), 3):
        run = read(text[:cut])
        assert (run.finished, figures(run).items() <= whole) == (False, True), cut


def test_an_excerpt_of_the_table_is_no_cut_log():
    run = read(NCCL[NCCL.index("#   size") : NCCL.index("# Out")])
    assert (run.finished, figures(run)) == (True, figures(read(NCCL)))


def test_rows_that_were_taken_out_are_noted():
    run = read(NCCL.replace(f"{LAST}\n", ""))
    assert (run.finished, "have been removed" in run.evidence.notes[0]) == (True, True)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (nccl_log(version=22807), "runs with NCCL 2.29.2, 2.28.7 are"),
        (nccl_log().replace("[0x1", "[0x9"), "runs on different GPUs are"),
    ],
    ids=range(2),
)
def test_a_file_that_mixes_unlike_runs_of_one_case_says_so(other, message):
    assert message in " ".join(read(nccl_log() + other).evidence.notes)
    assert read(nccl_log() + nccl_log("broadcast", hosts=("n2",))).evidence.notes == []


# Each real log's exit status, whether it is verified, and bus bandwidths that its source gives.
GIB = 1024 * MIB
REAL = {
    "*nodeA*": (0, True, {("all_reduce", 16 * GIB): 482.27, ("all_gather", 16 * GIB): 361.86}),
    "*nodeB*": (0, True, {("all_reduce", 16 * GIB): 480.99, ("all_gather", 16 * GIB): 362.13}),
    "h100x4*": (0, True, {("all_reduce", 16 * GIB): 367.46, ("all_to_all", 16 * GIB): 356.89}),
    "h100x80*": (0, True, {("all_reduce", 16 * GIB): 320.54, ("all_to_all", 17179868160): 50.38}),
    "*collapse*": (3, True, {("send_recv", 32 * MIB): 8.81, ("send_recv", 16 * GIB): 1.09}),
    "*efa*": (0, True, {("all_reduce", 16 * GIB): 487.27}),
    "*tcp*": (0, True, {("all_reduce", GIB): 9.45}),
    "*tuned*18*": (0, True, {("all_reduce", GIB): 36.08, ("all_reduce", MIB): 10.43}),
    "*tuned*21*": (0, True, {("all_reduce", GIB): 36.03, ("all_reduce", MIB): 5.70}),
    "*init_failure*": (3, False, {}),
    "*unchecked*": (0, False, {("all_reduce", 8 * GIB): 235.26}),
    "*old_allgather*": (0, False, {("all_gather", 8 * GIB): 223.39}),
    "*old_alltoall*": (0, False, {("all_to_all", 8 * GIB): 224.31}),
    "*rounding*": (0, True, {("all_reduce", 8 * GIB): 123.56}),
    "*no_p2p*": (0, True, {("all_reduce", GIB): 4.00}),
    "*single_rank*": (0, True, {("reduce", GIB): 267.37}),
    "*one_size*": (0, True, {("all_reduce", 32 * MIB): 24.58}),
    "*sick_wrong*": (3, True, {("all_reduce", 128 * MIB): 22.87}),
    "*truncated*": (0, True, {("all_reduce", 16 * GIB): 685.19}),
}


@pytest.mark.parametrize("pattern", REAL)
def test_a_real_log(gpuxfer, shared, pattern):
    (path,) = (shared / "nccl-tests").glob(pattern)
    code, verified, wanted = REAL[pattern]
    reply = gpuxfer("show", path)
    found = {(r["mode"][5:], r["bytes"]): r["bus_gb_per_s"] for r in reply.json["results"]}
    assert (reply.code, reply.json["verified"]) == (code, verified)
    assert {key: found[key] for key in wanted} == pytest.approx(wanted, abs=0.011)
    assert bool(reply.findings()) == ("sick" in path.name or "single_rank" in path.name)
    assert bool(reply.json["notes"]) == ("truncated" in path.name)
