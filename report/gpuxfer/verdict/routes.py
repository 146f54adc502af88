"""Says for each pair whether its copies go direct or through the host."""

from collections import defaultdict
from functools import lru_cache

from gpuxfer.model import Case, PeerRoute, Result, Run
from gpuxfer.model.table import Cases

Pair = tuple[str, str]
_SAME_PATH = 0.07  # An estimate. Two times this close are taken to be of the same path.


def peer_routes(run: Run) -> list[PeerRoute]:
    bulk, latency = _by_access(run, "memcpy"), _by_access(run, "synchronized")
    routes, measured = [], {*bulk, *latency}
    for source in run.measured_gpus:
        for destination in run.measured_gpus:
            pair = (source.name, destination.name)
            if pair not in measured:
                continue
            untold = destination.name not in source.can_access and not source.denies(pair[1])
            claimed = untold or (
                destination.name in source.can_access and source.name in destination.can_access
            )
            speeds, delays = _both_ways(bulk[pair])[-1:], _both_ways(latency[pair])[:1]
            # A direct path can be as fast as a staged one, but it is not also as slow to start.
            alike = [abs(a.seconds / b.seconds - 1) < _SAME_PATH for a, b in (*speeds, *delays)]
            route = None
            if not claimed or (delays and all(alike)):
                route = "through_host"
            elif not all(alike):
                route = "direct"
            if untold and route != "direct":  # Only a difference shows that there is peer access.
                continue
            staged = bulk[pair][False]
            direct, slow = speeds[0] if speeds else (None, staged.get(max(staged, default=0)))
            routes.append(
                PeerRoute(
                    *pair, claimed, route, *(r.gb_per_s if r else None for r in (direct, slow))
                )
            )
    return routes


def _by_access(run: Run, engine: str) -> dict[Pair, dict[bool, dict[int, Result]]]:
    """Pushed, unshaped copies between two GPUs, by whether peer access was on and by size."""
    found: dict[Pair, dict[bool, dict[int, Result]]] = defaultdict(lambda: defaultdict(dict))
    for column in _one_way_copies(run.cases, engine):
        result = run.results[column]
        curve, traits = result.curve, result.case.traits
        if curve.src and curve.dst and (result.bulk or traits.metric != "bandwidth"):
            found[curve.src, curve.dst][bool(traits.peer_access)][result.size or 0] = result
    return found


@lru_cache(16)
def _one_way_copies(cases: Cases, engine: str) -> list[int]:
    def is_one(case: Case) -> bool:
        traits = case.traits
        one_way = traits.path == "peer" and not (traits.concurrent or traits.pulled)
        usual = "/shape:" not in case.name and "by:dst" not in case.curve.keys
        return one_way and traits.engine == engine and usual

    return [column for curve in cases.curves.values() for column in curve if is_one(cases[column])]


def _both_ways(results: dict[bool, dict[int, Result]]) -> list[tuple[Result, Result]]:
    """With and without peer access, at each size that has both."""
    direct, staged = results[True], results[False]
    return [(direct[size], staged[size]) for size in sorted(direct.keys() & staged.keys())]
