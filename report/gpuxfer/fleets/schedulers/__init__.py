"""Has a cluster's scheduler run a check on each node, and keeps track of what became of it.

A scheduler is a subclass of `Follower`, an entry in `SCHEDULERS`, and its options in cli/fleet.py.
"""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gpuxfer.fleets.schedulers.follower import Follower


class Scheduler(NamedTuple):
    """What is known of one without its client, which reading a sweep must not need."""

    name: str  # Stored sweeps have it.
    follower: str  # As module:class, in this package.
    flag: str | None  # The option of `fleet` that chooses it. One scheduler needs none.
    options: tuple[str, ...]  # Its own options of `fleet`, which its follower takes as keywords.
    show_node: str  # The command that describes NODE.
    drain: tuple[str, ...]  # The words of the command that takes a node out of service.

    def follower_class(self) -> type[Follower]:
        found: type[Follower] = resolve_name(f"{__name__}.{self.follower}")
        return found


SCHEDULERS = {
    scheduler.name: scheduler
    for scheduler in (
        Scheduler(
            name="Slurm",
            follower="slurm:SlurmFollower",
            flag=None,
            options=("partition", "sbatch"),
            show_node="scontrol show node NODE",
            drain=("scontrol", "update", "NodeName={node}", "State=DRAIN", "Reason={reason}"),
        ),
        Scheduler(
            name="Kubernetes",
            follower="kube:KubernetesFollower",
            flag="kubernetes",
            options=("selector", "namespace", "image", "gpu_resource", "pod_spec"),
            show_node="kubectl describe node NODE",
            drain=("kubectl", "cordon", "{node}"),
        ),
    )
}
