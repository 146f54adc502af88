"""The command for many machines."""

from __future__ import annotations

from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpuxfer.cli import options
from gpuxfer.output.formats import FLEET_ENDINGS

if TYPE_CHECKING:
    from gpuxfer.cli.running import Output
    from gpuxfer.fleets.schedulers import Scheduler
    from gpuxfer.model import FleetReport


@click.command(epilog="Example: gpuxfer fleet --partition gpu --profile quick --sbatch='-A ops'")
@click.argument("folder", type=options.PATH, required=False, metavar="[DIR]")
@options.valued("-p --partition", "Check this Slurm partition's nodes.")
@options.valued(
    "-w --nodes",
    "Check these nodes, such as 'gpu[01-16],big1'. With DIR, a listed node that has no run there "
    "fails.",
    metavar="LIST",
)
@options.valued("-x --exclude", "Leave these nodes out.", metavar="LIST")
@options.valued(
    "--sbatch",
    "More options for sbatch, such as an account, a QOS or a reservation.",
    multiple=True,
    callback=options.shell_words,
    metavar="OPTIONS",
)
@options.flag("--network", "Test the nodes in pairs, to find those that slow an all-reduce.")
@options.time("--soak", "Soak each node for this long, such as 2h, as `gpuxfer soak` does.")
@options.flag("--kubernetes", "Check the GPU nodes of the cluster that kubectl would use.")
@options.valued("-l --selector", "Check only the Kubernetes nodes with these labels.")
@options.valued(
    "-n --namespace", "The Kubernetes namespace for the Jobs.  [default: kubectl's current one]"
)
@options.valued("--image", "The container image that has gpuxfer.", envvar="GPUXFER_IMAGE")
@options.valued("--gpu-resource", "The device plugin's name for a GPU.", default="nvidia.com/gpu")
@options.path("--pod-spec", "A YAML file of additions to each pod's spec, such as tolerations.")
@options.time("--time-limit", "How long a check may run before it counts as hung.", default="30m")
@options.time("--wait", "How long a job may wait for its node.", default="1h")
@options.time(
    "--max-age",
    "Treat a result that is older than this as missing.  [default: 12h for an unfinished sweep, "
    "and no limit for DIR]",
)
@options.flag("--fresh", "Check every node again, even if the last sweep is unfinished.")
@options.path(
    "--results",
    "The folder in which the nodes' runs are stored. On Slurm, every node must be able to write "
    "to it.",
    default="gpuxfer-fleet",
    show_default=True,
)
@options.valued(
    "--keep",
    "Keep only the newest N sweeps of this kind and partition.  [default: all]",
    type=click.IntRange(1),
    metavar="N",
)
@options.path(
    "-o --output targets",
    f"Also write the verdict to this {options.any_of(FLEET_ENDINGS)} file.",
    multiple=True,
)
@options.baselines_option
@options.config_option
@options.bench_option
@options.nccl_option
@options.choices
@options.verdict_options
def fleet(
    folder: Path | None,
    targets: tuple[Path, ...],
    baselines: Path | None,
    config: Path | None,
    max_age: timedelta | None,
    output: Output,
    **given: Any,
) -> None:
    """Find the slow or broken nodes in a cluster.

    It checks each node through Slurm or Kubernetes, or reads the nodes' runs from DIR. Each node is
    compared with its baseline and with the other nodes.
    """
    from gpuxfer.fleets import checking as api
    from gpuxfer.fleets.schedulers.pruning import prune
    from gpuxfer.model import GpuxferError
    from gpuxfer.model.report import MEASURED
    from gpuxfer.output.no_result import superseding
    from gpuxfer.output.publish import check_targets, write_report
    from gpuxfer.output.views.fleet import fleet_view
    from gpuxfer.store.places import place

    check_targets(targets, FLEET_ENDINGS)
    if folder:
        options.refuse_beside("DIR", given.keys() - {"nodes", "exclude", "network"})
        chosen = {key: given[key] for key in ("nodes", "exclude", "network")}
        found = api.fleet(
            folder, baselines=baselines, config=config, max_age=max_age, parallel=True, **chosen
        )
    else:
        found = _swept(given, place("baselines", baselines), config, max_age)
        # While nothing can be measured, the last results are worth more than the new sweeps.
        if given["keep"] and any(node.state == MEASURED for node in found.nodes):
            found = found.plus(*prune(Path(found.files["sweep"]), given["keep"]))
        if not any(target.suffix.lower() == ".html" for target in targets):
            targets += (Path(found.files["sweep"], "report.html"),)
    for target in targets:
        try:
            with superseding(target, found.exit_status, fleet=True):
                found = write_report(found, target)
        except GpuxferError as error:  # The verdict stands.
            found = found.plus(f"Could not write {error}")
    output.emit(found, lambda: fleet_view(found, everything=output.everything))


def _chosen_scheduler(given: dict[str, Any]) -> Scheduler:
    """Refuses the options that do not go with it."""
    from gpuxfer.fleets.schedulers import SCHEDULERS

    named = [one for one in SCHEDULERS.values() if one.flag and given[one.flag]]
    chosen = named[0] if named else next(one for one in SCHEDULERS.values() if not one.flag)
    for other in (one for one in SCHEDULERS.values() if one is not chosen):
        if other.flag:
            options.refuse(other.options, f"{{}} applies only with --{other.flag}.")
        options.refuse(
            [other.flag or "", *other.options],
            f"{{}} is for {other.name}, and does not apply with --{chosen.flag}.",
        )
    if given["kubernetes"] and not given["image"]:
        raise click.UsageError("--kubernetes needs --image, a container image that has gpuxfer.")
    if not (chosen.flag or given["partition"] or given["nodes"]):
        raise click.UsageError(
            "Say which nodes to judge: name a folder of runs, give --partition or --nodes "
            "for Slurm, or give --kubernetes."
        )
    return chosen


def _swept(
    given: dict[str, Any], baselines: Path, config: Path | None, max_age: timedelta | None
) -> FleetReport:
    from gpuxfer.api.soaking import seconds_of
    from gpuxfer.cli.running import controlled
    from gpuxfer.fleets import checking, network
    from gpuxfer.fleets.schedulers.follower import CheckJob, Selection
    from gpuxfer.measuring.options import bench_options, choices_in

    scheduler = _chosen_scheduler(given)
    plan = Selection(*(given[key] for key in Selection._fields))
    own = {key: given[key] for key in scheduler.options}
    if soak := given["soak"]:
        options.refuse(["network"], "A soak is of single nodes, so {} does not apply with --soak.")
        seconds_of(soak)
    limit = given["time_limit"] + (soak or timedelta())
    job = CheckJob(bench_options(choices_in(given)), baselines, config, limit, soak)
    with controlled() as control:
        follow = partial(scheduler.follower_class(), plan, control=control, **own)
        if given["network"]:
            options.refuse(
                ["max_age"], "With --network every node is measured, so {} does not apply."
            )
            return network.on_a_cluster(follow, job, control.stop)
        return checking.on_a_cluster(follow, job, max_age)
