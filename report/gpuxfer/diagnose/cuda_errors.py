"""What CUDA's errors mean, whichever program met them."""

from __future__ import annotations

from typing import NamedTuple

from gpuxfer.diagnose.causes import Cause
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
    804: (
        "A forward-compatibility library is loaded, and this GPU does not support it.",
        "Take cuda-compat off the library path, or upgrade the driver.",
    ),
}


def explain_error(code: int, machine: Machine) -> Explained | None:
    """It says more where the file records the build."""
    cause = next((cause for cause in Cause if code in cause.errors), None)
    if machine.toolkit and code in (34, 35):
        return _driver_trouble(machine)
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
