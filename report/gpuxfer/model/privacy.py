"""Keeps secrets and users' folders out of what is stored, shown or published.

gpuxfer-bench records none. Older files and other tools' logs lose theirs as they are read.
"""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

_FOLDERS = re.compile(r"""(?<![^\s('"=:,])/(?!(?:dev|etc|proc|sys)/)(?:[^\s/:,]+/+)+""")


def without_folders(text: str) -> str:
    """Cuts each absolute path to its file name. The system's own files keep their paths."""
    return _FOLDERS.sub("", text) if "/" in text else text


def file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


@cache
def _nccl_tuning() -> frozenset[str]:
    lines = Path(__file__).with_name("nccl_tuning.txt").read_text().splitlines()
    return frozenset(f"NCCL_{name}" for line in lines if line[:1] != "#" for name in line.split())


def _recorded(variables: dict[str, str]) -> dict[str, str]:
    return {
        name: without_folders(value) if name in _nccl_tuning() else "set"
        for name, value in variables.items()
    }


Message = Annotated[str, AfterValidator(without_folders)]
FileName = Annotated[str, AfterValidator(file_name)]
NcclVariables = Annotated[dict[str, str], AfterValidator(_recorded)]
