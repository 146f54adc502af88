"""What the parts of the evidence have in common."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A part of a stored file."""

    # Keys from a later release of the same format are kept, so that storing a run loses none.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class Counting(Record):
    """A device whose error counters were read before and after."""

    errors_before: dict[str, int] = {}
    errors_after: dict[str, int] = {}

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
