"""Files, good and bad."""

import gzip
import json
import lzma
import re
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuxfer.judge.run import judge
from gpuxfer.model import Config, GpuxferError
from gpuxfer.output.formats.json import report_json, to_text
from gpuxfer.store import text
from gpuxfer.store.files import parse_runs
from gpuxfer.store.folders import read_run
from gpuxfer.store.run_matrix import as_a_matrix
from helpers import ROOT, benchmark_file, edit


def rows(*items):
    return json.dumps({"context": {}, "benchmarks": list(items)}, indent=1)


ONE = rows({"name": "BM_copy/64", "real_time": 2, "time_unit": "us", "bytes_per_second": 32e6})


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("plain.json", ONE.encode()),
        ("bom.json", ONE.encode("utf-8-sig")),
        ("powershell.json", ONE.replace("\n", "\r\n").encode("utf-16")),
        ("console.json", f"Run on {{2 CPUs}}\n{ONE}\ndone\n".encode()),
        ("open_line.json", f"Warming up... {ONE}".encode()),
        ("other_json.json", f'{{"seed": 1}}\n{ONE}'.encode()),
        ("packed.json.gz", gzip.compress(ONE.encode(), mtime=0)),
        ("packed.json.xz", lzma.compress(ONE.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_reads_the_same_however_it_was_saved(gpuxfer, tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    reply = gpuxfer("show", name)
    (result,) = reply.json["results"]
    assert [result[key] for key in ("mode", "src", "bytes", "seconds")] == [
        "BM_copy",
        None,
        64,
        2e-6,
    ]
    assert (reply.code, reply.json["verified"]) == (0, False)


def test_aggregates_count_only_where_there_are_no_repetitions(gpuxfer, tmp_path):
    (tmp_path / "f.json").write_text(
        rows(
            *(
                {"name": f"a{end}", "real_time": t}
                for end, t in (("", 10), ("_mean", 99), ("_stddev", 0))
            ),
            *(
                {"name": f"b{end}", "real_time": t}
                for end, t in (("_mean", 30), ("_median", 20), ("_cv", float("nan")))
            ),
            {"name": "b_BigO", "run_type": "aggregate", "big_o": "N"},
        )
    )
    results = gpuxfer("show", "f.json").json["results"]
    assert {r["name"]: round(r["seconds"] * 1e9) for r in results} == {"a": 10, "b": 20}


def test_an_unfinished_file_shows_its_whole_rows(gpuxfer, tmp_path):
    whole = benchmark_file(tmp_path / "f.json", {"a": [1], "b": [2], "c": [3]}).read_text()
    (tmp_path / "f.json").write_text(whole[: whole.rindex("real_time")])
    reply = gpuxfer("show", "f.json")
    assert (reply.code, [r["name"] for r in reply.json["results"]]) == (3, ["a", "b"])


def test_a_file_that_is_cut_anywhere_is_unfinished_or_refused():
    whole = rows(*({"name": f"BM<a[{n}]>{{}}", "real_time": 1.5e3} for n in range(2)))
    for end in range(whole.index("[") + 1):
        with pytest.raises(GpuxferError):
            parse_runs(whole[:end], "f")
    for end in range(whole.index("[") + 1, len(whole)):
        (run,) = parse_runs(whole[:end], "f")
        assert (run.finished, len(run.cases)) == (False, whole[:end].count("\n  }"))


def test_a_skipped_row_is_listed_and_is_missing_against_a_base(gpuxfer, tmp_path):
    skipped = {"name": "b", "skipped": True, "skip_message": "needs AVX", "real_time": 0}
    (tmp_path / "f.json").write_text(rows({"name": "a", "real_time": 1}, skipped))
    reply = gpuxfer("show", "f.json", "--all", text=True)
    assert (reply.code, "b  skipped: needs AVX" in reply.out) == (0, True)
    base = benchmark_file(tmp_path / "base.json", {"a": [1], "b": [1]})
    assert gpuxfer("compare", base, "f.json").code == 3


def test_an_error_row_is_broken(gpuxfer, tmp_path):
    (tmp_path / "f.json").write_text(
        rows({"name": "a/1", "error_occurred": True, "error_message": "no"})
    )
    reply = gpuxfer("show", "f.json")
    expected = "a/1 failed: no. Run the benchmark again, to see whether this repeats."
    assert (reply.code, reply.findings(kind="error")[0]["message"]) == (3, expected)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "empty"),
        ("mode,time\na,1\n", "not a Google Benchmark file"),
        ('{"other": 1}', "not a Google Benchmark file"),
        ('{"context": {"da', "cut short"),
        (rows(), "no benchmarks"),
        (ONE.replace('"real_time":', '"real_time"'), "damaged at line 6"),
        (rows({"name": "a", "real_time": 0}), "a has a time of 0"),
        (rows({"name": "a", "real_time": -1}), "a has a time of -1"),
        (rows({"name": "a", "real_time": 1, "time_unit": "weeks"}), "weeks"),
        (rows({"real_time": 1}), "`name` - at `benchmarks[0]`"),
        ('{"gpuxfer": {"format": 99}}', "Upgrade gpuxfer"),
        ('{"gpuxfer": {"format": 1, "kind": "baseline"}, "runs": []}', "runs"),
        ('{"a": ' + "[" * 200_000, "nested too deeply"),
        (rows({"name": "a", "x": json.loads("[" * 64 + "]" * 64)}), "limit is 64 levels"),
        (rows({"name": "a", "skipped": True}), "no benchmarks, other than skipped ones"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_gets_one_message(gpuxfer, tmp_path, content, expected):
    (tmp_path / "bad.json").write_text(content)
    reply = gpuxfer("show", "bad.json", text=True)
    assert (reply.code, reply.out, reply.err.count("\n")) == (2, "", 1)
    assert reply.err.startswith("gpuxfer: bad.json: ")
    assert expected in reply.err


def test_what_is_no_file_or_too_large_gets_one_message(gpuxfer, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "LARGEST_FILE", 2**20)
    (tmp_path / "bomb.json.gz").write_bytes(gzip.compress(bytes(2**21)))
    (tmp_path / "cut.json.gz").write_bytes(gzip.compress(ONE.encode())[:-20])
    (tmp_path / "empty").mkdir()
    expected = {
        "bomb.json.gz": "limit of 1 MiB",
        "cut.json.gz": "cut short",
        "empty": "no .json file",
        "none": "No such file",
    }
    for name, message in expected.items():
        reply = gpuxfer("show", name)
        assert reply.code == 2
        assert message in reply.err


def test_names_stay_text_on_a_terminal(gpuxfer, tmp_path):
    benchmark_file(tmp_path / "f.json", {"[bold]a\x1b[2J": [1]}, gpu="[/red]\x1b]0;x")
    for flags in ([], ["--all"]):
        out = gpuxfer("show", "f.json", *flags, text=True).out
        assert "[bold]a?[2J" in out
        assert "\x1b" not in out


def test_rows_taken_out_of_a_run_are_missing(gpuxfer, record):
    def drop(content):
        content["benchmarks"] = [
            r for r in content["benchmarks"] if not r["name"].startswith("d2h_kernel")
        ]

    reply = gpuxfer("compare", record("a.json"), edit(record("b.json"), drop))
    assert (reply.code, [f["mode"] for f in reply.findings(kind="missing")]) == (3, ["d2h_kernel"])


def places(value, path=()):
    yield path
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield from places(item, (*path, key))


ODD = [
    None,
    True,
    -1,
    0,
    1e308,
    10**400,
    float("nan"),
    "",
    "gpu9",
    "\ud800",
    [],
    {},
    [[]],
    {"a": 1},
]


@pytest.mark.parametrize("kind", ["run", "baseline"])
def test_a_mutated_file_gives_a_verdict_or_our_own_error(gpuxfer, record, machine, tmp_path, kind):
    machine("healthy/pcie_pair")
    path = record(
        "run.json", "--modes", "h2d_pinned,p2p_memcpy*", "--sizes", "4096,16MiB", "--processes", 2
    )
    if kind == "baseline":
        path = tmp_path / gpuxfer("baseline", "accept", path).json["files"]["baseline"]
    original = path.read_text()
    (sound,) = parse_runs(original, "f")
    spots = list(places(json.loads(original)))[1:]

    @settings(
        max_examples=400,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(spots), st.sampled_from(ODD), st.none() | st.integers(0, len(original)))
    def survives(spot, value, cut):
        content = holder = json.loads(original)
        for key in spot[:-1]:
            holder = holder[key]
        holder[spot[-1]] = value
        with suppress(GpuxferError):
            (run,) = parse_runs(json.dumps(content)[:cut], "f")
            for new, base in ((run, sound), (sound, run)):
                assert json.loads(to_text(report_json(judge(new, [base], Config()))))["verdict"]

    survives()


@pytest.mark.parametrize("key", ["bar1", "generation", "width", "toolkit", "l2_bytes"])
def test_an_integer_beyond_64_bits_is_refused_by_name(record, key):
    text = re.sub(rf'("{key}":)\d+', rf"\g<1>{10**400}", record("run.json").read_text())
    with pytest.raises(GpuxferError, match=key):
        parse_runs(text, "f")


def test_a_small_file_needs_little_memory(tmp_path):
    (tmp_path / "f.json.gz").write_bytes(gzip.compress(ONE.encode()))
    (tmp_path / "f.json").write_text(ONE)
    tracemalloc.start()
    texts = [text.read_text(tmp_path / name) for name in ("f.json", "f.json.gz")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (texts, peak < 2**24) == ([ONE, ONE], True)


@pytest.mark.parametrize(
    "odd",
    [
        {},
        {"error_occurred": True},
        {"skipped": True},
        {"repetition_index": 0},
        {"repetition_index": 7},
        {"time_unit": "us"},
        {"name": "h2d_pinned/bytes:1"},
    ],
    ids=str,
)
def test_a_run_reads_alike_by_the_fast_parser_and_the_general_one(odd):
    content = json.loads(text.read_text(ROOT / "docs/recorded/before.json.xz"))
    content["benchmarks"][1] |= odd
    whole, pasted = json.dumps(content), f"$ cat run.json\n{json.dumps(content)}"
    assert as_a_matrix(whole)
    assert not as_a_matrix(pasted)
    (fast,), (general,) = parse_runs(whole, "f"), parse_runs(pasted, "f")
    assert fast.table.seconds.tobytes() == general.table.seconds.tobytes()
    for part in ("results", "processes", "failures", "skipped"):
        assert getattr(fast, part) == getattr(general, part)


def test_a_file_that_ends_in_a_shell_s_message_keeps_its_whole_rows():
    whole = rows({"name": "a", "real_time": 1}, {"name": "b", "real_time": 25})
    for end in (whole.rindex("{"), whole.rindex('b"'), whole.rindex("5")):
        (run,) = parse_runs(f"{whole[:end]}Killed\n", "f")
        assert (run.finished, list(run.cases.column)) == (False, ["a"])


def test_a_changed_copy_of_the_evidence_forgets_what_the_original_worked_out(record, machine):
    machine("healthy/nvlink_pair")
    evidence = read_run(record("run.json")).evidence
    first, second = evidence.machine.gpus
    stored = evidence.model_dump()
    assert first.nvlinks_to(second) == first.active_nvlinks > 0
    assert evidence.machine.wiring.nvlinked == {("gpu0", "gpu1"), ("gpu1", "gpu0")}
    assert evidence.machine.gpu("gpu0") is first
    assert evidence.model_dump() == stored
    cut = first.model_copy(update={"nvlinks": []})
    changed = evidence.with_gpus([cut, second]).machine
    assert (cut.nvlinks_to(second), cut.active_nvlinks) == (0, 0)
    assert (changed.wiring.nvlinked, changed.gpu("gpu0")) == (set(), cut)
