"""The `gpuxfer` command. Whatever goes wrong in gpuxfer itself ends here, as exit status 5.

Only the standard library is imported before the guard, because the rest may be what is broken.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import textwrap
import traceback
from pathlib import Path
from typing import NoReturn

from gpuxfer.choices import EXIT_NO_VERDICT, EXIT_OWN_TROUBLE
from gpuxfer.cli import process

_EXPORT_FLAGS = {"check": ("--export",), "fleet": ("-o", "--output")}


def main(arguments: list[str] | None = None) -> NoReturn:
    """Without `arguments`, it takes those of the command line and owns the process."""
    if arguments is not None:
        sys.exit(_status_of(arguments))
    process.prepare()
    process.will_exit_with(EXIT_OWN_TROUBLE)
    status = _status_of(sys.argv[1:])
    process.will_exit_with(status)
    gc.freeze()  # Or Python would search all that it has loaded for garbage, on its way out.
    sys.exit(status)


def _status_of(arguments: list[str]) -> int:
    try:
        from gpuxfer.cli.commands import dispatch

        status, message = dispatch(arguments)
    except KeyboardInterrupt:
        status, message = EXIT_NO_VERDICT, "Interrupted."
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and "_GPUXFER_COMPLETE" in os.environ:
            return int(error.code or 0)  # This is how click ends a shell's completion.
        status, message = EXIT_OWN_TROUBLE, _crash(error)
        print(f"gpuxfer: {message}", file=sys.stderr)
    # The arguments may be the very thing that could not be parsed.
    as_json = "--format=json" in arguments or ("--format", "json") in zip(arguments, arguments[1:])
    if message and as_json:
        print(json.dumps({"verdict": None, "findings": [], "results": [], "error": message}))
    if message and (flags := _EXPORT_FLAGS.get("".join(arguments[:1]))):
        _supersede_exports(arguments, flags, message, status)
    return status


def _supersede_exports(arguments: list[str], flags: tuple[str, ...], why: str, status: int) -> None:
    import argparse

    from gpuxfer.output.no_result import supersede

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(*flags, dest="targets", action="append", nargs="?", default=[])
    for target in filter(None, parser.parse_known_args(arguments[1:])[0].targets):
        path = Path(os.path.expanduser(target))  # noqa: PTH111
        supersede(path, why, status, fleet=arguments[0] == "fleet")


def _crash(error: BaseException) -> str:
    error = error.__cause__ or error
    what = textwrap.shorten(f"{type(error).__name__}: {error}", 300).rstrip(":.")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.endswith(".py")]
    where = "".join(f" in {Path(*Path(f.filename).parts[-2:])}:{f.lineno}" for f in frames[-1:])
    advice = "Install gpuxfer again, and report this message if it comes back."
    if isinstance(error, MemoryError):
        advice = "Give gpuxfer more memory, or fewer files to read."
    return (
        f"gpuxfer itself failed{where} ({what}). This says nothing about the machine's GPUs. "
        f"{advice}"
    )
