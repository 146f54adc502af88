"""Chooses the command, and turns the errors that gpuxfer expects into messages."""

from __future__ import annotations

import sys

import click

from gpuxfer.cli import baseline, fleet, measuring, reading, replay
from gpuxfer.cli.main import EXIT_UNFINISHED, EXIT_USAGE
from gpuxfer.cli.output import status_of
from gpuxfer.model import GpuxferError
from gpuxfer.model.errors import StoppedError
from gpuxfer.output.view import printable

_COMMANDS = [
    measuring.health,
    measuring.check,
    measuring.run,
    measuring.ab,
    replay.replay,
    fleet.fleet,
]
_COMMANDS += [reading.show, reading.compare, reading.info, reading.report, reading.trend]


@click.group(
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[*_COMMANDS, baseline.baseline],
    epilog="Example: gpuxfer health\n\n"
    "Exit status: 0 pass, 1 regression, 2 wrong usage or input, 3 broken, 4 no verdict, "
    "5 gpuxfer itself failed.",
)
@click.version_option(package_name="gpuxfer")
def gpuxfer() -> None:
    """Measure GPU transfers, verify the bytes, and judge the speed against a baseline."""


def dispatch(arguments: list[str]) -> tuple[int, str]:
    """Gives the exit status, and the message if the command ended without a report."""
    try:
        return gpuxfer.main(arguments, "gpuxfer", standalone_mode=False) or 0, ""
    except click.UsageError as error:
        error.show()
        return EXIT_USAGE, error.format_message()
    except (click.Abort, StoppedError):
        return EXIT_UNFINISHED, "Interrupted."
    except GpuxferError as error:
        print(f"gpuxfer: {printable(str(error))}", file=sys.stderr)
        return status_of(error), str(error)
