"""The layouts of nccl-tests and rccl-tests, and tables that have lost lines or do not add up."""

import json
import re
from pathlib import Path

import pytest

from gpuxfer.model import GpuxferError
from log_samples import NCCL, NCCL_JSON, NCCL_OLD, read
from nccl_samples import PROGRAMS, nccl_log

LAST = NCCL.splitlines()[-5]


def rows(log, change):
    """Changes the words of each row."""
    lines = (" ".join(change(one.split())) if "float" in one else one for one in log.splitlines())
    return "\n".join(lines) + "\n"


def only_the_table(log):
    return log[log.index("#   size") : log.index("# Out")]


def bus(run):
    return [round(result.bus_gb_per_s) for result in run.largest]


LAYOUTS = {
    "rccl 2019": NCCL.replace("nThread 1 nGpus 1 minBytes", "nThread: 1 nGpus: 1 minBytes:"),
    "rccl 2022": NCCL.replace("nThread 1 nGpus 1 min", "nThreads: 1 nGpus: 1 nRanks: 1 min"),
    "rccl 2026": NCCL.replace("nccl-", "rccl-"),
    "full addresses": re.sub(r"\[0x(..)\]", r"[0000:\1:00.0]", NCCL),
    "algorithms": rows(NCCL, lambda row: [*row[:-1], f"{row[-1]}SYMMETRIC", "LL128", "32"]).replace(
        "#wrong\n", "#wrong algo proto nchannels\n"
    ),
    "side work": rows(NCCL, lambda r: [*r[:8], "7.00", *r[8:12], "7.00", r[12]]).replace(
        "busbw", "busbw sideBw"
    ),
    "no heading": re.sub("#   size.*\n", "", NCCL),
    "Markdown": rows(NCCL, lambda row: ["|", " | ".join(row), "|"]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_run(layout):
    run, plain = read(LAYOUTS[layout]), read(NCCL)
    assert LAYOUTS[layout] != NCCL
    assert (run.results, run.machine, run.complete) == (plain.results, plain.machine, True)
    assert (run.knows.verified, run.evidence.notes) == (True, [])


def test_a_table_that_is_only_in_place_is_kept_apart():
    text = rows(NCCL, lambda row: row[:9]).replace("time algbw busbw #wrong  time", "time")
    content = json.loads(NCCL_JSON)
    content["results"] = [result | {"out_of_place": None} for result in content["results"]]
    for log in (text.replace("#   size", "#  in-place\n#   size"), json.dumps(content)):
        run = read(log)
        assert (bus(run), "in_place:1" in run.cases[0].curve.keys) == (bus(read(NCCL)), True)


@pytest.mark.parametrize("program", ["all_gather", "reduce_scatter"])
@pytest.mark.parametrize("gpus", [2, 4, 12])
def test_until_2020_algbw_had_the_factor_in_it(program, gpus):
    later = nccl_log(program, gpus, year=2021)
    run = read(rows(later, lambda r: [*r[:-7], r[-6], *r[-6:-3], r[-2], *r[-2:]]))
    assert (run.cases, bus(run), run.complete) == (read(later).cases, bus(read(later)), True)


@pytest.mark.parametrize(("kind", "wrong"), [("float", 2), ("half", 1)])
@pytest.mark.parametrize("summary", ["4 FAILED", None])
def test_an_old_error_is_wrong_data_beyond_what_the_tool_allowed(kind, wrong, summary):
    log = NCCL_OLD.replace("2e-07", "1e+00*", 2).replace("2e-07", "1e-03", 2)
    log = (
        log.replace("0 OK", summary) if summary else log[log.index("#   size") : log.index("# Out")]
    )
    assert [failure.kind for failure in read(log.replace("float", kind)).failures] == [
        "wrong_data"
    ] * wrong


def test_a_count_of_failures_that_the_rows_do_not_explain_is_noted():
    log = NCCL.replace(LAST, f"{LAST[:-1]}96")
    notes = [read(log.replace("0 OK", f"{count} FAILED")).evidence.notes for count in (4, 40)]
    assert [len(some) for some in notes] == [0, 1]


@pytest.mark.parametrize("column", [0, 5, 6, 7], ids=["size", "time", "algbw", "busbw"])
def test_a_row_that_does_not_add_up_is_left_out(column):
    def doubled(row):
        if row[0] == "67108864":
            row[column] = f"{float(row[column]) * 2:.{2 if column else 0}f}"
        return row

    run = read(rows(NCCL, doubled))
    assert run.results == [one for one in read(NCCL).results if one.size != 67108864]
    assert (run.finished, run.failures, len(run.unread)) == (True, [], 1)


def test_a_layout_that_cannot_be_read_is_bad_input():
    with pytest.raises(GpuxferError, match="log: the row in line 12 is not in the format"):
        read(rows(NCCL, lambda row: [word.replace(".", ",") for word in row]))


@pytest.mark.parametrize("program", [name for name in PROGRAMS if name != "gather"])
@pytest.mark.parametrize("between", ["", "On more nodes:\n"])
def test_a_new_heading_begins_a_new_run(program, between):
    logs = [nccl_log(program, 4, range(n), 200 - 10 * n, 2023) for n in (1, 4, 12)]
    run = read(between.join([logs[0].partition("# Out")[0], *map(only_the_table, logs[1:])]))
    assert (sorted(bus(run)), run.complete) == (sorted(bus(read(log))[0] for log in logs), True)


@pytest.mark.parametrize("program", ["all_reduce", "alltoall"])
@pytest.mark.parametrize("ranks", [2, 6, 64, 192])
def test_the_ranks_follow_from_the_bandwidths_alone(program, ranks):
    table = rows(only_the_table(nccl_log(program, ranks)), lambda r: [r[0], r[0], *r[2:]])
    assert read(table).cases[0].curve.ranks == ranks


def test_runs_that_print_at_once_did_not_die(gpuxfer):
    lines = nccl_log(gpus=1).splitlines(keepends=True)
    Path("log").write_text("".join(line * 2 for line in lines))
    reply = gpuxfer("health", "log")
    assert (reply.code, bool(reply.findings(cause="one_rank"))) == (4, True)


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("", 3),
        ("That is all.\n", 0),
        ("srun: error: n1: task 0: Killed\n", 3),
        ("Segmentation fault (core dumped)\n", 3),
        ("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO PREEMPTION ***\n", 0),
    ],
)
def test_what_follows_a_table_without_its_closing_lines(gpuxfer, ending, code):
    Path("log").write_text(NCCL.partition("# Out")[0] + ending)
    reply = gpuxfer("show", "log")
    assert (reply.code, len(reply.json["results"])) == (code, 5)
    assert (reply.json["verdict"] == "no_verdict") == ("PREEMPTION" in ending)


def test_tables_that_lost_even_their_headings_are_read():
    logs = [nccl_log(gpus=8, hosts=range(n), gb_per_s=200 - n) for n in (1, 2, 4)]
    bare = (f"On more nodes:\n{only_the_table(log).partition(chr(10))[2]}" for log in logs[1:])
    run = read(logs[0] + "".join(bare))
    assert (bus(run), run.complete) == ([bus(read(log))[0] for log in logs], True)


def test_excerpts_that_name_no_machine_are_not_taken_for_one(gpuxfer):
    tables = [only_the_table(nccl_log(gb_per_s=speed)) for speed in (200, 40)]
    Path("log").write_text("On the old machines:\n".join(tables))
    reply = gpuxfer("show", "log")
    largest = [round(r["gb_per_s"]) for r in reply.json["results"] if r["bytes"] == 2**30]
    assert (reply.code, largest) == (0, [199, 40])
    assert [finding["host"] for finding in reply.findings()] == ["excerpt#2"]
