"""What the parts of the evidence have in common, and what is kept out of them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from typing_extensions import Self

# No program writes a larger one, and it would overflow where it meets a float.
Integer = Annotated[int, Field(gt=-(2**64), lt=2**64)]


class Record(BaseModel):
    """A part of a stored file."""

    # Keys from a later release of the same format are kept, so that storing a run loses none.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Leaves behind what was cached, which may not hold for the copy."""
        copy = super().model_copy(update=update, deep=deep)
        for name in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[name]
        return copy


class Counting(Record):
    """A device whose error counters were read before and after."""

    errors_before: dict[str, Integer] = {}
    errors_after: dict[str, Integer] = {}

    @property
    def new_errors(self) -> dict[str, int]:
        """Those that were counted during the run."""
        after = self.errors_after
        return {name: max(after.get(name, 0) - was, 0) for name, was in self.errors_before.items()}


def errors_after(seen: Sequence[Counting]) -> dict[str, int]:
    """Of several processes, so that only the errors during one of them count as new."""
    errors = Counter(seen[0].errors_before)
    for one in seen:
        errors.update(one.new_errors)
    return {name: count for one in seen for name, count in one.errors_after.items()} | errors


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
