"""Every threshold on speed. docs/verdicts.md gives the reasons."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuxfer.model import Floats, Machine, Result, Run, Table, Tolerance
from gpuxfer.model.evidence import Wiring
from gpuxfer.model.table import Cases
from gpuxfer.model.traits import TOOLS, Tool
from gpuxfer.verdict.parts import shows_the_link


class Thresholds(NamedTuple):
    """The smallest drop that is worth an alarm, however certain, against each reference."""

    own_history: float
    other_machines: float  # A baseline that lacks this machine.
    other_nodes: float
    other_nodes_briefly: float  # For a node that was measured in one or two processes.
    never_noise: float  # A drop of this much counts, however the processes or nights scatter.


THRESHOLDS = {
    "large local": Thresholds(0.02, 0.02, 0.10, 0.10, 0.10),
    "bulk local": Thresholds(0.02, 0.05, 0.20, 0.25, 0.15),
    "other local": Thresholds(0.02, 0.10, 0.35, 0.40, 0.25),  # Latency differs from chip to chip.
    "bulk on NVLink": Thresholds(0.03, 0.05, 0.20, 0.25, 0.10),
    "other on NVLink": Thresholds(0.03, 0.10, 0.35, 0.40, 0.25),
    "bulk between PCIe peers": Thresholds(0.05, 0.12, 0.20, 0.25, 0.25),
    "other between PCIe peers": Thresholds(0.05, 0.12, 0.35, 0.40, 0.30),
    "the link alone": Thresholds(0.035, 0.07, 0.20, 0.25, 0.08),
    # What crosses the host varies with the host's other work.
    "bulk on the host link": Thresholds(0.035, 0.12, 0.20, 0.25, 0.25),
    "other on the host link": Thresholds(0.035, 0.12, 0.35, 0.40, 0.30),
    # Healthy short copies drift by up to 6%, and a curve of few sizes has nothing to outweigh them.
    "short in a sparse curve": Thresholds(0.08, 0.12, 0.35, 0.40, 0.30),
    "large duplex": Thresholds(0.25, 0.25, 0.35, 0.40, 0.35),  # It switches between two levels.
    "host clock": Thresholds(0.15, 0.35, 0.55, 0.65, 0.45),
    # On a healthy machine, allocation and start-up vary by a third within minutes.
    "scripted set-up": Thresholds(0.5, 0.6, 0.55, 0.65, 0.7),
    "large collective": Thresholds(0.05, 0.05, 0.10, 0.10, 0.10),
    "large collective over PCIe": Thresholds(0.12, 0.15, 0.25, 0.25, 0.30),
    # Other jobs share the network, and each job gets other routes through it.
    "large collective between nodes": Thresholds(0.15, 0.15, 0.25, 0.25, 0.30),
    "other collective": Thresholds(0.30, 0.30, 0.45, 0.45, 0.50),
}
_SHORT, _LARGE = 2**20, 2**26
LONE_SIZE_MARGIN = 0.03  # A size that changes without its neighbours must change this much more.
ACROSS_TOOLS = 0.15  # Two tools' methods may differ by less than this.
# Other tools print one sample. Healthy ones vary twofold in latency, and by a fifth in duplex.
_ONE_LATENCY, _ONE_CONCURRENT = 0.55, 0.25

CREEP = 2  # Against a baseline's first run, the thresholds are this many times as large.

# These are differences of logarithms of time.
SLOW_PROCESS = 0.29  # It is a quarter slower than the others.
MEMORY_MOVED = 0.1  # Enough to tie a slowdown to the other work that was seen.
MEMORY_SLOWER = 0.29  # Less than this comes and goes on a shared host.
MOST_ESTIMATED = 0.8  # Of host memory's slowdown, without the controls.
MOST_DISTANCE = 0.29  # What memory on a far socket costs an upload.
PAGEABLE_PER_PINNED = 6  # Slow memory can cost one of the two this many times the other's.
PINNED_PER_PAGEABLE = 3
BUSY_CPUS = 1.5  # More than in the reference.
NOISY_SHARE = 1 / 3  # Of `never_noise`, as the standard deviation between a run's processes.

# The spread between processes, where there are too few to show it.
ASSUMED_SPREAD = 0.06
_SPREAD_PER_SCATTER = 2
_LARGE_COLLECTIVE_SPREAD = 0.01
_STALL = 10e-6  # nccl-tests prints a mean, so one stall adds some such seconds to every call.
_GATED_SPREAD = {"host": 0.03, "local": 0.015, "peer": 0.015}


class Limit(NamedTuple):
    """Shares of a path's wire rate. docs/health.md says what healthy machines reach."""

    warn_below: float
    fail_below: float = 0
    start: float = 0  # The seconds that a copy may take before its first byte moves.


LIMITS = {
    "host": Limit(0.70, 0.50),
    "link": Limit(0.72, 0.60),
    "duplex": Limit(0.80, 0.50),  # Of the slower direction by itself.
    "coherent_host": Limit(0.35),
    "encrypted_host": Limit(0.50, 0.25),
    "gpu_memory": Limit(0.70, 0.55, 3e-6),
    "nvlink": Limit(0.78, 0.65, 10e-6),
    "nvlink_duplex": Limit(0.65, 0.50, 10e-6),
    "pcie_peer": Limit(0.45),
    "staged_peer": Limit(0),
    "collective": Limit(0),
    "nvswitch_all_reduce": Limit(0.70, 0.60, 150e-6),
}
HIDDEN_UPLINK = 0.25  # Of the GPU's own link. AWS's p5 has PCIe 4 x8 above PCIe 5 x16.
ENCRYPTED_START = 25e-6  # An estimate. In confidential mode, each copy's launch is timed with it.
JUDGED_FROM = 2**24  # Smaller copies say little about the wire.

# Shares of the fastest sibling's speed.
SIBLING_IN_MEMORY, SIBLING_ON_THE_LINK, SIBLING_ON_NVLINK = 0.85, 0.85, 0.8
SIBLING_DOWNLOAD, SIBLING_UPLOAD = 0.8, 0.74  # Uploads differ more, by the host's memory.
SIBLING_IN_ONE_SAMPLE = 0.8
SIBLING_SHARING_A_PATH = 0.25  # Healthy GPUs differ twofold in duplex and staged copies.

# Shares of a like transfer's speed. A link of half the width gives 0.5. Healthy direct copies can
# be as low as 0.8 of staged ones, and faulty ones reach at most 0.5.
FAR_BELOW = 0.6
SOMEWHAT_BELOW = 0.75
ONE_WAY_BELOW = 0.5  # Healthy pairs reach 0.64 of their other direction, and faulty ones 0.42.
BEYOND_A_CAUSE = 0.3  # A drop may go this much further than the link's lost capacity explains.
COLLAPSED = 0.5  # A collective's largest size, against its best smaller one.
SLOW_PAIR = 1 - THRESHOLDS["large collective between nodes"].other_nodes  # Of healthy pairs.
SAME_PATH = 0.07  # Two times this close are taken to be of the same path.


def kind_of(result: Result, machine: Machine) -> str:
    return _kind_of(result, machine.wiring, bool(machine.confidential))


def _kind_of(result: Result, wiring: Wiring, confidential: bool) -> str:
    traits, curve, size = result.case.traits, result.curve, result.size or 0
    steady = traits.plain and result.bulk
    if traits.collective:
        between = "" if curve.nodes == 1 else " between nodes"
        if not (between or curve.tool or wiring.over_nvlink(curve)):
            between = " over PCIe"
        return f"large collective{between}" if size >= _LARGE else "other collective"
    if traits.scripted and traits.metric == "latency":
        return "scripted set-up"
    if traits.clock == "host" or confidential:
        return "host clock"
    extent = "bulk" if steady else "other"
    if traits.path == "peer":
        return f"{extent} {'on NVLink' if wiring.over_nvlink(curve) else 'between PCIe peers'}"
    if "host" not in (curve.src, curve.dst):
        large = steady and curve.gpus and curve.src == curve.dst and size >= _LARGE
        return "large local" if large else f"{extent} local"
    if shows_the_link(result.case):
        return "the link alone"
    if traits.duplex and size >= _LARGE:
        return "large duplex"
    if not traits.dense and 0 < size <= _SHORT:
        return "short in a sparse curve"
    return f"{extent} on the host link"


def thresholds(
    table: Table, rules: Sequence[Tolerance], run: Run, converted: Collection[str] = ()
) -> Floats:
    """As logarithms of time, with a row for each field of Thresholds and a column for each case.

    `run` is any of the table's runs, and `converted` the cases that are compared across tools.
    """
    sizes, machine = tuple(result.size for result in table.results), run.machine
    built = machine.wiring, bool(machine.confidential)
    return _thresholds(table.cases, sizes, *built, tuple(rules), frozenset(converted)).copy()


@lru_cache(16)
def _thresholds(
    cases: Cases,
    sizes: tuple[int | None, ...],
    wiring: Wiring,
    confidential: bool,
    rules: tuple[Tolerance, ...],
    converted: frozenset[str],
) -> Floats:
    rows: list[float] = []
    for case, size in zip(cases, sizes):
        result, traits, curve = Result(case, 0, size or 0), case.traits, case.curve
        drops = THRESHOLDS[_kind_of(result, wiring, confidential)]
        least = ACROSS_TOOLS * (result.case.name in converted)
        if curve.tool and traits.engine == "synchronized":
            least = _ONE_LATENCY
        elif curve.tool and (traits.concurrent or not traits.path):
            least = _ONE_CONCURRENT
        if least:
            drops = Thresholds(*(max(drop, least) for drop in drops))
        if rules and (chosen := [rule for rule in rules if rule.matches(result.case)]):
            # Nodes differ more than nights do, so among them a tolerance can only raise it.
            given = chosen[-1].percent / 100
            drops = Thresholds(given, given, *(max(drop, given) for drop in drops[2:]))
        rows += drops
    logs: Floats = -np.log1p(-np.array(rows).reshape(-1, len(Thresholds._fields)).T)
    return logs


def window_thresholds(by_size: Floats, windows: Floats) -> Floats:
    """For each window of a curve, from the thresholds of its sizes."""
    alone = (windows == 1).any(0) & (len(windows) > 1)
    found: Floats = by_size @ windows + LONE_SIZE_MARGIN * alone
    return found


def assumed_spread(result: Result, scatter: float) -> float:
    """At least what small copies show, and a multiple of the scatter within a process."""
    traits = result.case.traits
    gated = TOOLS.get(result.curve.tool, Tool()).gated and traits.plain
    least = _GATED_SPREAD.get(traits.path or "", ASSUMED_SPREAD) if gated else ASSUMED_SPREAD
    if traits.collective and result.curve.nodes == 1 and (result.size or 0) >= _LARGE:
        least = min(max(_LARGE_COLLECTIVE_SPREAD, _STALL / result.seconds), least)
    return max(least, _SPREAD_PER_SCATTER * scatter)
