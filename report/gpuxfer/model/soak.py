"""What a soak has recorded. Times are seconds since it began."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from typing import Annotated, NamedTuple, Optional

from pydantic import Field

from gpuxfer.model.record import Integer, Record

LONGEST = 366 * 86400
Seconds = Annotated[float, Field(ge=0, le=2 * LONGEST)]
Speed = Annotated[float, Field(ge=0, lt=1e9)]


class Stretch(NamedTuple):
    """A path's GB/s during one step of time, from a probe each second."""

    mean: Speed
    seconds: Seconds  # That its probes stand for.
    # The lowest speed that lasted for three probes, and when that began.
    low: Optional[Speed]  # noqa: UP045 (pydantic evaluates it.)
    low_at: Seconds


class Track(Record):
    src: str
    dst: str
    bytes: Integer
    copies: Integer
    stretches: list[Stretch | None] = []

    @property
    def path(self) -> str:
        if "host" in (self.src, self.dst):
            return "host"
        return "local" if self.src == self.dst else "peer"


class Spell(Record):
    """A state that a GPU was in, or errors that it had."""

    gpu: str
    what: str
    value: Integer
    since: Seconds
    until: Seconds


class Soak(Record):
    asked: Seconds
    began: Annotated[float, Field(ge=0, lt=1e11)]  # Since 1970.
    seconds: Seconds
    idle_seconds: Seconds = 0
    step: Annotated[float, Field(gt=0, le=LONGEST)] = 1
    memory: dict[str, Integer] = {}  # What the buffers moved through, by GPU.
    tracks: list[Track] = []
    temperatures: dict[str, list[Integer | None]] = {}  # The highest of each step, by GPU.
    spells: list[Spell] = []

    @property
    def bytes(self) -> int:
        return sum(track.bytes for track in self.tracks)

    @property
    def copies(self) -> int:
        return sum(track.copies for track in self.tracks)

    def date_of(self, seconds: float) -> datetime:
        return datetime.fromtimestamp(int(self.began), timezone.utc) + timedelta(0, int(seconds))

    def in_brief(self) -> Soak:
        """Without its curves."""
        tracks = [track.model_copy(update={"stretches": []}) for track in self.tracks]
        return self.model_copy(update={"tracks": tracks, "temperatures": {}})
