"""What can be said of NVIDIA's logs, which record few facts of their machine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuxfer.explain.toolkit import FIXED_ERRORS
from gpuxfer.judge.coverage import Coverage
from gpuxfer.judge.logs import ACROSS_TOOLS
from gpuxfer.results import names, words
from gpuxfer.results.evidence import UNKNOWN_GPU, Failure
from gpuxfer.results.hardware import hardware_of
from gpuxfer.results.run import Run

_KERNEL_LOG = "Look for Xid errors in the kernel's log."
_NOT_BUILT = (
    "architecture_not_built",
    "The tool has no code that this GPU and driver can run. Build it for the GPU's architecture, "
    "with a toolkit no newer than the driver.",
)
_GPU_FAULT = (
    "gpu_fault",
    f"A kernel faulted. Between GPUs, that points at peer access that does not work. {_KERNEL_LOG}",
)
_ERRORS = {
    **FIXED_ERRORS,
    2: ("out_of_memory", "Too little memory was free. Look at who is using it, or ask for less."),
    3: ("no_driver", "CUDA could not start. Check that the driver is loaded and nvidia-smi works."),
    34: (
        "no_driver",
        "The toolkit's stub was loaded in place of the driver. Fix the library path.",
    ),
    35: (
        "driver_too_old",
        "The driver is missing, or older than the tool's CUDA toolkit needs. Upgrade the driver, "
        "or build the tool with an older toolkit.",
    ),
    100: (
        "no_gpu",
        "The driver showed the tool no GPU. Look at CUDA_VISIBLE_DEVICES, and in a container pass "
        "the GPU in.",
    ),
    101: ("gpu_missing", "The tool asked for a GPU that CUDA does not offer. Look at nvidia-smi."),
    201: ("no_context", "The tool called CUDA without a context. Try another release of it."),
    205: (
        "peer_access_broken",
        "The driver could not map one GPU's memory for another. Look at BAR1 and at the IOMMU.",
    ),
    209: _NOT_BUILT,
    217: ("no_peer_access", "These GPUs have no peer access to each other."),
    222: _NOT_BUILT,
    700: _GPU_FAULT,
    702: ("watchdog", "A kernel ran into the display's watchdog. Use a GPU without a display."),
    711: ("too_many_peers", "Without NVSwitch a GPU can have 8 peers. Give the tool fewer GPUs."),
    719: _GPU_FAULT,
    801: ("not_supported", "This GPU, or its MIG, virtual or confidential mode, lacks the call."),
    999: (
        "driver_fault",
        f"The driver is in a bad state, as after a suspend. Reload nvidia_uvm. {_KERNEL_LOG}",
    ),
}


def log_cause(run: Run, failure: Failure) -> tuple[str | None, str]:
    if failure.kind != "wrong_data":
        return _ERRORS.get(failure.cuda_error or 0, (None, ""))
    mode = run.mode(names.parse(failure.name).curve.mode)
    if not mode or not mode.peer_access:
        return None, ""
    return "peer_access_broken", (
        "The driver offers peer access, and it does not deliver the right bytes. Boot with the "
        "IOMMU off or in pass-through (iommu=pt), or try a newer driver. Trust no peer access "
        "until then."
    )


def comparison_notes(
    run: Run, bases: Sequence[Run], coverage: Coverage, *, slower: bool
) -> Iterator[str]:
    if converted := sorted(name for base in bases for name in base.converted):
        yield (
            f"The methods differ: the base is from {_tools(bases)} and this run from "
            f"{_tools([run])}. Only {_modes(converted)} are measured alike, so they are compared, "
            f"at each side's largest size, and only a drop of {ACROSS_TOOLS:.0%} or more counts."
        )
    elif _tools(bases) != _tools([run]):
        yield (
            f"The base is from {_tools(bases)} and this run from {_tools([run])}, whose methods "
            "and sizes may differ."
        )
    elif any(run.results[name].size is None for name in coverage.shared):
        yield "These logs print neither sizes nor options, which are taken to be the same."
    if "p2pBandwidthLatencyTest" in _tools([run, *bases]) and slower:
        yield (
            "p2pBandwidthLatencyTest prints the same headings with --sm_copy, whose kernel copies "
            "were 20 to 40% slower on an A100. Check that both runs had the same options."
        )
    if any(set(hardware_of(side).gpus) <= {UNKNOWN_GPU} for side in (run, *bases)):
        yield "One side does not name its GPUs, so they are taken to be the same."
    if coverage.new:
        new = words.counted(len(coverage.new), "case")
        yield f"Not judged, as only this run has them: {new} of {_modes(coverage.new)}."
    if coverage.left_out:
        left_out = words.counted(len(coverage.left_out), "case")
        yield f"Not judged, as only the base has them: {left_out} of {_modes(coverage.left_out)}."
    lacking = {gpu.name for base in bases for gpu in base.machine.gpus}
    lacking -= {gpu.name for gpu in run.machine.gpus}
    if lacking and run.machine.gpus:
        yield (
            f"The base has {words.counted(len(lacking), 'more GPU')}. A log does not say whether "
            "one was lost or left out on purpose."
        )
    yield from _cost_of_lost_access(run, bases[-1])


def _cost_of_lost_access(run: Run, base: Run) -> Iterator[str]:
    for direct, staged in (
        ("p2p_duplex_memcpy", "p2p_duplex_no_access"),
        ("p2p_memcpy", "p2p_memcpy_no_access"),
    ):
        for name, was in base.results.items():
            source = run.machine.gpu(was.curve.src)
            now = run.results.get(name.replace(direct, staged, 1))
            if was.curve.mode == direct and now and source and source.denies(was.curve.dst):
                yield (
                    f"Without peer access, {direct} {was.curve.src} → {was.curve.dst} went from "
                    f"{words.number(was.gb_per_s or 0)} to {words.number(now.gb_per_s or 0)} GB/s."
                )
                break


def _tools(runs: Sequence[Run]) -> str:
    tools = [tool for run in runs for tool in (run.origin.tools if run.origin else [_own(run)])]
    return words.listed(list(dict.fromkeys(tools)))


def _own(run: Run) -> str:
    return "gpuxfer" if run.verified else "a Google Benchmark program"


def _modes(cases: Sequence[str]) -> str:
    return words.listed(list(dict.fromkeys(names.parse(name).curve.mode for name in cases)), 40)
