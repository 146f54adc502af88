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
@options.flag("--print-expect", "Print only this machine's [expect], to hold other machines to.")
@options.path("-o --output path", "Also write the run to this file.")
@options.config_option
@options.bench_option
@options.nccl_option
@options.node_name_option
@options.quick_choices
@options.verdict_options
@_carried_out_in("measuring")
def health() -> None:
    """Say whether this machine, or the run or log in FILE, is as fast as its hardware should be."""


@click.command(epilog="Example: gpuxfer check --init")
@options.flag("--init", "Accept the run if this hardware has no baseline yet.")
@options.baselines_option
@options.results_option
@options.valued(
    "--keep",
    "Delete all but the newest N runs in --results.  [default: delete nothing]",
    type=click.IntRange(1),
    metavar="N",
)
@options.path(
    "--export",
    "Also write this .md, .xml, .csv, .prom, .html, .png or .svg file, or a folder of all.",
    multiple=True,
)
@options.path(
    "--replay",
    "Also replay this workload.  [default: those in the baseline]",
    multiple=True,
    metavar="WORKLOAD",
)
@options.flag("--print-run", "Also print the run to stderr, packed, as for a container's log.")
@options.flag("--no-report", "Draw no report beside the run.")
@options.config_option
@options.bench_option
@options.nccl_option
@options.node_name_option
@options.choices
@options.list_option
@options.verdict_options
@_carried_out_in("measuring")
def check() -> None:
    """Measure this machine and judge it against its baseline."""


@click.command(epilog="Example: gpuxfer run -o before.json --modes 'h2d_*' --sizes 4KiB,1GB")
@options.path("-o --output path", "The file to write the run to.")
@options.config_option
@options.bench_option
@options.nccl_option
@options.node_name_option
@options.choices
@options.list_option
@options.verdict_options
@_carried_out_in("measuring")
def run() -> None:
    """Measure this machine, without a baseline."""


@click.command(epilog="Example: gpuxfer ab cuda12/gpuxfer-bench cuda13/gpuxfer-bench")
@click.argument("old_bench", type=options.BENCH, required=False)
@click.argument("new_bench", type=options.BENCH, required=False)
@options.path("--nccl", "Give it twice: the old libnccl.so.2, and then the new.", multiple=True)
@options.path("-o --output folder", "A folder for old.json and new.json.")
@options.config_option
@options.choices
@options.verdict_options
@_carried_out_in("measuring")
def ab() -> None:
    """Alternate two builds of gpuxfer-bench or of NCCL, and judge the new one against the old."""


@click.command(epilog="Example: gpuxfer show before.json --all")
@click.argument("file", type=options.PATH)
@options.config_option
@options.output_options
@_carried_out_in("reading")
def show() -> None:
    """Show a run, a baseline, a Google Benchmark file, a log of NVIDIA's tools, or a folder."""


@click.command(epilog="Example: gpuxfer compare before.json after.json")
@click.argument("base", type=options.PATH)
@click.argument("new", type=options.PATH)
@options.config_option
@options.output_options
@_carried_out_in("reading")
def compare() -> None:
    """Judge NEW against BASE. Each is a file or a folder of files."""


@click.command(epilog="Example: gpuxfer info")
@click.argument("file", type=options.PATH, required=False)
@options.bench_option
@options.output_options
@_carried_out_in("reading")
def info() -> None:
    """Describe the GPUs and their links: this machine's, or those that FILE recorded."""


@click.command(epilog="Example: gpuxfer report before.json after.json -o report.html -o junit.xml")
@click.argument("files", type=options.PATH, nargs=-1, metavar="[[BASE] NEW]")
@options.targets_option(
    "gpuxfer-report",
    "An .html, .png, .svg, .md, .xml, .csv or .prom file, or a folder for all of them.",
)
@options.baselines_option
@options.results_option
@options.config_option
@options.verdict_options
@_carried_out_in("reading")
def report() -> None:
    """Draw a report of NEW against BASE. They default to the last check and its baseline."""


@click.command(epilog="Example: gpuxfer trend gpuxfer-results -o trend.html")
@click.argument("folder", type=options.PATH, metavar="DIR")
@options.targets_option(
    "gpuxfer-trend", "An .html, .png or .svg file, or a folder for the page and its pictures."
)
@options.config_option
@options.output_options
@_carried_out_in("reading")
def trend() -> None:
    """Plot a folder of runs over time, and list its steps and drifts."""


@click.command(epilog="Example: gpuxfer replay docs/workloads/heat.toml --predict run.json")
@click.argument("file", type=options.PATH, metavar="WORKLOAD")
@options.path(
    "--predict", "Use no GPU, but the curves of this run, baseline, log or folder.", metavar="RUN"
)
@options.valued(
    "--gpus",
    "Compare up to this many.  [default: the workload's, or else all]",
    type=click.IntRange(1, MOST_GPUS),
)
@options.targets_option(
    "gpuxfer-replay",
    "An .html, .png or .svg file, a .json file for the run, or a folder for all of them.",
)
@options.config_option
@options.bench_option
@options.replay_choices
@options.output_options
@_carried_out_in("replay")
def replay() -> None:
    """Time a job's transfers on 1 to N GPUs, and say from what size more of them pay."""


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
    callback=options.shell_words,
    metavar="OPTIONS",
)
@options.flag("--network", "Test Slurm's nodes in pairs, to find those that slow an all-reduce.")
@options.flag("--kubernetes", "Check the GPU nodes of the cluster that kubectl would use.")
@options.valued("-l --selector", "Check only the Kubernetes nodes with these labels.")
@options.valued("-n --namespace", "Where the Jobs go.  [default: that of kubectl's context]")
@options.valued("--image", "The container image that has gpuxfer.", envvar="GPUXFER_IMAGE")
@options.valued("--gpu-resource", "The device plugin's name for a GPU.", default="nvidia.com/gpu")
@options.path("--pod-spec", "A YAML file of additions to each pod's spec, such as tolerations.")
@options.time("--time-limit", "After which a running check counts as hung.", default="30m")
@options.time("--wait", "How long a job may wait for its node.", default="1h")
@options.time(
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
@_carried_out_in("fleet")
def fleet() -> None:
    """Check a cluster's nodes, or read their runs from DIR, and judge each against the others."""


@click.group(epilog="Example: gpuxfer baseline accept before.json")
def baseline() -> None:
    """Accept, list and show baselines."""


@baseline.command(
    epilog="Example: gpuxfer baseline accept --add gpuxfer-results/2026-12-*/run.json"
)
@click.argument("files", type=options.PATH, nargs=-1, required=True)
@options.flag("--add", "Keep the runs that the baseline has, as more nights or machines.")
@options.flag("--fewer-gpus", "Accept a machine that has fewer GPUs than its baseline.")
@options.flag(
    "--force",
    "Accept what would blind the check: a slower run with --add, an unsteady run, or the loss of "
    "cases or of other machines' runs.",
)
@options.baselines_option
@options.config_option
@options.output_options
@_carried_out_in("baseline")
def accept() -> None:
    """Make these runs the baseline of their hardware. A run with a fault is refused."""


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
    """Show the baseline whose file name contains NAME, or the only one."""
