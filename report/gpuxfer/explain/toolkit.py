"""Whether a build, a driver and a GPU fit together, and what CUDA's errors say of that."""

from __future__ import annotations

from gpuxfer.results import words
from gpuxfer.results.evidence import Gpu, Machine

_OLDEST_DRIVER = {11: 450, 12: 525, 13: 580}

# The first toolkit that builds machine code for each architecture, from Pascal on.
_FIRST_TOOLKIT = {
    **{60: "8.0", 61: "8.0", 62: "8.0", 70: "9.0", 72: "9.2", 75: "10.0", 80: "11.0", 86: "11.1"},
    **{87: "11.4", 88: "13.0", 89: "11.8", 90: "11.8", 100: "12.8", 101: "12.8", 103: "12.9"},
    **{110: "13.0", 120: "12.8", 121: "12.9"},
}

FIXED_ERRORS = {
    802: (
        "fabric_manager",
        "The NVSwitch fabric is not ready. Start nvidia-fabricmanager, in the driver's version.",
    ),
    803: (
        "driver_mismatch",
        "The driver's library and its kernel module differ in version, as after an upgrade. "
        "Reboot, or reload the module.",
    ),
    804: (
        "driver_mismatch",
        "A forward-compatibility library is loaded, which this GPU does not support. Take "
        "cuda-compat off the library path, or upgrade the driver.",
    ),
    46: (
        "gpu_unavailable",
        "The GPU refuses another process. Look at its compute mode, and at who is using it.",
    ),
    2: ("out_of_memory", "Too little memory is free even to start. Look at who is using the GPU."),
    214: (
        "ecc_error",
        "The GPU's memory has an error that ECC cannot correct. Read the kernel's log.",
    ),
    220: (
        "nvlink_error",
        "An NVLink had an error that cannot be corrected. Read the kernel's log.",
    ),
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


def explain_error(code: int | None, machine: Machine) -> tuple[str, str] | None:
    """The cause behind a CUDA error, and what to tell the user."""
    if code in (34, 35):
        return _driver_trouble(machine)
    if code == 100:
        given = machine.allocation
        where = f"Look at {given.variable}." if given else "In a container, pass the GPU in."
        return "no_gpu", f"The driver shows this process no GPU. {where}"
    if code in (209, 222):
        lacking = [gpu for gpu in machine.gpus if not has_machine_code(machine, gpu)]
        gpu = next(iter(lacking or machine.gpus), None)
        if gpu:
            ptx = ", and its PTX is newer than the driver" if code == 222 else ""
            toolkits = suitable_toolkits(gpu) or "a toolkit that knows it"
            return "architecture_not_built", (
                f"This build has no usable machine code for sm_{gpu.architecture}{ptx}. Build it "
                f"with {toolkits} and CUDAARCHS={gpu.architecture}."
            )
    return FIXED_ERRORS.get(code or 0)


def _driver_trouble(machine: Machine) -> tuple[str, str]:
    if not machine.driver_cuda:
        return "no_driver", (
            "No NVIDIA driver was found: this machine has no NVIDIA GPU, the driver is not "
            "installed, or a container was started without the GPU."
        )
    needed = _OLDEST_DRIVER.get(machine.toolkit // 1000)
    have = machine.driver or f"one for CUDA {words.cuda_version(machine.driver_cuda)}"
    way_out = f", or build with CUDA {machine.driver_cuda // 1000}" * (machine.driver_cuda >= 12000)
    return "driver_too_old", (
        f"This build needs {f'driver {needed} or newer' if needed else 'a newer driver'} "
        f"(CUDA {words.cuda_version(machine.toolkit)}), and the machine has {have}. "
        f"Upgrade the driver{way_out}."
    )
