"""Files as people really save them. Most of those in cases/ are in the shape of a public report."""

import json
from itertools import chain, zip_longest
from pathlib import Path

import pytest

from gpuxfer.store.files import parse_runs
from helpers import ROOT
from log_samples import BANDWIDTH, NVB, NVB_JSON, P2P, SAMPLES, figures, nvbandwidth, read

CASES = ROOT / "report/tests/cases"
PREFIXES = {
    "srun": lambda n: " 0: ",
    "mpirun": lambda n: "[1,0]<stdout>:",
    "pdsh": lambda n: "gpu07: ",
    "journalctl": lambda n: f"Dec 26 02:23:{n // 20 % 60:02} gpu07 check.sh[4711]: ",
    "kubectl": lambda n: "[pod/gpu-test-x7k2p/main] ",
    "kubectl with times": lambda n: f"[pod/a-1/main] 2026-12-26T02:23:01.{n:09}Z ",
    "gitlab": lambda n: f"2026-12-26T02:23:01.{n:06}Z 01O ",
    "compose": lambda n: "bench-1  | ",
    "numbered": lambda n: f"{n + 1:6}\t",
    "unheard of": lambda n: f"«node {n % 1} ~ {n}» ",
}
ONE_TEST = nvbandwidth({"host_to_device_memcpy_ce": [[50]]}, devices=1)


def prefixed(text, prefix):
    return "".join(prefix(n) + line for n, line in enumerate(text.splitlines(keepends=True)))


def essence(text):
    run = read(text)
    return figures(run), run.finished, run.machine, run.knows, [f.kind for f in run.failures]


def saved(name, text):
    Path(name).write_text(text)
    return name


def test_a_slower_run_cannot_hide_inside_a_baseline(gpuxfer, check, machine, record):
    def use(name):
        machine(**json.loads((CASES / f"step-inside-baseline/{name}.json").read_text()))

    use("first")
    assert check("--init", "--no-report").code == 0
    use("second")
    assert gpuxfer("baseline", "accept", "--add", record("second.json")).code == 1
    use("third")
    assert check("--no-report").code == 1


def test_every_appended_document_is_read(gpuxfer):
    base, new = (CASES / f"appended-runs/{name}.json" for name in ("base", "new"))
    text = new.read_text()
    assert [round(run.results[0].gb_per_s) for run in parse_runs(text, "")] == [10, 5, 5]
    assert gpuxfer("compare", base, new).code == 1
    assert (
        gpuxfer("compare", base, saved("same.json", f"{base.read_text()}$ again\n" * 3)).code == 0
    )
    cut = gpuxfer("show", saved("cut.json", text[: text.rindex("real_time")]))
    assert (cut.code, cut.json["processes"]) == (3, 2)


def test_throughput_is_by_cpu_time_unless_the_name_says_otherwise(gpuxfer):
    base, new = (CASES / f"cpu-time-throughput/{name}.json" for name in ("base", "new"))
    assert "3.33 GB/s at 1 MiB, was 10.0" in gpuxfer("compare", base, new, text=True).out
    by_wall = new.read_text().replace("/1048576", "/1048576/real_time")
    assert round(read(by_wall).results[0].gb_per_s) == 10


@pytest.mark.parametrize(
    ("name", "line", "writer"),
    [
        ("backslashes", r'"executable": "C:\work', "did not escape backslashes"),
        ("lower_case_nan", '"hit_rate": nan', "in lower case"),
        ("thousands", '"iterations": 1,250,000', "a global locale"),
    ],
)
def test_what_is_not_json_is_quoted_and_explained(gpuxfer, name, line, writer):
    reply = gpuxfer("show", CASES / f"not-strict-json/{name}.json")
    assert (reply.code, line in reply.err, writer in reply.err) == (2, True, True)


def test_a_paste_without_the_access_matrix_shows_slow_direct_copies(gpuxfer):
    paste = CASES / "paste-without-matrix/p2p.txt"
    assert gpuxfer("show", paste).findings(cause="direct_slower_than_staged")
    without_access = saved("same.txt", paste.read_text().replace(" 9.90", "22.20"))
    assert gpuxfer("show", without_access).findings() == []


def test_cpus_are_told_apart_by_their_caches(gpuxfer):
    reply = gpuxfer("trend", CASES / "mixed-cpus/nights", text=True)
    assert ("19 runs" in reply.out, "5 runs" in reply.out) == (True, True)
    assert gpuxfer("trend", CASES / "mixed-cpus/nights").findings() == []


def test_nvbandwidth_0_10(gpuxfer):
    def against_healthy(new):
        reply = gpuxfer("compare", CASES / "nvbandwidth-0.10/healthy.txt", new)
        return reply.code, [finding["cause"] for finding in reply.findings()]

    one_pair = CASES / "nvbandwidth-0.10/one_pair.txt"
    assert against_healthy(CASES / "nvbandwidth-0.10/no_peer_access.txt") == (
        1,
        ["peer_access_lost"],
    )
    assert against_healthy(one_pair) == (0, [])
    asked_for_all = saved("all.txt", f"$ ./nvbandwidth -t 0 4\n{one_pair.read_text()}")
    assert against_healthy(asked_for_all) == (1, ["peer_access_lost"])


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_log_with_prefixes_reads_as_the_plain_one(name, prefix):
    assert essence(prefixed(SAMPLES[name], PREFIXES[prefix])) == essence(SAMPLES[name])


@pytest.mark.parametrize("prefix", PREFIXES)
def test_so_do_real_logs(prefix, shared):
    logs = {path.name: path.read_text() for path in shared.glob("logs/*/*")}
    assert len(logs) > 30
    for name, text in logs.items():
        assert essence(prefixed(text, PREFIXES[prefix])) == essence(text), name


@pytest.mark.parametrize("senders", [("0: ", "1: "), ("alpha: ", "be-ta: ")])
@pytest.mark.parametrize("log", [NVB, NVB_JSON, P2P, BANDWIDTH], ids=range(4))
def test_the_lines_of_two_ranks_may_alternate(log, senders):
    both = [prefixed(log, lambda _, s=s: s).splitlines(keepends=True) for s in senders]
    run = read("".join(chain(*zip_longest(*both))))
    assert (figures(run), len(run.processes), run.finished) == (figures(read(log)), 2, True)


@pytest.mark.parametrize(("out", "err"), [("[1,0]<stdout>:", "[1,0]<stderr>:"), ("01O ", "01E ")])
def test_stderr_may_have_a_prefix_of_its_own(out, err):
    log = f"{ONE_TEST}Running device_to_host_memcpy_ce.\n"
    run = read(f"{prefixed(log, lambda _: out)}{err}ERROR: it broke\n")
    assert [failure.message for failure in run.failures] == ["ERROR: it broke"]


def test_a_plain_log_may_follow_one_with_prefixes():
    run = read(f"{prefixed(NVB, PREFIXES['pdsh'])}{P2P}")
    assert figures(run) == figures(read(NVB + P2P))


def test_a_message_names_the_line_of_the_file(gpuxfer):
    damaged = prefixed(ONE_TEST.replace("50.00", "-50.00"), PREFIXES["srun"])
    assert "line 8 has a negative value" in gpuxfer("show", saved("log.txt", f"\n\n{damaged}")).err


def test_pasted_commands_give_the_sizes():
    found = figures(read((CASES / "two-buffer-sizes/sweep.txt").read_text()))
    assert {int(name.split()[-1]) >> 20: speed for name, speed in found.items()} == {
        512: 25.13, 1024: 25.13, 10240: 18.05, 20480: 16.5,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("command", "keys"),
    [
        ("$ ./nvbandwidth -t 0 -b 64", "bytes:67108864/"),
        ("me@gpu07:~/nvbandwidth$ sudo ./nvbandwidth -b64 -t 0 | tee log", "bytes:67108864/"),
        ("+ srun -N1 /opt/nvbandwidth --bufferSize=64 -t 0 2>&1", "bytes:67108864/"),
        ("nvbandwidth --buffer 64 -d -t 0", "bytes:67108864/option:disableAffinity/"),
        ("# nvbandwidth -t 0 --loopCount 4", "option:loopCount=4/"),
        ("# nvbandwidth -t 0 --loopCount 16 -i 9", ""),
        ("$ nvbandwidth -t 0 -b $size", "option:run=1/"),
        ("$ nvbandwidth -b", ""),
        ("This is what I get from nvbandwidth", ""),
        ("$ ./bandwidthTest -b 64", ""),
    ],
)
def test_a_command_gives_size_and_method(command, keys):
    run = read(f"{command}\n{ONE_TEST}")
    assert [*run.cases.column] == [f"h2d_pinned/src:host/dst:gpu0/{keys}tool:nvbandwidth"]
    assert run.finished


def test_a_command_holds_for_the_runs_after_it():
    def sizes(text):
        return [(case.size >> 20) for case in read(text).cases]

    slower = ONE_TEST.replace("50.00", "40.00")
    assert sizes(f"$ nvbandwidth -t 0 -b 1\n{ONE_TEST}{slower}") == [1]
    assert sizes(f"$ nvbandwidth -t 0 -b 1; nvbandwidth -t 0 -b 2\n{ONE_TEST}{slower}") == [1, 2]
    loop = read(f"$ for b in 1 2; do nvbandwidth -t 0 -b $b; done\n{ONE_TEST}{slower}")
    assert [round(result.gb_per_s) for result in loop.results] == [50, 40]
    in_json = read(f"$ nvbandwidth -j -b 64\n{NVB_JSON}")
    assert {case.size for case in in_json.cases if case.traits.metric == "bandwidth"} == {2**26}


def test_a_run_that_skipped_verification_is_not_verified():
    verified = [read(f"$ nvbandwidth -t 0 {s}\n{ONE_TEST}").knows.verified for s in ("", "-s")]
    assert verified == [True, False]


def test_the_options_of_the_samples():
    run = read(f"$ ./p2pBandwidthLatencyTest --sm_copy --numElems=1000000\n{P2P}")
    marked = {case.curve.mode for case in run.cases if "option:sm_copy" in case.curve.keys}
    assert marked == {"p2p_memcpy", "p2p_memcpy_pull", "p2p_duplex_memcpy", "p2p_latency"}
    assert {(case.traits.metric, case.size) for case in run.cases} == {
        ("bandwidth", 4_000_000), ("latency", None),
    }  # fmt: skip
    timed = read(f"C:\\cuda> bandwidthTest.exe --cputiming\n{BANDWIDTH}")
    assert all("option:cputiming" in case.curve.keys for case in timed.cases)


@pytest.mark.parametrize(
    ("base", "new", "as_log", "as_baseline"),
    [
        ("", "-b 512", 1, 1),
        ("-b 512", "", 1, 1),
        ("", "-b 1", 4, 1),
        ("", "-d", 4, 1),
        ("-b 512", "-b 1", 4, 4),
        ("-i 3", "-d", 4, 4),
    ],
)
def test_what_is_compared_when_the_options_differ(gpuxfer, base, new, as_log, as_baseline):
    def log(name, options, speed):
        command = f"$ nvbandwidth -t 0 {options}\n" * bool(options)
        return saved(name, command + ONE_TEST.replace("50.00", speed))

    assert gpuxfer("baseline", "accept", log("base.txt", base, "50.00")).code == 0
    for side, code in (("base.txt", as_log), ("baselines", as_baseline)):
        assert gpuxfer("compare", side, log("new.txt", new, "25.00")).code == code
        assert gpuxfer("compare", side, log("new.txt", new, "50.00")).code == code & 4


@pytest.mark.parametrize(
    ("log", "before"),
    [
        (P2P, "Unidirectional P2P=Enabled"),
        (P2P, "P2P=Enabled Latency"),
        (BANDWIDTH, "Device to Host Bandwidth"),
        (BANDWIDTH, "Device to Device Bandwidth"),
        (f"$ ./nvbandwidth\n{NVB}", "Running device_to_host_memcpy_ce"),
        (f"$ ./nvbandwidth -t 0 1\n{NVB}", "Running device_to_host_memcpy_ce"),
    ],
    ids=range(6),
)
def test_a_log_cut_between_two_tables_is_unfinished(gpuxfer, log, before):
    assert gpuxfer("show", saved("whole.txt", log)).code == 0
    reply = gpuxfer("show", saved("cut.txt", log[: log.index(before)]))
    assert (reply.code, bool(reply.findings(kind="unfinished"))) == (3, True)
    assert reply.json["results"]


def test_but_not_where_the_tool_may_have_been_asked_for_no_more():
    assert read(NVB[: NVB.index("Running device_to_host_memcpy_ce")]).finished
    assert read(
        "$ ./bandwidthTest --htod\n" + BANDWIDTH[: BANDWIDTH.index("Device to Host")]
    ).finished
    assert read(BANDWIDTH[: BANDWIDTH.index("Result")]).finished
    assert read(P2P[P2P.index("Unidirectional") : P2P.index("Bidirectional")]).finished
