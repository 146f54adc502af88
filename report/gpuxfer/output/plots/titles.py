"""Says in plain words what a mode moves, for a reader who does not know its name."""

from gpuxfer.model import Case

_BOTH_WAYS = {"host": "To and from the host", "peer": "GPU to GPU, both ways"}
_ONE_WAY = {"host": "Host to GPU", "peer": "GPU to GPU", "local": "Within GPU memory"}


def route_of(case: Case) -> str:
    """Empty for another program's benchmark."""
    traits, path = case.traits, case.traits.path or ""
    if traits.collective:
        return "NCCL collective"
    if traits.duplex and path in _BOTH_WAYS:
        return _BOTH_WAYS[path]
    return "GPU to host" if path == "host" and case.curve.dst == "host" else _ONE_WAY.get(path, "")
