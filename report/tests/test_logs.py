"""Reading the logs of NVIDIA's tools."""

import gzip
import json
import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpuxfer.judge.run import judge
from gpuxfer.logs import reader
from gpuxfer.logs.lines import as_printed, lines_of
from gpuxfer.logs.nvbandwidth_tests import MEANINGS
from gpuxfer.model import Config, GpuxferError, case_named
from gpuxfer.output.formats.json import report_json, to_text
from gpuxfer.store.files import parse_runs
from gpuxfer.store.folders import files_in, read_run, read_runs
from log_samples import (
    BANDWIDTH,
    NVB,
    NVB_JSON,
    OF_COPIES,
    P2P,
    SAMPLES,
    SIMPLE,
    figures,
    nvbandwidth,
    read,
)


@pytest.mark.parametrize("text", [NVB, NVB_JSON], ids=["text", "json"])
def test_nvbandwidth(text):
    run = read(text)
    assert figures(run) == {
        **{"h2d_pinned host gpu0": 25, "h2d_pinned host gpu1": 24},
        **{"d2h_pinned gpu0 host": 26, "d2h_pinned gpu1 host": 27},
        **{"duplex_pinned host gpu0": 42, "duplex_pinned host gpu1": 44},
        **{"p2p_memcpy_pull gpu1 gpu0": 90, "p2p_memcpy_pull gpu0 gpu1": 91},
        **{"p2p_memcpy gpu0 gpu1": 92, "p2p_memcpy gpu1 gpu0": 93},
        **{"p2p_duplex_memcpy gpu0 gpu1": 162, "p2p_duplex_memcpy gpu1 gpu0": 164},
        **{"h2d_chase host gpu0": 600, "h2d_chase host gpu1": 700},
        **{"d2d_memcpy gpu0 gpu0": 800, "d2d_memcpy gpu1 gpu1": 810},
    }
    facts = (run.host, run.machine.driver, run.machine.gpus[1].pci_address)
    assert facts == ("node7", "570.10.01", "0000:2a:00.0")
    assert run.finished
    assert run.knows.verified is None
    assert read(f"$ ./nvbandwidth -p host\n{text}").knows.verified


@pytest.mark.parametrize(
    ("log", "verified"),
    [
        (NVB, None),
        (f"$ ./nvbandwidth -p host\n{NVB}", True),
        (f"{NVB}$ ./nvbandwidth -p host\n{NVB}", None),
        (f"{NVB}$ ./nvbandwidth -p host -s\n{NVB}", False),
    ],
    ids=range(4),
)
def test_only_its_command_line_shows_that_nvbandwidth_verified(gpuxfer, tmp_path, log, verified):
    (tmp_path / "log").write_text(log)
    reply = gpuxfer("show", "log")
    assert (reply.code, reply.json["verified"]) == (0, verified)
    assert gpuxfer("baseline", "accept", "log").code == 0
    assert read_run(tmp_path / "baselines").knows.verified is verified


def test_old_nvbandwidth_counts_one_direction_by_copy_engine_and_both_by_kernel():
    rows = [[None, 80], [85, None]]
    tests = {f"device_to_device_bidirectional_memcpy_read_{by}": rows for by in ("ce", "sm")}
    run = read(nvbandwidth(tests, "v0.2"))
    assert figures(run) == {
        "p2p_duplex_memcpy_pull gpu0 gpu1": 165,
        "p2p_duplex_kernel_read gpu0 gpu1": 80,
        "p2p_duplex_kernel_read gpu1 gpu0": 85,
    }
    assert not run.knows.verified


def test_what_has_no_counterpart_keeps_nvbandwidths_name():
    half, other = "device_to_host_bidirectional_memcpy_ce", "multinode_bisect_write_ce"
    text = nvbandwidth({half: [[20]], other: [[700]]}, "v0.11.0")
    run = read(f"{text}SUM {other} 700.00\nCOEFFICIENT_OF_VARIATION {other} 0.01\n")
    assert figures(run) == {f"{half} gpu0 host": 20, f"{other} gpu0 gpu0": 700}


def test_the_data_flows_against_the_reader():
    tests = ("all_to_one_read_ce", "one_to_all_read_sm", "all_to_one_write_ce")
    text = nvbandwidth({test: [[5]] for test in tests})
    text += nvbandwidth({"device_to_device_latency_sm": [[None, 7], [8, None]]})
    assert figures(read(text)) == {
        "p2p_one_to_all_memcpy_pull gpu0 all": 5,
        "p2p_all_to_one_kernel_read all gpu0": 5,
        "p2p_all_to_one_memcpy all gpu0": 5,
        "p2p_chase gpu1 gpu0": 7,
        "p2p_chase gpu0 gpu1": 8,
    }


@pytest.mark.parametrize("name", ["bandwidthTest.txt", "bandwidthTest.csv"])
def test_bandwidth_test(name):
    run = read(SAMPLES[name])
    assert figures(run) == {
        "h2d_pinned host gpu1 1000000": 18,
        "h2d_pinned host gpu1 32000000": 23.5,
        "d2h_pageable gpu1 host 32000000": 9,
        "d2d_memcpy gpu1 gpu1 32000000": 600,
    }
    assert not run.knows.verified


@pytest.mark.parametrize(
    ("heading", "unit", "wanted"),
    [
        ("1 Device(s)\nPINNED Memory Transfers\n", "MB", {"h2d_pinned host gpu0 9": 1.024}),
        ("1 Device(s), Paged memory\n", "MB", {"h2d_pageable host gpu0 9": 1.0486}),
        ("4 Device(s)\nPINNED Memory Transfers\n", "GB", {"h2d_pinned host all 9": 250}),
        (
            "1 Device(s)\nPINNED Memory Transfers\nWrite-Combined Memory Writes are Enabled ",
            "GB",
            {"h2d_write_combined host gpu0 9": 1000},
        ),
    ],
)
def test_bandwidth_tests_units_and_options(heading, unit, wanted):
    text = f"Host to Device Bandwidth, {heading}Transfer Size (Bytes) Bandwidth({unit}/s)\n9 1000.0"
    assert figures(read(text)) == wanted


def test_p2p_bandwidth_latency_test():
    run = read(P2P)
    assert figures(run) == {
        **{"d2d_memcpy gpu0 gpu0": 750, "d2d_memcpy gpu1 gpu1": 800},
        **{"p2p_memcpy_no_access gpu0 gpu1": 20, "p2p_memcpy_no_access gpu1 gpu0": 21},
        **{"p2p_memcpy gpu0 gpu1": 90, "p2p_memcpy gpu1 gpu0": 91},
        **{"p2p_memcpy_pull gpu1 gpu0": 88, "p2p_memcpy_pull gpu0 gpu1": 89},
        **{"p2p_duplex_memcpy gpu0 gpu1": 170, "p2p_duplex_memcpy gpu1 gpu0": 171},
        **{"d2d_latency gpu0 gpu0": 2000, "d2d_latency gpu1 gpu1": 2500},
        **{"p2p_latency gpu0 gpu1": 3000, "p2p_latency gpu1 gpu0": 4000},
    }
    assert not run.knows.verified
    assert figures(read(P2P.replace("21.00 1600", "21.001600"))) == figures(run)


def test_enabled_matrices_without_peer_access_are_not_direct():
    modes = {key.split()[0] for key in figures(read(P2P.replace("CAN ", "CANNOT ")))}
    assert {mode for mode in modes if mode.startswith("p2p")} == {
        "p2p_memcpy_no_access",
        "p2p_duplex_no_access",
        "p2p_latency_no_access",
    }


def test_simple_p2p_means_gibibytes():
    run = read(SIMPLE)
    assert (figures(run), run.knows.verified) == (
        {"p2p_unified gpu0 gpu1 67108864": 107.3742},
        True,
    )


def test_modes_and_ends_are_those_that_the_benchmark_lists(gpuxfer, machine, record):
    machine("healthy/pcie_pair")
    listed = gpuxfer("run", "--list").json["cases"]
    ours = {case_named(name).curve[:3] for name in listed}
    every = {
        test: [[None, 1], [1, None]] if "row" in meaning else [[1, 1]]
        for test, meaning in MEANINGS.items()
    }
    for text in (nvbandwidth(every), *OF_COPIES):
        for mode, src, dst in (result.curve[:3] for result in read(text).results):
            if re.fullmatch(r"(h2d|d2h|duplex)_all.*", mode):  # One GPU's share.
                src, dst = (end if end == "host" else "all" for end in (src, dst))
            assert (mode, src, dst) in ours or ("duplex" in mode and (mode, dst, src) in ours)

    run = read_run(record("run.json", "--profile", "default", "--processes", 1))
    recorded = {case.curve.mode: case.traits for case in run.cases}
    guessed = {
        c.curve.mode: c.traits
        for text in (nvbandwidth(every), *OF_COPIES)
        for c in read(text).cases
    }
    assert len(guessed) > 35
    for mode, traits in guessed.items():
        # Only gpuxfer's own sizes can be sparse.
        assert traits == recorded[mode]._replace(method=0, dense=True), mode


@pytest.mark.parametrize("log_format", reader.FORMATS, ids=lambda one: one.tool)
def test_each_format_has_samples_and_a_keyword_in_every_line_that_marks_it(log_format):
    samples = [text for name, text in SAMPLES.items() if name.startswith(log_format.tool)]
    marking = [
        line.text
        for line in lines_of(as_printed("".join(samples)))
        if log_format.banner.search(line.text) or log_format.marker.match(line.text)
    ]
    assert marking
    for text in (*samples, *marking):
        assert any(word in text for word in log_format.keywords), text


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


PASTED = {
    "prompts": lambda text: f"me@box:~$ nvidia-smi\nDriver 1\n$ ./test\n{text}$ make\nError: no\n",
    "indented": each_line(lambda line: f"\t  {line}  "),
    "unindented": each_line(lambda line: " ".join(line.split())),
    "quoted": each_line(lambda line: f"> > {line}"),
    "coloured": each_line(lambda line: f"\x1b[1;32m{line}\x1b[0m\x1b[K"),
    "stamped": each_line(lambda line: f"2026-01-02T03:04:05.678Z {line}"),
    "spaced": each_line(lambda line: f"{line}\n"),
    "fenced": lambda text: f"It prints:\n```text\n{text}```\nWhy?\n",
    "dashes": lambda text: text.replace("->", "\u2192").replace("-", "\u2013"),
    "web": lambda text: text.replace(" ", "\xa0").replace("<", "&lt;").replace(">", "&gt;"),
    "last line open": str.rstrip,
    "twice": lambda text: text * 2,
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("how", PASTED)
def test_a_log_reads_the_same_however_it_was_pasted(name, how):
    plain, pasted = read(SAMPLES[name]), read(PASTED[how](SAMPLES[name]))
    assert (figures(pasted), pasted.machine) == (figures(plain), plain.machine)
    assert (pasted.finished, pasted.failures) == (True, [])


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, name, encoding, ending):
    text = f"PS C:\\Zoë> test{ending}{SAMPLES[name].replace(chr(10), ending)}"
    (tmp_path / "log").write_bytes(text.encode(encoding))
    assert figures(read_run(tmp_path / "log")) == figures(read(SAMPLES[name]))


@pytest.mark.parametrize("form", ['"{}"', "{};;"])
def test_a_csv_log_reads_the_same_from_a_spreadsheet(form):
    text = SAMPLES["bandwidthTest.csv"]
    run = read(each_line(lambda line: form.format(line.replace(",", ";")))(text))
    assert (run.results, run.machine) == (read(text).results, read(text).machine)


def test_a_log_without_its_top_is_read():
    for text, start in ((NVB, "Running"), (NVB, "memcpy CE"), (P2P, "Unidirectional")):
        assert figures(read(text[text.index(start) :])) == figures(read(text))
    assert figures(read(BANDWIDTH[BANDWIDTH.index("Device 1") :])) == figures(read(BANDWIDTH))


def test_several_tools_in_a_file_keep_their_own_figures():
    run = read(P2P + BANDWIDTH + SIMPLE + NVB)
    parts = [read(text) for text in (P2P, BANDWIDTH, SIMPLE, NVB)]
    assert run.results == [result for part in parts for result in part.results]
    assert (len(run.machine.gpus), run.knows.verified) == (2, False)


def test_runs_on_other_gpus_are_never_averaged():
    other = BANDWIDTH.replace("Model X", "Model Y").replace("23.5", "11.5")
    found = figures(read(BANDWIDTH + other))
    assert [found[f"h2d_pinned host gpu{n} 32000000"] for n in (1, 0)] == [23.5, 11.5]
    sweep = "".join(f"$ CUDA_VISIBLE_DEVICES=0,{n} ./simpleP2P\n{SIMPLE}" for n in (1, 5))
    assert [key.split()[2] for key in figures(read(sweep))] == ["gpu1", "gpu5"]


def test_gpus_are_numbered_in_pci_order():
    run = read(NVB.replace(":10:00", ":c0:00"))
    assert figures(run)["h2d_pinned host gpu1"] == 25
    assert "0 is gpu1" in " ".join(run.evidence.notes)


@pytest.mark.parametrize(
    ("text", "end", "kept"),
    [
        (NVB, "26.00     2", 2),
        (NVB, "Running device_to_host_memcpy_ce.\n", 2),
        (NVB, "90.00\n", 7),
        (NVB_JSON, '"26", "2', 2),
        (P2P, "21.00 160", 2),
        (BANDWIDTH, "32000000\t\t\t23", 1),
        (BANDWIDTH, "Range Mode", 0),
        (SAMPLES["bandwidthTest.csv"], "Size = 320", 1),
        (SIMPLE, "memcpy to GPU0...", 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_log_that_is_cut_shows_its_whole_figures(gpuxfer, tmp_path, text, end, kept):
    (tmp_path / "log").write_text(text[: text.index(end) + len(end)])
    reply = gpuxfer("show", "log")
    assert (reply.code, [f["kind"] for f in reply.json["findings"]]) == (3, ["unfinished"])
    assert len(reply.json["results"]) == kept
    assert figures(read_run(tmp_path / "log")).items() <= {
        *figures(read(text)).items(),
        ("d2d_memcpy gpu0 gpu0", 350),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NVB.replace("25.00", "-25.00"), "line 15 has a negative value"),
        (BANDWIDTH.replace("1000000", "0"), "line 10 has a size"),
        (NVB_JSON.replace('"25"', '"fast"'), "'fast' in place of a number"),
        (NVB_JSON.replace('"git_version":', '"git_version"'), "damaged at line 8"),
        (NVB_JSON.replace('[["25", "24"]]', "7"), "bandwidth_matrix"),
        ('{"nvbandwidth": {"a": ' + "[" * 70 + "]" * 70 + "}}", "limit is 64 levels"),
        ('CUDA Device Query\nDevice 0: "Model X"\nResult = PASS\n', "or a log of nvbandwidth"),
        (BANDWIDTH.replace("Bandwidth,", "Speed,"), "no measurement can be read in the run"),
        (SIMPLE * 4, "limit of 3 runs"),
        (NVB + "\n" * 2**20, "limit of 1 MiB"),
        (NVB + "\n" * 200_000, "limit of 200,000 lines"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_log_gets_one_message(gpuxfer, tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(reader, "MOST_RUNS", 3)
    monkeypatch.setattr(reader, "LARGEST_LOG", 2**20)
    (tmp_path / "bad").write_text(text)
    reply = gpuxfer("show", "bad", text=True)
    assert (reply.code, reply.out, reply.err.count("\n")) == (2, "", 1)
    assert reply.err.startswith("gpuxfer: bad: ")
    assert message in reply.err


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("how", PASTED)
def test_a_log_is_found_in_a_folder_whatever_its_name(tmp_path, name, how):
    (tmp_path / "a.results").write_text(PASTED[how](SAMPLES[name]))
    (tmp_path / "b.md").write_text(each_line(lambda line: f"[1,0]<stdout>:{line}")(SAMPLES[name]))
    assert [file.name for file in files_in(tmp_path)] == ["a.results", "b.md"]


def test_a_folder_gives_its_logs_and_nothing_else(tmp_path):
    folder = tmp_path / "f"
    (folder / "x.json").mkdir(parents=True)
    for name in ("slurm-1.out", "job.o12", "nvb", "report.html", "report.md", "a.xml", "a.prom"):
        (folder / name).write_text(NVB)
    (folder / "old.log.gz").write_bytes(gzip.compress(NVB.encode()))
    (folder / "results.csv").write_text("mode,gb_per_s\np2p_memcpy,90\n")
    (folder / "notes.txt").write_text("CUDA 12 was installed today.\n" + "\n" * 200_000)
    (folder / "nvbandwidth").write_bytes(b"\x7fELF\2\1\1" + bytes(9) + NVB.encode())
    files = files_in(folder)
    assert [file.name for file in files] == ["job.o12", "nvb", "old.log.gz", "slurm-1.out"]
    assert all(figures(read_runs([file])[0]) == figures(read(NVB)) for file in files)
    assert len(read_run(folder).processes) == 4

    (folder / "other.txt").write_text(NVB.replace("Model X", "Model Y"))
    with pytest.raises(GpuxferError, match="different hardware"):
        read_run(folder)


ODD = [
    "",
    "0",
    "0.00",
    "-1.00",
    "nan",
    "inf",
    "N/A",
    "9" * 5000,
    "1e999",
    "999",
    "٣",
    "\0",
    "\ud800",
]
ODD += ["\n", '"', "null", "[]", "{}", "/", "gpu7", "Waived:", "pair 1,1\n", "&#99999999;"]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_log_gives_a_verdict_or_our_own_error(name):
    sound = read(SAMPLES[name])
    words = re.findall(r"[\w.]+|\W", SAMPLES[name])
    lines = [f"\n{line}\n" for text in SAMPLES.values() for line in text.splitlines()]
    numbers = [index for index, word in enumerate(words) if re.search(r"\d", word)]
    spot = st.integers(0, len(words) - 1) | st.sampled_from(numbers)

    @settings(
        max_examples=150,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.dictionaries(spot, st.sampled_from(ODD) | st.sampled_from(lines), max_size=3),
        st.none() | spot,
    )
    def survives(changes, cut):
        text = "".join(changes.get(index, word) for index, word in enumerate(words[:cut]))
        with suppress(GpuxferError):
            (run,) = parse_runs(text, "log")
            for new, base in ((run, sound), (sound, run)):
                assert json.loads(to_text(report_json(judge(new, [base], Config()))))["verdict"]

    survives()


@pytest.mark.parametrize(
    ("sample", "printed", "edited", "place"),
    [
        ("nvbandwidth.txt", "162.00", "fast", "The table of device_to_device_bidirectional"),
        ("nccl-tests.txt", "16777216 ", "16,777,216 ", "The row in line 14"),
        ("nvbandwidth.txt", " device_to_host_memcpy_ce", " new_test", "A table of the run"),
        ("p2pBandwidthLatencyTest.txt", "91.00", "fast", "The table at line 11"),
        ("bandwidthTest.csv", "D2H-Paged,", "D2H-Paged,checked,", "Line 10"),
    ],
)
def test_a_log_that_was_edited_says_where(gpuxfer, tmp_path, sample, printed, edited, place):
    (tmp_path / sample).write_text(SAMPLES[sample].replace(printed, edited))
    for command, code in (("show", 0), ("health", 4), ("baseline accept", 4)):
        reply = gpuxfer(*command.split(), sample)
        (finding,) = reply.findings(cause="log_unreadable")
        assert (reply.code, reply.json["verdict"]) == (code, "no_verdict")
        assert finding["message"].startswith(f"{sample}: {place}")
