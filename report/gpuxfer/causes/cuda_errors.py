"""What CUDA's errors mean, whichever program met them."""

from __future__ import annotations

from typing import NamedTuple

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import Machine, words
from gpuxfer.model.toolkits import OLDEST_DRIVER, has_machine_code, suitable_toolkits


class Explained(NamedTuple):
    """The cause of a failure, and the words that replace the catalogue's where more is known."""

    cause: Cause
    why: str = ""
    remedy: str = ""


# Where the error says more than its cause does.
_PARTICULAR = {
    101: ("The program asked for a GPU that CUDA does not offer.", ""),
    205: (
        "The driver could not map one GPU's memory for another.",
        "Check the size of BAR1 and the IOMMU's mode, or try a newer driver.",
    ),
    226: (
        "The GPU stopped a peer access over NVLink, after a fault in the fabric or a bad address.",
        "Look for Xid errors in the kernel log and in the log of nvidia-fabricmanager, and reset "
        "the GPUs or reboot.",
    ),
    800: ("The driver does not permit this process the call.", "Check the job's device rights."),
    804: (
        "A forward-compatibility library is loaded, and this GPU does not support it.",
        "Take cuda-compat off the library path, or upgrade the driver.",
    ),
}
# The rest of driver_types.h: wrong arguments, wrong order, or code that cannot be loaded. CUDA 10.1
# renumbered the errors, so in another tool's log a bare number among these proves nothing.
# fmt: off
_OF_A_WRONG_CALL = (
    1, *range(4, 33), 37, 43, 44, 45, 49, 52, *range(65, 70), 200, 206, 207, 208, *range(210, 214),
    215, 219, 224, 225, *range(300, 304), 400, 401, 402, 500, 600, 701, 703, 704, 705, 708, 709,
    712, 713, 720, 811, 812, *range(900, 909), 910, *range(912, 916),
)
# fmt: on


def explain_error(code: int, machine: Machine) -> Explained | None:
    """It says more where the file records the build."""
    cause = next((cause for cause in Cause if code in cause.errors), None)
    if machine.toolkit and code in (34, 35):
        return _driver_trouble(machine)
    if machine.toolkit and code in _OF_A_WRONG_CALL:
        return Explained(Cause.CALL_REFUSED)
    if cause is Cause.FABRIC_MANAGER and _awaits_attestation(machine):
        return Explained(Cause.CONFIDENTIAL_NOT_READY)
    if machine.toolkit and machine.gpus and cause is Cause.ARCHITECTURE_NOT_BUILT:
        gpu = min(machine.gpus, key=lambda gpu: has_machine_code(machine, gpu))
        ptx = ", and its PTX is newer than the driver" if code == 222 else ""
        toolkits = suitable_toolkits(gpu) or "a toolkit that knows it"
        return Explained(
            cause,
            f"This build has no usable machine code for sm_{gpu.architecture}{ptx}.",
            f"Build it with {toolkits} and CUDAARCHS={gpu.architecture}.",
        )
    return Explained(cause, *_PARTICULAR.get(code, ())) if cause else None


def _awaits_attestation(machine: Machine) -> bool:
    """CUDA has one error for that and for a fabric that is not ready."""
    switched = machine.nvswitches or machine.confidential_nvlink
    return bool(machine.confidential) and (machine.confidential_ready is False or not switched)


def _driver_trouble(machine: Machine) -> Explained:
    if not machine.driver_cuda:
        return Explained(
            Cause.NO_DRIVER,
            "No NVIDIA driver was found: this machine has no NVIDIA GPU, the driver is not "
            "installed, or a container was started without the GPU.",
        )
    needed = OLDEST_DRIVER.get(machine.toolkit // 1000)
    have = machine.driver or f"one for CUDA {words.cuda_version(machine.driver_cuda)}"
    way_out = f", or build with CUDA {machine.driver_cuda // 1000}" * (machine.driver_cuda >= 12000)
    return Explained(
        Cause.DRIVER_TOO_OLD,
        f"This build needs {f'driver {needed} or newer' if needed else 'a newer driver'} "
        f"(CUDA {words.cuda_version(machine.toolkit)}), and the machine has {have}.",
        f"Upgrade the driver{way_out}.",
    )
