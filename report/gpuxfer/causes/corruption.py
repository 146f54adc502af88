"""Says where wrong bytes came from."""

from __future__ import annotations

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.messages import Explained
from gpuxfer.model import Failure, Run, case_named, words
from gpuxfer.model.evidence import WrongBytes

_A_FEW_BYTES = 8  # A broken engine spoils whole blocks, and a marginal link spoils single bits.
_AGAIN = {
    "same": "Reading the destination again gave the same wrong bytes.",
    "different": "Reading the destination again gave other wrong bytes.",
    "right": "Reading the destination again gave the right bytes.",
}
_IN_TRANSIT = (
    "The source was right and the destination keeps what is written to it, so the data was "
    "probably damaged on the way."
)


def second_reading(wrong: WrongBytes | None) -> str:
    return _AGAIN.get(wrong.again, "") if wrong else ""


def in_memory(wrong: WrongBytes | None) -> Explained | None:
    if not wrong or wrong.place not in ("source", "destination"):
        return None
    end = wrong.src if wrong.place == "source" else wrong.dst
    memory = "the host's memory" if end == "host" else f"the memory of {end}"
    seen = "The source was wrong too"
    if wrong.place == "destination":
        unstable = "The destination reads differently from one time to the next"
        seen = "The destination is wrong when it is written directly too"
        seen = seen if wrong.again == "same" else unstable
    return Explained(Cause.CORRUPT_IN_MEMORY, f"{seen}, so the fault is probably in {memory}.")


def in_transit(wrong: WrongBytes | None) -> Explained | None:
    if wrong and wrong.place == "transfer":
        return Explained(Cause.CORRUPT_IN_TRANSIT, _IN_TRANSIT)
    return None


def between_peers(run: Run, failure: Failure, ends: frozenset[str]) -> Explained | None:
    """Of a direct copy. It gives nothing if no such copy is known to work here."""
    mode, wrong = case_named(failure.name).curve.mode, failure.wrong
    direct = [c.curve for c in run.cases if c.traits.peer_access and c.traits.plain]
    if len(ends) != 2 or not run.knows.verified:
        return None
    # One right copy in another mode proves nothing of a fault that strikes now and then.
    sporadic = wrong and (wrong.untimed or 0 < (wrong.count or 0) <= _A_FEW_BYTES)
    if not sporadic and (right := {c.mode for c in direct if c.gpus == ends} - {mode}):
        why = (
            f"Between the same GPUs, {words.listed(sorted(right))} delivered the right bytes, so "
            "the fault is probably in one copy engine or one direction."
        )
        return Explained(Cause.ONE_PATH_CORRUPTS, why)
    spoilt = {frozenset((one.wrong.src, one.wrong.dst)) for one in run.failures if one.wrong}
    if others := {curve.gpus for curve in direct} - spoilt - {ends}:
        pairs = words.counted(len(others), "other pair")
        why = f"Peer access works here: {pairs} of GPUs delivered the right bytes."
        return Explained(Cause.ONE_PAIR_CORRUPTS, why)
    return in_transit(wrong) if sporadic else None
