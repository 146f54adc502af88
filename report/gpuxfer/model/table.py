"""Times by row and case. The rows are a run's processes, a history's nights or a fleet's nodes."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuxfer.model.cases import Case, Curve, Result, case_named
from gpuxfer.model.traits import Traits, traits_of

Floats = NDArray[np.float64]


class Details(NamedTuple):
    """What is known of a case besides its times, with 0 for a number that is unknown."""

    payload: float = 0
    ceiling: float = 0
    label: str = ""
    scatter: float = 0  # The relative spread of the samples within a process.


_DETAILS = np.dtype(list(zip(Details._fields, (float, float, object, float))))


class Cases(tuple[Case, ...]):
    """A table's columns. Tables with the same cases share one of these, and so its indexes."""

    @cached_property
    def column(self) -> dict[str, int]:
        return {case.name: column for column, case in enumerate(self)}

    @cached_property
    def curves(self) -> dict[Curve, list[int]]:
        """The columns of each curve, in order of size."""
        curves: dict[Curve, list[int]] = {}
        for column, case in enumerate(self):
            curves.setdefault(case.curve, []).append(column)
        return {key: sorted(some, key=lambda c: self[c].size or 0) for key, some in curves.items()}

    @cached_property
    def controls(self) -> list[int]:
        """The columns that measure the host's memory by itself."""
        return [c for c, case in enumerate(self) if case.traits.control == "host_memory"]

    @cached_property
    def of_logs(self) -> NDArray[np.bool_]:
        return np.array([bool(case.curve.tool) for case in self], bool)

    @cached_property
    def unsized(self) -> list[int]:
        """The columns whose names give no size."""
        return [column for column, case in enumerate(self) if case.size is None]

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

    def __hash__(self) -> int:
        """What follows from the cases alone is cached by them, and they are many."""
        return self._hash

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker sends the same cases with every node, so each side converts them once."""
        return _unpickled, (self._pickled,)


@lru_cache(64)
def _unpickled(cases: bytes) -> Cases:
    return _shared(pickle.loads(cases))


@lru_cache(64)
def _shared(cases: tuple[Case, ...]) -> Cases:
    return Cases(cases)


@lru_cache(64)
def _modes_in(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.partition("/")[0] for name in names))


@lru_cache(64)
def _cases_named(names: tuple[str, ...], traits: tuple[Traits, ...]) -> Cases:
    by_mode = dict(zip(_modes_in(names), traits))
    return _shared(tuple(case_named(name, by_mode[name.partition("/")[0]]) for name in names))


@dataclass(frozen=True, eq=False)
class Table:
    cases: Cases
    seconds: Floats  # With NaN for what a row did not measure.
    details: NDArray[np.void]

    @staticmethod
    def of(
        rows: Sequence[Mapping[str, float]],
        details: Mapping[str, Details],
        modes: Mapping[str, Mapping[str, Any]],
    ) -> Table:
        """From each row's times by name, and from what the file records of its modes."""
        names = tuple(details)
        traits = tuple(traits_of(mode, modes.get(mode, {})) for mode in _modes_in(names))
        cases = _cases_named(names, traits)
        seconds = np.array([[row.get(name, np.nan) for name in details] for row in rows])
        about = np.array(list(details.values()), _DETAILS)
        return Table(cases, seconds.reshape(len(rows), len(cases)), about)

    @staticmethod
    def of_results(results: Sequence[Result]) -> Table:
        """With one row."""
        details = np.array([(*result[2:], 0) for result in results], _DETAILS)
        seconds = np.array([[result.seconds for result in results]])
        return Table(Cases(result.case for result in results), seconds, details)

    @cached_property
    def medians(self) -> Floats:
        if len(self.seconds) == 1:
            only: Floats = self.seconds[0]
            return only
        counts = (~np.isnan(self.seconds)).sum(0)
        middle = np.array([(counts - 1) // 2, counts // 2])
        two = np.take_along_axis(np.sort(self.seconds, 0), middle, 0)
        # A log's figure stays one that it printed, so there the slower of the two counts.
        medians: Floats = np.where(self.cases.of_logs, two[1], two.mean(0))
        return medians

    def result(self, column: int, seconds: float | None = None) -> Result:
        """The median of that case, or another time in its place."""
        time = float(seconds or self.medians[column])
        return Result(self.cases[column], time, *self.details.item(column)[:3])

    @cached_property
    def results(self) -> list[Result]:
        details = (self.details[name].tolist() for name in Details._fields[:3])
        return list(map(Result, self.cases, self.medians.tolist(), *details))

    def aligned(self, names: Iterable[str]) -> Floats:
        """The times of these cases, with NaN for those that the table lacks."""
        if names is self.cases.column:
            return self.seconds
        padded = np.column_stack([self.seconds, np.full(len(self.seconds), np.nan)])
        return padded[:, [self.cases.column.get(name, -1) for name in names]]

    def where(self, keep: Callable[[Case], bool]) -> Table:
        kept = [column for column, case in enumerate(self.cases) if keep(case)]
        if len(kept) == len(self.cases):
            return self
        cases = _shared(tuple(self.cases[column] for column in kept))
        return Table(cases, self.seconds[:, kept], self.details[kept])

    def rows(self, chosen: Sequence[int]) -> Table:
        """With only the cases that they measured."""
        some = replace(self, seconds=self.seconds[list(chosen)])
        measured = np.isfinite(some.medians)
        return some.where(lambda case: measured[self.cases.column[case.name]])

    def renamed(self, rename: Callable[[Case], Case]) -> Table:
        return replace(self, cases=_shared(tuple(map(rename, self.cases))))


EMPTY = Table.of([{}], {}, {})


def stacked(tables: Sequence[Table], key: Callable[[Case], Hashable] = attrgetter("name")) -> Table:
    """All their rows, with a column for each key. A case's details are those of its last table."""
    if len(tables) == 1:
        return tables[0]
    layouts = {id(table.cases): table.cases for table in tables}
    cases = {key(case): case for layout in layouts.values() for case in layout}
    column = {name: index for index, name in enumerate(cases)}
    places = {i: np.array([column[key(c)] for c in some], int) for i, some in layouts.items()}
    seconds = np.full((sum(len(table.seconds) for table in tables), len(cases)), np.nan)
    details, row = np.zeros(len(cases), _DETAILS), 0
    for table in tables:
        where = places[id(table.cases)]
        seconds[row : row + len(table.seconds), where] = table.seconds
        row += len(table.seconds)
        scatter = np.maximum(details["scatter"][where], table.details["scatter"])
        details[where] = table.details
        details["scatter"][where] = scatter
    return Table(_shared(tuple(cases.values())), seconds, details)
