"""The command for many machines."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import click

from gpuxfer.api import fleet as api
from gpuxfer.api import network
from gpuxfer.api.arguments import bench_options, place
from gpuxfer.cli import options
from gpuxfer.cli.output import Output, controlled
from gpuxfer.cluster.follower import Follower, Selection
from gpuxfer.cluster.job import CheckJob
from gpuxfer.cluster.pairs import PairFollower
from gpuxfer.cluster.slurm_follower import SlurmFollower
from gpuxfer.model import FleetReport, GpuxferError
from gpuxfer.model.words import parse_seconds
from gpuxfer.output.publish import FLEET_ENDINGS, check_targets, write_report
from gpuxfer.output.views.fleet import fleet_view


@options.parsed_by
def _duration(text: str) -> timedelta:
    if not parse_seconds(text):
        raise ValueError(f"{text!r} is too short a time")
    return timedelta(seconds=parse_seconds(text))


_OF_SLURM = ("partition", "sbatch")
_OF_KUBERNETES = ("selector", "namespace", "image", "gpu_resource", "pod_spec")
_time = partial(options.valued, callback=_duration, metavar="TIME")
_words = options.parsed_by(lambda given: tuple(w for text in given for w in shlex.split(text)))


@click.command(epilog="Example: gpuxfer fleet --partition gpu --profile quick --sbatch='-A ops'")
@click.argument("folder", type=options.PATH, required=False, metavar="[DIR]")
@options.valued("-p --partition", "Check this Slurm partition's nodes.")
@options.valued(
    "-w --nodes",
    "Check these, such as 'gpu[01-16],big1'. In DIR, each must have a file.",
    metavar="LIST",
)
@options.valued("-x --exclude", "Leave these out.", metavar="LIST")
@options.valued(
    "--sbatch",
    "More options for sbatch, such as an account, a QOS or a reservation.",
    multiple=True,
    callback=_words,
    metavar="OPTIONS",
)
@options.flag("--network", "Test Slurm's nodes in pairs, to find those that slow an all-reduce.")
@options.flag("--kubernetes", "Check the GPU nodes of the cluster that kubectl would use.")
@options.valued("-l --selector", "Check only the Kubernetes nodes with these labels.")
@options.valued("-n --namespace", "Where the Jobs go.  [default: that of kubectl's context]")
@options.valued("--image", "The container image that has gpuxfer.", envvar="GPUXFER_IMAGE")
@options.valued("--gpu-resource", "The device plugin's name for a GPU.", default="nvidia.com/gpu")
@options.path("--pod-spec", "A YAML file of additions to each pod's spec, such as tolerations.")
@_time("--time-limit", "After which a running check counts as hung.", default="30m")
@_time("--wait", "How long a job may wait for its node.", default="1h")
@_time(
    "--max-age",
    "An older result counts as none.  [default: 12h on a cluster, and no limit for DIR]",
)
@options.flag("--fresh", "Also check the nodes that have a result.")
@options.path(
    "--results",
    "The folder that keeps every sweep. Slurm's nodes must share it.",
    default="gpuxfer-fleet",
    show_default=True,
)
@options.path(
    "-o --output targets", "Also write this .html, .md, .csv or .prom file.", multiple=True
)
@options.baselines_option
@options.config_option
@options.bench_option
@options.nccl_option
@options.choices
@options.fleet_options
def fleet(
    folder: Path | None,
    targets: tuple[Path, ...],
    baselines: Path | None,
    config: Path | None,
    max_age: timedelta | None,
    output: Output,
    **given: Any,
) -> None:
    """Check a cluster's nodes, or read their runs from DIR, and judge each against the others."""
    if folder:
        options.refuse_beside("DIR", given.keys() - {"nodes", "exclude", "network"})
    elif given["kubernetes"]:
        options.refuse(
            (*_OF_SLURM, "network"), "{} is for Slurm, and does not apply with --kubernetes."
        )
        if not given["image"]:
            raise click.UsageError(
                "--kubernetes needs --image, a container image that has gpuxfer."
            )
    else:
        options.refuse(_OF_KUBERNETES, "{} applies only with --kubernetes.")
        if not (given["partition"] or given["nodes"]):
            raise click.UsageError(
                "Name a folder of runs, Slurm's --partition or --nodes, or --kubernetes."
            )
    check_targets(targets, FLEET_ENDINGS)

    if folder:
        chosen = {key: given[key] for key in ("nodes", "exclude", "network")}
        found = api.fleet(
            folder, baselines=baselines, config=config, max_age=max_age, parallel=True, **chosen
        )
    else:
        found = _swept(given, place("baselines", baselines), config, max_age)
        if not any(target.suffix.lower() == ".html" for target in targets):
            targets += (Path(found.files["sweep"], "report.html"),)
    for target in targets:
        try:
            found = write_report(found, target)
        except GpuxferError as error:  # The verdict stands.
            found = found.plus(f"Could not write {error}")
    output.emit(found, lambda: fleet_view(found, everything=output.everything))


def _swept(
    given: dict[str, Any], baselines: Path, config: Path | None, max_age: timedelta | None
) -> FleetReport:
    plan, limit = Selection(*map(given.pop, Selection._fields)), given.pop("time_limit")
    of_slurm, of_kubernetes = (
        {k: given.pop(k) for k in some} for some in (_OF_SLURM, _OF_KUBERNETES)
    )
    follower: Callable[..., Follower] = partial(SlurmFollower, **of_slurm)
    if given.pop("kubernetes"):
        # Its client is optional, and slow to load.
        from gpuxfer.cluster.kube_follower import KubernetesFollower

        follower = partial(KubernetesFollower, **of_kubernetes)
    in_pairs = given.pop("network")
    job = CheckJob(bench_options(given), baselines, config, limit)
    with controlled() as control:
        if in_pairs:
            options.refuse(
                ["max_age"], "With --network every node is measured, so {} does not apply."
            )
            pairs = partial(PairFollower, plan, control=control, **of_slurm)
            return network.on_slurm(pairs, job, control.stop)
        return api.on_a_cluster(lambda check: follower(plan, check, control), job, max_age)
