"""What each command takes. --help and shell completion need no more, so this imports little."""

from __future__ import annotations

import functools
from importlib import import_module

import click

from gpuxfer.choices import MOST_GPUS
from gpuxfer.cli import options


def _carried_out_in(module: str) -> options.Option:
    """By the function of the same name there, which is loaded only when the command runs."""

    def declare(declared: options.Command) -> options.Command:
        @functools.wraps(declared)
        def command(**given: object) -> None:
            getattr(import_module(f"gpuxfer.cli.{module}"), declared.__name__)(**given)

        return command

    return declare


@click.command(epilog="Example: gpuxfer health")
@click.argument("file", type=options.PATH, required=False)
@options.flag(
    "--print-expect",
    "Print an [expect] table for gpuxfer.toml that holds other machines to this one's links and "
    "speeds.",
)
@options.path("-o --output path", "Also write the run to this file.")
@options.baselines_option
@options.config_option
@options.bench_option
@options.nccl_option
@options.node_name_option
@options.quick_choices
@options.sharing_options
@options.verdict_options
@_carried_out_in("measuring")
def health() -> None:
    """Say whether this machine is as fast as its hardware allows.

    It needs no baseline, and uses one only to count the GPUs. With FILE, it judges that saved run,
    or that log of one of NVIDIA's tools, and measures nothing.
    """


@click.command(epilog="Example: gpuxfer check --init")
@options.flag(
    "--init",
    "If this hardware has no baseline yet, make this run its baseline. A run with a fault is "
    "refused.",
)
@options.baselines_option
@options.results_option
@options.valued(
    "--keep",
    "Delete all but the newest N runs of this machine in --results.  [default: delete nothing]",
    type=click.IntRange(1),
    metavar="N",
)
@options.path(
    "--export",
    "Also write the verdict to this .md, .xml (JUnit), .csv, .prom, .html, .png or .svg file. A "
    "folder gets every format.",
    multiple=True,
)
@options.path(
    "--replay",
    "Also time the job that this workload file describes.  [default: the workloads in the "
    "baseline]",
    multiple=True,
    metavar="WORKLOAD",
)
@options.flag(
    "--print-run",
    "Also print the run to stderr in packed form, so that it can be recovered from a container's "
    "log.",
)
@options.flag("--no-report", "Do not write an HTML report beside the run.")
@options.config_option
@options.bench_option
@options.nccl_option
@options.node_name_option
@options.choices
@options.sharing_options
@options.list_option
@options.verdict_options
@_carried_out_in("measuring")
def check() -> None:
    """Measure this machine and compare it with its baseline.

    A baseline is an earlier, healthy run of the same hardware. Make the first one with --init.
    """


@click.command(epilog="Example: gpuxfer run -o before.json --modes 'h2d_*' --sizes 4KiB,1GB")
@options.path("-o --output path", "The file to write the run to.")
@options.config_option
@options.bench_option
@options.nccl_option
@options.node_name_option
@options.choices
@options.sharing_options
@options.list_option
@options.verdict_options
@_carried_out_in("measuring")
def run() -> None:
    """Measure this machine and show the speeds, using no baseline."""


@click.command(epilog="Example: gpuxfer ab cuda12/gpuxfer-bench cuda13/gpuxfer-bench")
@click.argument("old_bench", type=options.BENCH, required=False)
@click.argument("new_bench", type=options.BENCH, required=False)
@options.path(
    "--nccl",
    "The libnccl.so.2 to measure. To compare two, give this option twice, the old one first.",
    multiple=True,
)
@options.path("-o --output folder", "Save the two runs in this folder, as old.json and new.json.")
@options.config_option
@options.choices
@options.sharing_options
@options.verdict_options
@_carried_out_in("measuring")
def ab() -> None:
    """Compare two builds of gpuxfer-bench, or two of NCCL.

    The two builds take turns on this machine, so that other changes affect both equally.
    """


@click.command(epilog="Example: gpuxfer show before.json --all")
@click.argument("file", type=options.PATH)
@options.config_option
@options.output_options
@_carried_out_in("reading")
def show() -> None:
    """Show the measurements in a file or a folder.

    FILE is a run, a baseline, a Google Benchmark file, a log of one of NVIDIA's tools, or a folder
    of such files.
    """


@click.command(epilog="Example: gpuxfer compare before.json after.json")
@click.argument("base", type=options.PATH)
@click.argument("new", type=options.PATH)
@options.config_option
@options.verdict_options
@_carried_out_in("reading")
def compare() -> None:
    """Say what changed between two saved runs.

    NEW is judged against BASE. Each is a file or a folder of files.
    """


@click.command(epilog="Example: gpuxfer info")
@click.argument("file", type=options.PATH, required=False)
@options.bench_option
@options.output_options
@_carried_out_in("reading")
def info() -> None:
    """Describe this machine's GPUs and their links.

    With FILE, describe the machine on which that run was measured.
    """


@click.command(epilog="Example: gpuxfer report before.json after.json -o report.html -o junit.xml")
@click.argument("files", type=options.PATH, nargs=-1, metavar="[[BASE] NEW]")
@options.targets_option(
    "gpuxfer-report",
    "The .html, .png, .svg, .md, .xml (JUnit), .csv or .prom file to write. A folder gets every "
    "format.",
)
@options.baselines_option
@options.results_option
@options.config_option
@options.verdict_options
@_carried_out_in("reading")
def report() -> None:
    """Write a report with plots.

    The report compares NEW with BASE. NEW defaults to the last check, and BASE to its baseline.
    """


@click.command(epilog="Example: gpuxfer trend gpuxfer-results -o trend.html")
@click.argument("folder", type=options.PATH, metavar="DIR")
@options.targets_option(
    "gpuxfer-trend", "The .html, .png or .svg file to write. A folder gets the page and its plots."
)
@options.baselines_option
@options.config_option
@options.output_options
@_carried_out_in("reading")
def trend() -> None:
    """Plot a folder of runs over time.

    It also lists each sudden or gradual change of speed, with what else changed on the machine.
    """


@click.command(epilog="Example: gpuxfer replay docs/workloads/heat.toml --predict run.json")
@click.argument("file", type=options.PATH, metavar="WORKLOAD")
@options.path(
    "--predict",
    "Use no GPU, and predict the times from this run, baseline, log or folder.",
    metavar="RUN",
)
@options.valued(
    "--gpus",
    "Compare 1 GPU with up to this many GPUs.  [default: the workload's number, or else all]",
    type=click.IntRange(1, MOST_GPUS),
)
@options.targets_option(
    "gpuxfer-replay",
    "The .html, .png or .svg file to write, or a .json file for the run. A folder gets all of "
    "them.",
)
@options.config_option
@options.bench_option
@options.replay_choices
@options.sharing_options
@options.output_options
@_carried_out_in("replay")
def replay() -> None:
    """Say whether a job would be faster on more GPUs.

    It times the transfers that the WORKLOAD file describes on 1 to N GPUs, and finds the problem
    size from which more GPUs pay.
    """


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
@options.flag("--network", "Test Slurm's nodes in pairs, to find those that slow an all-reduce.")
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
@options.path(
    "-o --output targets",
    "Also write the verdict to this .html, .md, .csv or .prom file.",
    multiple=True,
)
@options.baselines_option
@options.config_option
@options.bench_option
@options.nccl_option
@options.choices
@options.fleet_options
@_carried_out_in("fleet")
def fleet() -> None:
    """Find the slow or broken nodes in a cluster.

    It checks each node through Slurm or Kubernetes, or reads the nodes' runs from DIR. Each node is
    compared with its baseline and with the other nodes.
    """


@click.group(epilog="Example: gpuxfer baseline accept before.json")
def baseline() -> None:
    """Manage baselines: the runs that `check` compares with."""


@baseline.command(
    epilog="Example: gpuxfer baseline accept --add gpuxfer-results/2026-12-*/run.json"
)
@click.argument("files", type=options.PATH, nargs=-1, required=True)
@options.flag("--add", "Add these runs to the baseline, instead of replacing it.")
@options.flag("--fewer-gpus", "Accept a machine that has fewer GPUs than its baseline.")
@options.flag(
    "--force",
    "Accept the runs even if later checks would then miss more: a slower run with --add, an "
    "unsteady run, or runs that lack some of the baseline's measurements or machines.",
)
@options.baselines_option
@options.config_option
@options.output_options
@_carried_out_in("baseline")
def accept() -> None:
    """Make these runs the baseline of their hardware.

    A run with a fault is refused, so that the fault does not become normal.
    """


@baseline.command("list", epilog="Example: gpuxfer baseline list")
@options.baselines_option
@options.output_options
@_carried_out_in("baseline")
def list_baselines() -> None:
    """List the baselines."""


@baseline.command("show", epilog="Example: gpuxfer baseline show h100")
@click.argument("name", required=False)
@options.baselines_option
@options.output_options
@_carried_out_in("baseline")
def show_baseline() -> None:
    """Show the measurements in a baseline.

    NAME is part of the baseline's file name. It is needed only if there are several baselines.
    """
