"""Finds gpuxfer-bench, and is the command of that name which a wheel installs."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from gpuxfer.measuring.nccl import of_this_python

BUNDLED = Path(__file__).parent.parent / "bin" / "gpuxfer-bench"

NOT_INSTALLED = (
    "gpuxfer-bench is not installed, because nvcc was not found when gpuxfer was installed. Put "
    "the CUDA toolkit (12 or 13) on PATH and install gpuxfer again, install a release wheel, or "
    "name a binary with --bench"
)


def find_bench() -> Path | None:
    found = BUNDLED if BUNDLED.exists() else shutil.which(BUNDLED.name)
    return Path(found) if found else None


def main() -> None:
    if BUNDLED.exists():
        os.execve(BUNDLED, [str(BUNDLED), *sys.argv[1:]], {**of_this_python(), **os.environ})
    print(f"gpuxfer-bench: {NOT_INSTALLED}.", file=sys.stderr)
    sys.exit(5)
