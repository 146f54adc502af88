"""How quantities are written in messages, and read as people write them."""

import re
from collections.abc import Callable, Iterable, Sequence


def size(count: int) -> str:
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if count >= unit:
            return f"{count / unit:{'.6g' if count < 1e5 * unit else ',.0f'}} {name}"
    return f"{count} B"


def rough_size(count: float) -> str:
    """For an estimate."""
    return _scaled(count, GiB=2**30, MiB=2**20, KiB=2**10) or f"{count:.0f} B"


def volume(count: float) -> str:
    """In powers of ten, as speeds are."""
    return _scaled(count, PB=1e15, TB=1e12, GB=1e9, MB=1e6, kB=1e3) or f"{count:.0f} B"


def period(seconds: float) -> str:
    """A long time, in its two largest units."""
    left = round(seconds)
    parts: list[str] = []
    for unit, name in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")):
        count, left = divmod(left, unit)
        parts += [f"{count} {name}" if count else ""] if count or parts else []
    return " ".join(filter(None, parts[:2])) or "0 s"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def duration(seconds: float) -> str:
    return _scaled(seconds, **{"s": 1, "ms": 1e-3, "µs": 1e-6}) or f"{number(seconds / 1e-9)} ns"


def _scaled(value: float, **units: float) -> str:
    return next((f"{number(value / u)} {name}" for name, u in units.items() if value >= u), "")


def percent(share: float) -> str:
    return f"{share:.1%}" if abs(share) < 0.0995 else f"{share:.0%}"


def signed(change: float) -> str:
    return f"{'+' if change > 0 else '-'}{percent(abs(change))}"


def span(values: Sequence[float], form: Callable[[float], str]) -> str:
    return "–".join(dict.fromkeys(form(end(values)) for end in (min, max) if values))


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith(("s", "ch")) else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def agreeing(count: int, one: str, several: str) -> str:
    """The form of a verb that goes with that count."""
    return one if count == 1 else several


def capitalised(text: str) -> str:
    """Unless it begins with a name, such as gpu0 or h2d_pinned."""
    return text[0].upper() + text[1:] if re.match(r"[a-z]+ ", text) else text


def listed(things: Iterable[object], most: int = 4) -> str:
    """Names each thing once."""
    items = list(dict.fromkeys(map(str, things)))
    if len(items) > most:
        return f"{', '.join(items[: most - 1])} and {len(items) - most + 1:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def gpus(names: Sequence[str], among: Sequence[str]) -> str:
    """As briefly as leaves no doubt which they are."""
    rest = [name for name in among if name not in names]
    if len(names) < 4 or len(rest) > 2 or not set(names) <= set(among):
        return listed(names)
    return f"all but {listed(rest)}" if rest else f"all {len(names)} GPUs"


def cuda_version(code: int) -> str:
    """CUDA writes 12.9 as 12090."""
    return f"{code // 1000}.{code % 1000 // 10}"


LARGEST_SIZE = 2**40
_LONGEST_TIME = 1e11
_NUMBER = r"\s*(\d+\.?\d*|\.\d+)"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1}
_SECONDS |= {"m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_size(given: object, largest: int = LARGEST_SIZE) -> int:
    """Takes what gpuxfer-bench takes for --sizes."""
    count = 0.0
    if found := re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])(i)?)?b?\s*", str(given).lower()):
        count = float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if not 1 <= count + 0.5 < largest + 1:
        advice = 'Write it as 4099, "64 MiB" or "1 GB"'
        raise ValueError(
            f"{given!r} is not a size from 1 byte to {largest // 2**40:,} TiB. {advice}"
        )
    return int(count + 0.5)


def parse_seconds(given: object) -> float:
    found = re.fullmatch(rf"{_NUMBER}([eE][-+]?\d{{1,2}})?\s*(\S+)\s*", str(given))
    if not found or found[3] not in _SECONDS:
        raise ValueError(f"{given!r} is not a time such as 250us, 1.5ms, 90s, 30m, 12h or 2d")
    seconds = float(found[1] + (found[2] or "")) * _SECONDS[found[3]]
    if seconds >= _LONGEST_TIME:
        raise ValueError("the time is longer than 3,000 years")
    return seconds
