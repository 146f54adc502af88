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

from gpuxfer.cli import process

EXIT_USAGE, EXIT_UNFINISHED, EXIT_OWN_TROUBLE = 2, 3, 5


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
        status, message = EXIT_UNFINISHED, "Interrupted."
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) and "_GPUXFER_COMPLETE" in os.environ:
            return int(error.code or 0)  # This is how click ends a shell's completion.
        status, message = EXIT_OWN_TROUBLE, _crash(error)
        print(f"gpuxfer: {message}", file=sys.stderr)
    # The arguments may be the very thing that could not be parsed.
    as_json = "--format=json" in arguments or ("--format", "json") in zip(arguments, arguments[1:])
    if message and as_json:
        print(json.dumps({"verdict": None, "findings": [], "results": [], "error": message}))
    return status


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
