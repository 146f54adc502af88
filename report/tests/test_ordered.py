"""A machine that works, but is not what was ordered."""

from pathlib import Path

import pytest

H100 = "published/hgx_h100"
BRIEF = ("--processes=1", "--modes=h2d_pinned")
ORDER = """
[expect]
gpus = 8
model = "*H100*"
gpu_memory = "79 GiB"
host_memory = "1700 GiB"
driver = "580"
ports = 8
port_gbit_per_s = 400
"""


def causes(reply):
    return reply.code, [finding["cause"] for finding in reply.findings()]


@pytest.mark.parametrize("odd", [{"model": "Another GPU"}, {"memory_mib": 40960}])
def test_mixed_gpus_warn_until_a_baseline_has_them(gpuxfer, machine, check, odd):
    machine("healthy/pcie_4", gpus={"1": odd})
    reply = gpuxfer("health", *BRIEF)
    assert (causes(reply), reply.findings()[0]["devices"]) == ((0, ["mixed_gpus"]), ["gpu1"])
    assert causes(check("--init", "--no-report", *BRIEF)) == (0, ["mixed_gpus"])
    assert causes(check("--no-report", *BRIEF)) == (0, [])


@pytest.mark.parametrize(
    ("ports", "found"),
    [
        ([{}, {"gbit_per_s": 100}], ["network_port_slow"]),
        ([{}, {"active": False}], ["network_port_down"]),
        ([{"errors_per_second": 5000}], ["network_errors"]),
        ([{"old_errors": 5000}], []),
        ([{}, {"gbit_per_s": 100, "adapter": "another"}], []),
        ([{"active": False}, {"active": False}], []),
    ],
)
def test_a_port_is_held_to_the_others_of_its_kind(gpuxfer, machine, ports, found):
    machine(ports=ports)
    assert causes(gpuxfer("health")) == (0, found)


def test_ports_are_held_to_the_baselines(machine, check):
    def with_ports(*ports):
        machine(ports=ports)
        return causes(check("--init", "--no-report", *BRIEF))

    assert with_ports({}, {"active": False}, {}) == (0, ["network_port_down"])
    assert with_ports({}, {"active": False}, {}) == (0, [])
    assert with_ports(*[{"gbit_per_s": 200}] * 3) == (0, ["network_port_slow"])
    assert with_ports({}) == (0, ["network_port_down"])


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({}, None),
        (
            {"gpus": {"1": {"model": "A100"}}},
            "gpu1 (0000:11:00.0) is A100. [expect] asks for *H100*",
        ),
        ({"gpus": {"1": {"memory_mib": 40960}}}, "is 40 GiB. [expect] asks for 79 GiB"),
        ({"memory_mib": 262144}, "The host has 256 GiB of memory"),
        ({"driver": "575.57.08"}, "The driver is 575.57.08. [expect] asks for 580."),
        ({"driver": "5800.1"}, "The driver is 5800.1"),
        ({"ports": []}, "has 0 active RDMA ports"),
        ({"ports": [{}] * 7 + [{"active": False}]}, "has 7 active RDMA ports"),
        ({"ports": [{}] * 7 + [{"gbit_per_s": 200}]}, "mlx5_7:1 at 200 Gb/s"),
    ],
)
def test_each_key_of_the_order(gpuxfer, machine, change, told):
    Path("gpuxfer.toml").write_text(ORDER)
    machine(H100, **change)
    reply = gpuxfer("health", *BRIEF)
    failures = [f["message"] for f in reply.findings(cause="not_as_expected", kind="unhealthy")]
    assert (reply.code, [told in one for one in failures]) == ((1, [True]) if told else (0, []))


def test_the_verdict_tells_every_key_that_is_not_met(gpuxfer, machine):
    Path("gpuxfer.toml").write_text(ORDER.replace("79", "90").replace("580", "575"))
    assert gpuxfer("health", *BRIEF, text=True).out.count("[expect] asks for") == 6


def test_a_machine_meets_the_order_that_it_prints(gpuxfer, machine):
    machine(H100)
    order = gpuxfer("health", "--processes=1", "--print-expect", text=True).out
    assert 'model = "NVIDIA H100 80GB HBM3"\ngpu_memory = "78 GiB"' in order
    assert "ports = 8\nport_gbit_per_s = 400" in order
    Path("gpuxfer.toml").write_text(order)
    assert causes(gpuxfer("health", "--processes=1")) == (0, [])


def test_a_run_that_does_not_record_a_key_has_no_verdict(gpuxfer, released):
    Path("gpuxfer.toml").write_text('[expect]\nhost_memory = "1 GiB"\nports = 1')
    reply = gpuxfer("health", released / "runs/every_mode.json")
    assert "asks for host_memory and ports, which" in reply.findings()[-1]["message"]


def test_each_host_is_held_to_its_own_tables(gpuxfer, machine, record):
    Path("nodes").mkdir()
    for host in ("gpu07.example.org", "gpu17", "big1", "login"):
        machine(serial=host)
        record(f"nodes/{host}.json", "--node-name", host, *BRIEF)
    Path("gpuxfer.toml").write_text(
        '[[expect]]\nhost = ["gpu*", "big[1-2,4]"]\ngpus = 8\ngb_per_s = { h2d_pinned = 1 }\n'
        '[[expect]]\nhost = "gpu[01-16],big1"\ngpus = 1\n'
        '[[expect]]\nhost = "big?"\ngb_per_s = { h2d_pinned = 900 }\n'
    )
    reply = gpuxfer("fleet", "nodes")
    failed = {(f["host"], f["mode"]) for f in reply.findings(cause="not_as_expected")}
    assert (reply.code, failed) == (1, {("gpu17", None), ("big1", "h2d_pinned")})
    assert "No [[expect]] table applies to login." in reply.json["notes"]


@pytest.mark.parametrize("heading", ["[expect]", "[[expect]]\n[[expect]]"])
@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("gpu_memory = 80", "Write it with a unit"),
        ('host = "gpu[9-1]"', "not a list of nodes"),
        ('driver = ">=570"', "not a version"),
        ('gpu_memroy = "x"', "The nearest is gpu_memory"),
    ],
)
def test_a_mistake_in_the_order(gpuxfer, heading, line, told):
    Path("gpuxfer.toml").write_text(f"{heading}\ngpus = 1\n{line}\nports = 1\n")
    reply = gpuxfer("health")
    assert (reply.code, told in reply.err) == (2, True)
    assert f"line {heading.count(chr(10)) + 3}: expect." in reply.err


def test_info_shows_the_ports_and_serial_numbers_and_no_file_keeps_the_serials(
    gpuxfer, machine, check
):
    serial = gpuxfer("info").json["machine"]["gpus"][0]["serial"]
    shown = " ".join(gpuxfer("info", text=True).out.split())
    assert f"Serial number {serial}" in shown
    assert "Port mlx5_1:1 400 Gb/s, InfiniBand" in shown
    assert check("--init").code == 0
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert {".json", ".html"} <= {path.suffix for path in files}
    assert [path for path in files if serial.encode() in path.read_bytes()] == []


def test_a_shortfall_without_a_baseline_compares_nothing_with_before(gpuxfer, machine):
    Path("gpuxfer.toml").write_text("[expect]\ngb_per_s.h2d_pinned = 50")
    machine(gpu={"width": 8})
    (found,) = gpuxfer("health").findings(cause="not_as_expected")
    assert "against 50.0 in [expect]" in found["message"]
    assert "before" not in gpuxfer("health", text=True).out
