"""Deletes old sweeps, and nothing in them that gpuxfer did not write."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from gpuxfer.fleets.schedulers.state import NetworkState, SweepState, state_in
from gpuxfer.fleets.schedulers.sweep import reserved
from gpuxfer.model import GpuxferError, naming
from gpuxfer.store.results_folder import folders_in


def prune(newest: Path, keep: int) -> Iterator[str]:
    """Keeps that many sweeps like this one, which counts too. Gives a note if some must stay.

    Sweeps of pairs count apart from sweeps of nodes, and so do those of another partition.
    """
    try:
        with reserved(newest.parent):
            like = state_in(newest)
            older = map(_readable, takewhile(newest.__ne__, folders_in(newest.parent)))
            same_kind = [one for one in older if one and type(one) is type(like)]
            alike = [one for one in same_kind if like and one.where in (None, like.where)]
            for state in alike[::-1][keep - 1 :]:
                _delete(state)
    except GpuxferError as error:
        yield f"An older sweep could not be deleted: {error}"


def _readable(folder: Path) -> SweepState | NetworkState | None:
    with suppress(GpuxferError):
        return state_in(folder)
    return None


def _delete(state: SweepState | NetworkState) -> None:
    """The state goes last, so that the next sweep finishes what a kill has left."""
    if isinstance(state, NetworkState):
        rounds, nodes = state.rounds(), {}
    else:
        rounds, nodes = [*filter(None, [state.second_round()])], state.nodes
    for one in rounds:
        _delete(one)
    with naming(state.folder):
        for path in state.folder.iterdir():
            if path.name in nodes and path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
        (state.folder / "report.html").unlink(missing_ok=True)
        state.file.unlink()
        if not any(state.folder.iterdir()):
            state.folder.rmdir()
