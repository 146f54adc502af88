"""Tolerances and waivers."""

from pathlib import Path
from unittest.mock import Mock

import pytest

from gpuxfer.store import places as store
from helpers import configure


@pytest.fixture
def slower(check, machine):
    check("--init")
    machine(faults=[{"effect": "slow", "factor": 1.1, "path": "local"}])


@pytest.mark.parametrize(
    ("table", "keys", "code"),
    [
        ("tolerance", {"mode": "d2d_*", "percent": 12}, 0),
        ("tolerance", {"mode": "d2d_*", "percent": 5}, 1),
        ("tolerance", {"devices": ["gpu1"], "percent": 12}, 1),
        ("tolerance", {"percent": 12, "until": "2020-01-01"}, 1),
        ("waiver", {"mode": "d2d_*", "devices": ["gpu0"]}, 0),
        ("waiver", {"mode": "d2d_kernel"}, 1),
        ("waiver", {"mode": "d2d_kernel, d2d_memcpy", "devices": "gpu0,gpu1"}, 0),
        ("waiver", {"mode": "d2d_*", "percent": 5}, 1),
        ("waiver", {"mode": "d2d_*", "max_size": "1 MiB"}, 1),
        ("tolerance", {"percent": 12, "max_size": "1 MiB"}, 1),
        ("tolerance", {"percent": 12, "max_size": "1 GiB"}, 0),
        ("tolerance", {"percent": 12, "host": "elsewhere"}, 1),
        ("waiver", {"cause": "pcie_link_narrow"}, 1),
    ],
)
def test_a_rule_covers_only_what_it_names(check, slower, table, keys, code):
    configure(table, **keys)
    assert check().code == code


def test_a_waived_finding_is_still_shown_and_comes_back_after_its_end(check, slower):
    configure("waiver", mode="d2d_*")
    assert check().findings(mode="d2d_kernel")[0]["waived"] == "known (until 2999-01-01)"
    configure("waiver", mode="d2d_*", until="2020-01-01")
    reply = check()
    expired = "A waiver expired on 2020-01-01, and no longer applies. Its reason was: known"
    assert (reply.code, reply.json["notes"][:-1]) == (1, [expired])  # The last offers to accept.


@pytest.mark.parametrize(
    ("table", "keys", "note"),
    [
        (
            "tolerance",
            {"mode": "d2d_*", "percent": 12},
            "of 12% for d2d_* applies to 8 measurements",
        ),
        ("tolerance", {"mode": "d2d", "percent": 12}, "of 12% for d2d matches no measurement"),
        ("waiver", {"cause": "pcie_narrow"}, "for pcie_narrow matches no finding"),
    ],
)
def test_each_rule_is_reported(gpuxfer, released, table, keys, note):
    configure(table, **keys)
    run = released / "runs/one_gpu.json"
    assert (
        gpuxfer("compare", run, run).json["notes"][-1] == f"A {table} {note}. Its reason is: known"
    )


def test_a_link_that_is_narrow_by_design_can_become_the_baseline(check, machine):
    machine("healthy/pcie_4", gpus={"2": {"width": 8}})
    configure("waiver", cause="pcie_link_narrow", devices=["gpu2"])
    assert check("--init").code == 0
    Path("gpuxfer.toml").unlink()
    reply = check()
    told = {(finding["kind"], finding["cause"]) for finding in reply.findings()}
    assert (reply.code, told) == (0, {("warning", "pcie_link_narrow")})


def test_wrong_bytes_cannot_be_waived(check, machine):
    machine(faults=[{"effect": "short", "path": "local"}])
    configure("waiver", mode="*")
    assert check("--init").code == 3


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ('[[waiver]]\nmode = "x"\nuntil = 2999-01-01', "line 1: waiver.reason: Field required"),
        (
            '[[waiver]]\nreason = "y"\nuntil = 2999-01-01',
            "needs at least one of mode, devices and cause",
        ),
        ('[[tolerance]]\nreason = "y"\npercent = 0', "percent"),
        ("tolerence = 1", "tolerence"),
        ("[[waiver]\n", "line 1"),
    ],
)
def test_a_mistake_in_the_file_is_named(check, text, told):
    Path("gpuxfer.toml").write_text(text)
    reply = check()
    assert reply.code == 2
    assert reply.err.startswith("gpuxfer: gpuxfer.toml: ")
    assert told in reply.err


def test_a_mistake_after_many_rules_is_found_in_few_parses(gpuxfer, monkeypatch):
    rule = '[[waiver]]\nmode = "x"\nreason = "y"\nuntil = 2999-01-01\n'
    Path("gpuxfer.toml").write_text(rule * 300 + "mdoe = 1\n")
    parse = Mock(wraps=store.tomllib.loads)
    monkeypatch.setattr(store.tomllib, "loads", parse)
    assert "line 1201: waiver.mdoe" in gpuxfer("show", "any.json").err
    assert parse.call_count < 20
