"""Every cause that a finding can name. docs/causes.md is checked against this list."""

from __future__ import annotations

from collections.abc import Iterable

from gpuxfer.model import Finding, Kind, Verdict, in_order
from gpuxfer.model.finding import Keyword

_SLOW, _BROKEN, _UNSURE = Verdict.REGRESSION, Verdict.BROKEN, Verdict.NO_VERDICT
_WARNING = Verdict.PASS
_RESEAT = "Reseat the card, or check the riser and the slot."
_XID = "Look for Xid errors in the kernel's log."
_ACCEPT = "Make one with `gpuxfer baseline accept` or `gpuxfer check --init`."
_ENVIRONMENT = "To confirm, give the job the environment that {reference} had, and run again."
_SOFTWARE = (
    "To confirm, roll that back and run again. To keep it, accept this run as the new baseline.",
    "To confirm, install the software that {reference} has, and run again.",
)


class Cause(Keyword):
    """An id, the verdict, the CUDA errors that show it, and the advice.

    A second piece of advice is for where the reference is another node.
    """

    verdict: Verdict
    errors: list[int]
    _advice: list[str]

    def __new__(cls, word: str, verdict: Verdict, *rest: int | str) -> Cause:
        cause = str.__new__(cls, word)
        cause._value_, cause.verdict = word, verdict
        cause.errors = [one for one in rest if isinstance(one, int)]
        cause._advice = [one for one in rest if isinstance(one, str)]
        return cause

    def advice(self, node: str | None = None, **facts: object) -> str:
        return self._advice[-1 if node else 0].format(reference=node or "the baseline", **facts)

    def finding(self, kind: Kind, seen: str, gpus: Iterable[str] = (), why: str = "") -> Finding:
        explanation = f"{why} {self.advice()}".strip()
        return Finding(kind, self.verdict, seen, None, in_order(gpus), self, explanation)

    # fmt: off
    PCIE_LINK_NARROW = "pcie_link_narrow", _SLOW, _RESEAT
    PCIE_LINK_SLOW = "pcie_link_slow", _SLOW, _RESEAT
    PCIE_REPLAYS = "pcie_replays", _SLOW, _RESEAT
    NVLINK_DOWN = ("nvlink_down", _SLOW,
        "Reseat the bridge or the module, and read the kernel's log for NVLink errors.")
    FAR_NUMA_NODE = ("far_numa_node", _SLOW,
        "Let the job use node {numa_node}: look at numactl and at its cpuset.")
    SLOW_LINK_ABOVE = ("slow_link_above", _SLOW,
        "Look at each link between the GPU and the CPU with `lspci -tv` and `lspci -vv`, at the "
        "IOMMU, and at the BIOS's settings for PCIe and power.")
    GPU_MEMORY_SLOW = ("gpu_memory_slow", _SLOW,
        "Look at its clocks and temperatures with `nvidia-smi -q -d CLOCK,PERFORMANCE`.")
    PEER_PATH_SLOW = ("peer_path_slow", _SLOW,
        "Look at how the GPUs are connected with `nvidia-smi topo -m` and `nvidia-smi nvlink -s`. "
        "Over PCIe, look at ACS and at the IOMMU too.")
    DUPLEX_SLOW = ("duplex_slow", _SLOW,
        "Look for PCIe errors in the kernel's log, and try the card in another slot.")
    NOT_AS_EXPECTED = ("not_as_expected", _SLOW,
        "Run `gpuxfer info` to see what the machine has. If that is right, change [expect].")
    PEER_ACCESS_MISSING = ("peer_access_missing", _SLOW,
        "Run `nvidia-smi topo -p2p r`. With NVSwitches, check that nvidia-fabricmanager runs.")
    ERRORS_DURING_RUN = ("errors_during_run", _SLOW,
        "Read the kernel's log, and run `dcgmi diag -r 3` once the GPU is idle.")
    XID = "xid", _SLOW, "The kernel's log has the details."
    REPAIR_PENDING = ("repair_pending", _SLOW,
        "NVIDIA's action is to reset the GPU: stop its jobs and run `nvidia-smi -r`, or reboot.")
    REPAIR_FAILED = ("repair_failed", _SLOW,
        "NVIDIA's action is to confirm it with the field diagnostic, and to replace the GPU.")
    PEER_ACCESS_LOST = ("peer_access_lost", _SLOW,
        "Read the driver's release notes: access has been withdrawn for corrupting data.")
    ACS_REDIRECT = "acs_redirect", _SLOW, "Clear ACS on the PCIe switch ports."
    DIRECT_SLOWER_THAN_STAGED = ("direct_slower_than_staged", _SLOW,
        "Look at ACS and at the IOMMU, or do without peer access.")
    IOMMU_TRANSLATION = ("iommu_translation", _SLOW,
        "Boot with the IOMMU off or in pass-through (iommu=pt).")
    SMALL_BAR1 = "small_bar1", _SLOW, "Turn on resizable BAR in the firmware."
    SHARED_UPLINK = ("shared_uplink", _SLOW,
        "Compare the slots with {reference}'s (gpuxfer info). Clear ACS on the PCIe switch ports.")
    POWER_BRAKE = "power_brake", _SLOW, "Check the power supplies and cables."
    OVERHEATING = "overheating", _SLOW, "Check the cooling."
    HARDWARE_SLOWDOWN = "hardware_slowdown", _SLOW, "Check power and cooling."
    CLOCKS_SET = "clocks_set", _SLOW, "Reset the clocks."
    COMPILED_FROM_PTX = "compiled_from_ptx", _SLOW, "Build gpuxfer for sm_{architecture}."
    FEWER_CPUS = "fewer_cpus", _SLOW, "Give the job as many CPUs as {reference} had."
    CUDA_VARIABLE = "cuda_variable", _SLOW, _ENVIRONMENT
    HOST_MEMORY_SLOW = ("host_memory_slow", _SLOW,
        "Look for missing or slow memory modules, and at the firmware's memory and power settings.")
    UNSTEADY = ("unsteady", _SLOW,
        "Read the kernel's log for a fault that comes and goes, and look for other jobs.")
    CREEP = ("creep", _SLOW,
        "Find what has been getting slower. To keep this speed, accept a run without --add.")
    DRIVER_CHANGE = "driver_change", _SLOW, *_SOFTWARE
    TOOLKIT_CHANGE = "toolkit_change", _SLOW, *_SOFTWARE
    KERNEL_CHANGE = "kernel_change", _SLOW, *_SOFTWARE
    SOFTWARE_CHANGE = "software_change", _SLOW, *_SOFTWARE
    NCCL_CHANGE = "nccl_change", _SLOW, *_SOFTWARE
    NCCL_VARIABLE = "nccl_variable", _SLOW, _ENVIRONMENT
    NCCL_WITHOUT_NVLS = ("nccl_without_nvls", _SLOW,
        "Look at NCCL_NVLS_ENABLE and NCCL_ALGO, and check that nvidia-fabricmanager runs.")
    NCCL_WITHOUT_PEER_ACCESS = ("nccl_without_peer_access", _SLOW,
        "Look at NCCL_P2P_DISABLE and NCCL_P2P_LEVEL, and run `nvidia-smi topo -p2p r`.")
    NCCL_WITHOUT_GPUDIRECT = ("nccl_without_gpudirect", _SLOW,
        "Look at NCCL_NET_GDR_LEVEL, and check that nvidia-peermem or DMA-BUF is available.")
    NCCL_OVER_TCP = ("nccl_over_tcp", _SLOW,
        "Look at NCCL_IB_DISABLE and NCCL_NET, and check that the job can reach the network's "
        "devices and its NCCL plugin.")
    NCCL_SLOW = ("nccl_slow", _SLOW,
        "Look at the NCCL_* variables and at /etc/nccl.conf. To try another release of NCCL, run "
        "`gpuxfer ab --nccl OLD --nccl NEW`.")
    NETWORK_PORT_SLOW = ("network_port_slow", _SLOW,
        "Reseat or replace its cable, and check the switch's port. To confirm, run `ibstat` or "
        "`ethtool` on that node.")
    NETWORK_PORT_DOWN = ("network_port_down", _SLOW,
        "Check its cable, the switch's port and the subnet manager. To confirm, run `ibstat` or "
        "`ethtool` on that node.")
    NETWORK_ERRORS = ("network_errors", _SLOW,
        "If the count keeps rising, clean or replace the cable, and read the switch's counters.")
    NETWORK_SLOW = ("network_slow", _SLOW,
        "Look at its network cards, their cables and their ports on the switch. Run `gpuxfer "
        "health` on it too, as a slow GPU link slows the network's transfers.")
    NETWORK_PATH_SLOW = ("network_path_slow", _SLOW,
        "Look at the switches and cables between them, and for other jobs on that route.")
    NETWORK_UNDECIDED = ("network_undecided", _SLOW,
        "Run `gpuxfer fleet --network` again, with more healthy nodes among --nodes.")
    BANDWIDTH_COLLAPSE = ("bandwidth_collapse", _SLOW,
        "A healthy collective keeps its speed as the size grows. Look for other jobs on these "
        "GPUs, and between nodes for lost packets and congestion in the network's counters.")

    ONE_PATH_CORRUPTS = ("one_path_corrupts", _BROKEN,
        "Trust no peer access here, and tell NVIDIA.")
    PEER_ACCESS_BROKEN = ("peer_access_broken", _BROKEN, 205,
        "Try a newer driver, and trust no peer access until then.")
    GPU_MISSING = ("gpu_missing", _BROKEN, 101,
        "Look for it in nvidia-smi, in the kernel's log and among the container's devices. If "
        "this machine is meant to have fewer GPUs, use `baseline accept --fewer-gpus`.")
    NO_DRIVER = ("no_driver", _BROKEN, 3, 34,
        "CUDA could not start. Check that nvidia-smi works, and that the library path does not "
        "lead to the toolkit's stub of the driver.")
    NO_GPU = ("no_gpu", _BROKEN, 100, "The driver shows this process no GPU. Look at "
        "CUDA_VISIBLE_DEVICES, and in a container pass the GPU in.")
    DRIVER_TOO_OLD = ("driver_too_old", _BROKEN, 35, "The driver is missing, or older than the "
        "program's CUDA toolkit needs. Upgrade the driver, or build with an older toolkit.")
    DRIVER_MISMATCH = ("driver_mismatch", _BROKEN, 803, 804,
        "The driver's library and its kernel module differ in version, as after an upgrade. "
        "Reboot, or reload the module.")
    ARCHITECTURE_NOT_BUILT = ("architecture_not_built", _BROKEN, 209, 222,
        "The program has no code that this GPU and driver can run. Build it for the GPU's "
        "architecture, with a toolkit no newer than the driver.")
    FABRIC_MANAGER = ("fabric_manager", _BROKEN, 802,
        "The NVSwitch fabric is not ready. Start nvidia-fabricmanager, in the driver's version.")
    GPU_UNAVAILABLE = ("gpu_unavailable", _BROKEN, 46,
        "The GPU refuses another process. Look at its compute mode, and at who is using it.")
    OUT_OF_MEMORY = ("out_of_memory", _BROKEN, 2,
        "Too little memory was free. Look at who is using it, or ask for less.")
    ECC_ERROR = ("ecc_error", _BROKEN, 214,
        "The GPU's memory has an error that ECC cannot correct. Read the kernel's log.")
    NVLINK_ERROR = ("nvlink_error", _BROKEN, 220,
        "An NVLink had an error that cannot be corrected. Read the kernel's log.")
    GPU_FAULT = ("gpu_fault", _BROKEN, 700, 719,
        f"A kernel faulted. Between GPUs, that points at peer access that does not work. {_XID}")
    DRIVER_FAULT = ("driver_fault", _BROKEN, 999,
        f"The driver is in a bad state, as after a suspend. Reload nvidia_uvm. {_XID}")
    NO_CONTEXT = ("no_context", _BROKEN, 201,
        "The program called CUDA without a context. Try another release of it.")
    NO_PEER_ACCESS = "no_peer_access", _BROKEN, 217, "These GPUs have no peer access to each other."
    WATCHDOG = ("watchdog", _BROKEN, 702,
        "A kernel ran into the display's watchdog. Use a GPU without a display.")
    TOO_MANY_PEERS = ("too_many_peers", _BROKEN, 711,
        "Without NVSwitch a GPU can have 8 peers. Give the program fewer GPUs.")
    NOT_SUPPORTED = ("not_supported", _BROKEN, 801,
        "This GPU, or its MIG, virtual or confidential mode, lacks the call.")
    NCCL_FAILED = ("nccl_failed", _BROKEN,
        "Run the job again with NCCL_DEBUG=INFO and NCCL_DEBUG_FILE=nccl.%h.log, and read the "
        "first line there that says NCCL WARN.")
    NO_NCCL = ("no_nccl", _BROKEN,
        "Install it with `pip install 'gpuxfer[nccl]'`, or name a libnccl.so.2 with --nccl.")
    NCCL_RANK_LOST = ("nccl_rank_lost", _BROKEN,
        "Another rank stopped first, or the network failed. Read the other ranks' output, and "
        "check the state of each node's network ports.")
    NCCL_WRONG_DATA = ("nccl_wrong_data", _BROKEN,
        "Trust no job's results on these GPUs. Run `gpuxfer health` on each node. If that "
        "passes, suspect NCCL or the network, and try another release of NCCL.")

    ONE_RANK = ("one_rank", _UNSURE,
        "Give nccl-tests several GPUs with -g. Under mpirun or srun, it must be built with MPI=1.")
    OTHER_PROCESS = "other_process", _UNSURE, "Run again when the GPU is idle."
    HOST_BUSY = "host_busy", _UNSURE, "Run again when the host is quiet."
    TOO_NOISY = "too_noisy", _UNSURE, "Stop other work on the machine, and run again."
    BASELINE_WOULD_SHRINK = ("baseline_would_shrink", _UNSURE,
        "Use --add to keep them, or --force to lose them.")
    MEMORY_SHORT = ("memory_short", _UNSURE,
        "Free the memory or lift the limit, or pick smaller sizes with --sizes.")
    TOO_FEW_FACTS = ("too_few_facts", _UNSURE,
        "Run `gpuxfer health` on the machine itself, or state its links or speeds under [expect] "
        "in gpuxfer.toml.")
    METHOD_CHANGED = ("method_changed", _UNSURE,
        "Such figures cannot be compared. Accept a run of this release as the baseline.")
    NO_BASELINE = "no_baseline", _UNSURE, _ACCEPT
    MIG_MODE = "mig_mode", _UNSURE, _ACCEPT
    CONFIDENTIAL_MODE = "confidential_mode", _UNSURE, _ACCEPT
    FEWER_GPUS = ("fewer_gpus", _UNSURE,
        "If the node is meant to have fewer GPUs, give it a baseline with `gpuxfer baseline accept "
        "--fewer-gpus`. Otherwise look for them in nvidia-smi and in the kernel's log.")

    BASELINE_BLIND = ("baseline_blind", _WARNING,
        "Replace it with a steady run, by `gpuxfer baseline accept` without --add.")
    BASELINE_COPY = ("baseline_copy", _WARNING,
        "Delete the copy, or move it out of the folder of baselines.")
    LINK_FLAPPING = ("link_flapping", _WARNING,
        "Reseat the card or the bridge, and read the kernel's log for those nights.")

    # A node without a result. The cluster's reason, or the job's log, follows the sentence.
    NODE_DOWN = "node_down", _BROKEN, "{scheduler} gives the node no job"
    NODE_DIED = "node_died", _BROKEN, "The node failed during the check"
    NODE_HUNG = "node_hung", _BROKEN, "The check did not end in time"
    NODE_PREEMPTED = "node_preempted", _BROKEN, "The check was pre-empted"
    NODE_CANCELLED = "node_cancelled", _BROKEN, "The check was cancelled"
    NODE_REFUSED = "node_refused", _BROKEN, "{scheduler} refused the job"
    NODE_SILENT = "node_silent", _BROKEN, "The check returned nothing"
    NODE_UNREADABLE = "node_unreadable", _BROKEN, "A file cannot be read"
    NODE_EVICTED = "node_evicted", _BROKEN, "The check's pod was evicted"
    NODE_OOM_KILLED = "node_oom_killed", _BROKEN, "The check's pod ran out of memory and was killed"
    NODE_UNPULLABLE = "node_unpullable", _BROKEN, "The node cannot pull the check's image"
    NODE_PENDING = "node_pending", _UNSURE, "The check's pod did not start in time"
    NODE_BUSY = "node_busy", _UNSURE, "The job did not start in time"
    NODE_STALE = "node_stale", _UNSURE, "The result is too old"
    # fmt: on
