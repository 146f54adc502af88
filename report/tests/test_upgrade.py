"""Evidence of earlier revisions is brought up to date once, on loading."""

import pytest

import gpuxfer as api
from gpuxfer.model import Evidence, Process, Run
from gpuxfer.model.evidence import REVISION
from gpuxfer.store import upgrade
from gpuxfer.store.run_file import write_run


def stored(revision=0, gpu=(), **facts):
    gpus = [{"name": "gpu0", "model": "Model X", "id": "1f", **dict(gpu)}]
    machine = {"gpus": gpus, "numa_nodes": [0, 1], **facts}
    rest = {"kind": "process", "simulated": True, "finished": True, "failures": []}
    evidence = Evidence.model_validate({"revision": revision, "machine": machine, **rest})
    return Run(processes=(Process(evidence=evidence), Process()))


def test_every_earlier_revision_has_a_step():
    assert len(upgrade._STEPS) == REVISION


@pytest.mark.parametrize(("was", "now"), [("gpu0", ""), ("1f", "1f")])
def test_a_name_in_place_of_an_id_is_dropped(was, now):
    run = upgrade.upgraded(stored(gpu={"id": was}))
    assert (run.evidence.revision, run.machine.gpus[0].id) == (REVISION, now)
    assert upgrade.upgraded(run) is run


@pytest.mark.parametrize(
    ("pcie", "facts", "limits_read", "unsure"),
    [(True, {}, False, []), (False, {}, False, [0, 1]), (False, {"cuda_variables": {}}, True, [])],
)
def test_what_the_oldest_files_did_not_record_is_unknown(pcie, facts, limits_read, unsure):
    machine = upgrade.upgraded(stored(gpu={"host_link_is_pcie": pcie}, **facts)).machine
    assert (machine.limits_read, machine.unsure_nodes) == (limits_read, unsure)


@pytest.mark.parametrize("revision", [REVISION, REVISION + 1])
def test_newer_evidence_is_left_alone(revision):
    run = stored(revision, gpu={"id": "gpu0"})
    assert upgrade.upgraded(run) is run


def test_a_released_run_is_upgraded_on_loading_and_stays_so(released, tmp_path):
    run = api.load(released / "runs/one_gpu.json")
    assert {process.evidence.revision for process in run.processes} == {REVISION}
    assert api.load(write_run(run, tmp_path / "again.json")).machine == run.machine
