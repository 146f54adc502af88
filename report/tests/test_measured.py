"""Real checks of unchanged machines, against the baselines that format 1's release made there.

Each archive in measured/ is one cloud VM: baselines/, the release's own runs in released/, of which
the first became the baseline, and five later default checks in default/.
"""

import subprocess

import pytest

from gpuxfer.io.folders import read_runs
from gpuxfer.judge.run import judge
from gpuxfer.model import Config, Verdict
from helpers import ROOT, scaled

ARCHIVES = sorted((ROOT / "report/tests/measured").glob("*.tar.xz"))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_released_baseline_passes_later_runs_but_not_a_halved_link(archive, tmp_path):
    subprocess.run(["tar", "xf", archive, "--strip-components=1", "-C", tmp_path], check=True)
    baseline = read_runs([tmp_path / "baselines"])
    runs = read_runs([tmp_path / "default"])
    assert len(runs) == 5
    for run in runs:
        report = judge(run, baseline, Config())
        assert (report.verdict, report.compared) == (Verdict.PASS, 241)
        halved = scaled(run, lambda case: 2 if case.curve.mode == "h2d_pinned" else 1)
        assert judge(halved, baseline, Config()).verdict is Verdict.REGRESSION
