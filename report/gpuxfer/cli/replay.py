"""The command that says whether more GPUs pay for a job."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from gpuxfer.cli.output import Output, controlled
from gpuxfer.measuring.options import bench_options
from gpuxfer.model import GpuxferError, Run, RunReport
from gpuxfer.output import publish
from gpuxfer.output.formats.json import report_json
from gpuxfer.output.formats.replay_json import study_json
from gpuxfer.output.no_result import is_folder
from gpuxfer.output.view import Plot, stamped
from gpuxfer.output.views.replay import heading, replay_view
from gpuxfer.output.views.verdict import verdict_view
from gpuxfer.replay import replaying as api
from gpuxfer.replay.study import needs_replaying, study
from gpuxfer.replay.workload import read_workload
from gpuxfer.store.settings import read_config


def replay(
    file: Path, predict: Path | None, gpus: int | None, output: Output, **given: Any
) -> None:
    workload, rules = read_workload(file), read_config(given.pop("config"))
    targets, plots = given.pop("targets") or [Path("gpuxfer-replay")], given.pop("plots")
    if gpus and gpus > workload.most_gpus:
        raise GpuxferError(
            f"{file}: the axis that is split is long enough for at most {workload.most_gpus} GPUs."
        )
    workload = workload.model_copy(update={"gpus": gpus or workload.gpus})
    measures = not predict and needs_replaying(workload)
    publish.check_targets(targets, (*publish.PAGE_ENDINGS, *[".json"] * measures))
    if predict:
        report, found = api.predict(workload, predict, given["devices"], gpus or 2, rules)
    elif measures:
        runs = [target / "run.json" if is_folder(target) else target for target in targets]
        runs = [path for path in runs if path.suffix.lower() == ".json"]
        with controlled() as control:
            report, found = api.replay(workload, bench_options(given), runs, rules, control)
    else:
        report, found = RunReport(), study(workload, Run(), predict=False)

    view = (
        replay_view(found, report, everything=output.everything) if found else verdict_view(report)
    )
    if found:
        from gpuxfer.output.plots.replay import draw

        subject = stamped(" ".join(heading(found, report)[:2]), report.run)
        plot = Plot("replay", "Time by phase, and speed-up", partial(draw, found.answer), subject)
        page = partial(replay_view, found, report, plot)
        for target in (target for target in targets if target.suffix.lower() != ".json"):
            report = report.plus(**publish.write(target, page, plots, "replay"))
    output.emit(report, lambda: view, report_json(report) | study_json(found))
