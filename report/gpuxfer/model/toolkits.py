"""Whether a build, a driver and a GPU fit together."""

from __future__ import annotations

from gpuxfer.model.evidence import Gpu, Machine

OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}

# The first toolkit that builds machine code for each architecture, from Pascal on.
_FIRST_TOOLKIT = {
    **{60: "8.0", 61: "8.0", 62: "8.0", 70: "9.0", 72: "9.2", 75: "10.0", 80: "11.0", 86: "11.1"},
    **{87: "11.4", 88: "13.0", 89: "11.8", 90: "11.8", 100: "12.8", 101: "12.8", 103: "12.9"},
    **{110: "13.0", 120: "12.8", 121: "12.9"},
}


def cores_of(gpu: Gpu) -> int | None:
    """Single-precision lanes, which CUDA does not report."""
    if gpu.architecture in (60, 70, 72, 75, 80):
        return 64 * gpu.multiprocessors
    return 128 * gpu.multiprocessors if 50 <= gpu.architecture <= 121 else None


def suitable_toolkits(gpu: Gpu) -> str | None:
    first = _FIRST_TOOLKIT.get(gpu.architecture)
    if first is None:
        return None
    return f"CUDA {first} to 12.9" if gpu.architecture < 75 else f"CUDA {first} or newer"


def has_machine_code(machine: Machine, gpu: Gpu) -> bool:
    """Machine code also runs on later minor versions of its architecture."""
    wanted = gpu.architecture
    return any(built // 10 == wanted // 10 and built <= wanted for built in machine.architectures)
