"""What a failure's own message shows, and what to try when a collective hangs."""

from __future__ import annotations

from typing import NamedTuple

from gpuxfer.causes.catalogue import Cause
from gpuxfer.logs.nccl_warnings import Sign, sign_in
from gpuxfer.model import Failure, Run, words
from gpuxfer.model.network import REMOTE_ERROR, Nccl


class Explained(NamedTuple):
    """The cause of a failure, and the words that replace the catalogue's where more is known."""

    cause: Cause
    why: str = ""
    remedy: str = ""
    command: str = ""


_MEANINGS = {
    Sign.NVLS: Explained(
        Cause.NVLS_FAILED,
        f"{Cause.NVLS_FAILED.meaning} The usual reason is a fabric manager that was restarted "
        "without a reset of the GPUs.",
    ),
    Sign.IMEX: Explained(
        Cause.IMEX_NOT_READY,
        f"{Cause.IMEX_NOT_READY.meaning} Tests of it need them even on one node. This is no fault "
        "of the GPUs.",
    ),
    Sign.SHARED_MEMORY_GONE: Explained(
        Cause.SHARED_MEMORY,
        "A file of NCCL's vanished from /dev/shm, or a node's ranks do not share that folder.",
        "Set RemoveIPC=no in /etc/systemd/logind.conf, and give a node's containers one /dev/shm.",
        "grep RemoveIPC /etc/systemd/logind.conf",
    ),
    Sign.SHARED_MEMORY: Explained(
        Cause.SHARED_MEMORY, "/dev/shm is probably too small, as it is by default in a container."
    ),
    Sign.HOST_ALLOCATION: Explained(
        Cause.SHARED_MEMORY,
        "CUDA could not allocate shared memory on the host. That needs NUMA calls, which Docker "
        "refuses by default.",
        "Run with NCCL_CUMEM_HOST_ENABLE=0, or give Docker --cap-add SYS_NICE.",
        "numactl --show",
    ),
    Sign.GPU_NOT_REGISTERED: Explained(
        Cause.GPUDIRECT_BLOCKED,
        "The network adapter's driver refused to register memory, probably the GPU's.",
        "Load nvidia-peermem, built for this RDMA driver, or use DMA-BUF. If the job runs with "
        "NCCL_NET_GDR_LEVEL=LOC, that was the cause.",
        Cause.NCCL_WITHOUT_GPUDIRECT.command,
    ),
    Sign.LOCKED_MEMORY: Explained(Cause.LOCKED_MEMORY),
    Sign.RDMA_PROTECTION: Explained(
        Cause.GPUDIRECT_BLOCKED,
        "A network adapter was denied access to memory. The usual reason is that ACS or the IOMMU "
        "blocks GPUDirect RDMA.",
    ),
    Sign.PORT_DOWN: Explained(Cause.NETWORK_PORT_DOWN, "An RDMA port went down during the job."),
    Sign.WRONG_GID: Explained(
        Cause.NETWORK_UNREACHABLE,
        "NCCL could not set up an RDMA connection. On RoCE, the usual reason is a wrong GID index.",
        "From NCCL 2.21 on, leave NCCL_IB_GID_INDEX unset. Before that, set it to the index of the "
        "RoCE v2 address.",
        "show_gids",
    ),
    Sign.RDMA_RETRIES: Explained(
        Cause.NETWORK_UNREACHABLE,
        "An RDMA adapter got no answer from the other node. The network may be losing packets, or "
        "the other rank may have died.",
        "Read the other rank's output. Then test the two nodes with ib_write_bw, and check that "
        "NCCL_IB_HCA names only adapters that can reach each other. On RoCE, check flow control.",
        Cause.NETWORK_ERRORS.command,
    ),
    Sign.NO_INTERFACE: Explained(
        Cause.JOB_MISCONFIGURED,
        "NCCL found no network interface that it may use.",
        "Set NCCL_SOCKET_IFNAME to an interface that is up on every node.",
        Cause.NETWORK_UNREACHABLE.command,
    ),
    Sign.NO_ROUTE: Explained(Cause.NETWORK_UNREACHABLE),
    Sign.SAME_GPU: Explained(
        Cause.JOB_MISCONFIGURED,
        "Two ranks were given the same GPU.",
        "Start at most one rank for each GPU, and check each rank's CUDA_VISIBLE_DEVICES.",
        Cause.NO_GPU.command,
    ),
    Sign.NO_PLUGIN: Explained(
        Cause.JOB_MISCONFIGURED,
        "NCCL could not start the network that it was told to use.",
        "Check NCCL_NET, and that the job can see the network's plugin and devices.",
    ),
    Sign.OPEN_FILES: Explained(
        Cause.JOB_MISCONFIGURED,
        "The job reached its limit on open files.",
        "Raise nofile in /etc/security/limits.conf. Confirm this inside a job.",
        "ulimit -n",
    ),
    Sign.NO_NVML: Explained(
        Cause.JOB_MISCONFIGURED,
        "NCCL could not load libnvidia-ml.so.1, which comes with the driver.",
        "Put that library on the job's library path. A container needs the driver's utility "
        "capability.",
        "ldconfig -p | grep libnvidia-ml",
    ),
    Sign.NO_SYSFS: Explained(
        Cause.JOB_MISCONFIGURED,
        "NCCL could not find a PCI device under /sys.",
        "Mount the host's /sys in the container.",
        "ls /sys/class/pci_bus",
    ),
    Sign.NVLINK_DISABLED: Explained(
        Cause.NVLINK_ERROR, "The driver has turned off peer access between GPUs that NVLink joins."
    ),
    Sign.GPU_LOST: Explained(Cause.GPU_MISSING, "A GPU does not answer the driver."),
    Sign.DRIVER_MISMATCH: Explained(Cause.DRIVER_MISMATCH),
}
_AFTER_A_WARNING = (
    "Search NCCL's troubleshooting guide for that warning, and read the other ranks' output."
)


def shown_by_its_message(run: Run, failure: Failure) -> Explained | None:
    """From another program than NCCL and the tools, the same words may mean anything."""
    known = run.knows.tools or failure.nccl_error or "NCCL WARN" in failure.message
    sign = sign_in(failure.message) if known and failure.kind != "wrong_data" else None
    return _MEANINGS[sign] if sign else None


def of_a_collective(run: Run, failure: Failure) -> Explained | None:
    """For a failure whose message shows no cause."""
    if failure.kind == "wrong_data":
        return Explained(Cause.NCCL_WRONG_DATA)
    if failure.lost or failure.nccl_error == REMOTE_ERROR:
        return Explained(Cause.NCCL_RANK_LOST)
    if failure.kind == "hang":
        return _hang(run)
    if "NCCL WARN" in failure.message:
        return Explained(
            Cause.NCCL_FAILED, remedy=_AFTER_A_WARNING, command=Cause.NCCL_SLOW.command
        )
    return Explained(Cause.NCCL_FAILED) if failure.nccl_error else None


def _hang(run: Run) -> Explained:
    """Turning off each transport that may have been in use shows which one hangs."""
    nccl, between = run.machine.nccl or Nccl(), run.hardware.nodes > 1
    within = not between or len(run.machine.gpus) != 1
    suspects = {
        "NCCL_P2P_DISABLE=1 for peer access": within and nccl.peer_access is not False,
        "NCCL_SHM_DISABLE=1 for shared memory": within and nccl.peer_access is False,
        "NCCL_NVLS_ENABLE=0 for NVLS": nccl.nvls,
        "NCCL_IB_DISABLE=1 for RDMA": between and not nccl.over_tcp,
    }
    tests = words.listed(test for test, used in suspects.items() if used)
    remedy = [
        "Check that NCCL_SOCKET_IFNAME names an interface that all the nodes share."
        if between
        else "",
        f"Run it again with one transport turned off at a time: {tests}." if tests else "",
        "If it then finishes, check ACS and the IOMMU, which can block direct transfers."
        if tests
        else "",
    ]
    why = "NCCL hung, which usually means that a transport which it chose does not deliver."
    if run.knows.tools:
        why = "That usually means a hang, because a transport that NCCL chose does not deliver."
    command = Cause.ACS_REDIRECT.command if tests else Cause.NETWORK_UNREACHABLE.command
    return Explained(Cause.NCCL_FAILED, why, " ".join(filter(None, remedy)), command)
