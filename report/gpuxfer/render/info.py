"""A machine's facts as the terminal shows them."""

from __future__ import annotations

from collections.abc import Iterator

from gpuxfer.explain.toolkit import cores_of, has_machine_code, suitable_toolkits
from gpuxfer.render.screen import Screen, plain
from gpuxfer.results import words
from gpuxfer.results.evidence import Gpu, Machine

_LEVELS = {
    "switch": "one PCIe switch",
    "switches": "several PCIe switches",
    "bridge": "a host bridge",
    "node": "one NUMA node",
    "system": "between NUMA nodes",
}


def show_machine(screen: Screen, machine: Machine) -> None:
    driver = (
        f"{machine.driver or 'unknown'}, for CUDA up to {words.cuda_version(machine.driver_cuda)}"
    )
    built = " ".join(f"sm_{architecture}" for architecture in machine.architectures)
    screen.say(plain("Host", "bold"))
    rows = [
        ("CPU", f"{machine.cpu or 'unknown'}, {machine.cpus} usable"),
        ("NUMA nodes", str(len(machine.numa_nodes) or "unknown")),
        ("Kernel", machine.kernel or "unknown"),
        ("Driver", driver if machine.driver_cuda else "none"),
        ("This build", f"CUDA {words.cuda_version(machine.toolkit)}, for {built}"),
        ("Confidential mode", _yes(machine.confidential)),
    ]
    screen.table(("", ""), rows, left=2)

    shown: dict[str, dict[str, str]] = {}
    for gpu in machine.gpus:
        facts = dict(_facts(machine, gpu))
        like = next((name for name, other in shown.items() if other["Model"] == gpu.model), None)
        shown[gpu.name] = facts
        screen.say()
        screen.say(plain(gpu.name, "bold"), f"  as {like}, except for" if like else "")
        screen.table(
            ("", ""), [f for f in facts.items() if not like or f not in shown[like].items()], left=2
        )
    if len(machine.gpus) > 1:
        _show_peers(screen, machine.gpus)


def _facts(machine: Machine, gpu: Gpu) -> Iterator[tuple[str, str]]:
    def fact(name: str) -> int:
        return gpu.properties.get(name, 0)

    def limits(what: str) -> str:
        return " × ".join(f"{fact(f'{what}_{axis}'):,}" for axis in "xyz")

    yield "Model", gpu.model
    yield "PCI address", gpu.pci_address
    yield "Compute capability", f"{gpu.architecture // 10}.{gpu.architecture % 10}"
    yield "Fits this build", _fit(machine, gpu)
    yield (
        "Suitable toolkits",
        f"{suitable_toolkits(gpu) or 'unknown'}, with -arch=sm_{gpu.architecture}",
    )
    yield (
        "Memory",
        f"{gpu.memory // 2**20:,} MiB on {fact('memory_bus_bits')} bits, "
        f"ECC {'on' if fact('ecc') else 'off'}",
    )
    yield "L2 cache", words.size(gpu.l2_bytes)
    yield (
        "Multiprocessors",
        f"{gpu.multiprocessors}, with {cores_of(gpu) or 'an unknown number of'} cores",
    )
    yield (
        "Clocks",
        f"{fact('clock_khz') // 1000} MHz, memory {fact('memory_clock_khz') // 1000} MHz",
    )
    yield "Constant memory", words.size(fact("constant_memory"))
    yield (
        "Shared memory",
        (
            f"{words.size(fact('shared_memory_per_block'))} a block, "
            f"{words.size(fact('shared_memory_per_multiprocessor'))} a multiprocessor"
        ),
    )
    yield "Registers", f"{fact('registers_per_block'):,} a block"
    yield (
        "Threads",
        (
            f"{fact('warp_size')} a warp, {fact('threads_per_block'):,} a block, "
            f"{fact('threads_per_multiprocessor'):,} a multiprocessor"
        ),
    )
    yield "Largest block", limits("block")
    yield "Largest grid", limits("grid")
    yield "Largest pitch", f"{fact('max_pitch'):,} B"
    yield "Texture alignment", words.size(fact("texture_alignment"))
    yield "Copy engines", str(fact("copy_engines"))
    yield "Unified addressing", _yes(bool(fact("unified_addressing")))
    yield "MIG", _yes(gpu.mig)
    yield (
        "Host link",
        (
            f"{gpu.link} under load; the slot allows {gpu.best_link}, "
            f"the card generation {gpu.card_generation or '?'}"
            if gpu.host_link_is_pcie
            else "not PCIe"
        ),
    )
    yield "NUMA node", "unknown" if gpu.numa_node is None else str(gpu.numa_node)
    yield "IOMMU", gpu.iommu or "none, or unknown"
    yield "BAR1", words.size(gpu.bar1) if gpu.bar1 else "unknown"
    yield from _nvlinks(machine, gpu)


def _fit(machine: Machine, gpu: Gpu) -> str:
    if gpu.compiled_from_ptx is None:
        return (
            "not tried"
            if has_machine_code(machine, gpu)
            else "no: it has no machine code for this GPU"
        )
    return (
        "yes, but the driver compiles it from PTX"
        if gpu.compiled_from_ptx
        else "yes, as machine code"
    )


def _nvlinks(machine: Machine, gpu: Gpu) -> Iterator[tuple[str, str]]:
    if not gpu.nvlinks:
        yield "NVLinks", "unknown" if gpu.nvlinks is None else "none"
        return
    names = {other.pci_address: other.name for other in machine.gpus}
    states: dict[str, list[int]] = {}
    for link in gpu.nvlinks:
        remote = names.get(link.remote or "", link.remote or "an unknown end")
        about = f"version {link.version or '?'} to {remote}: {', '.join(link.capabilities)}"
        states.setdefault(f"active, {about}" if link.active else "inactive", []).append(link.index)
    for state, links in states.items():
        unbroken = len(links) > 2 and links[-1] - links[0] == len(links) - 1
        yield (
            f"NVLink {f'{links[0]}–{links[-1]}' if unbroken else ', '.join(map(str, links))}",
            state,
        )


def _show_peers(screen: Screen, gpus: list[Gpu]) -> None:
    def cell(gpu: Gpu, other: Gpu) -> str:
        if gpu is other:
            return "·"
        links = gpu.nvlinks_to(other)
        path = f"NV{links}" if links else gpu.pcie_to.get(other.name, "?")
        return path if other.name in gpu.can_access else f"({path})"

    screen.say()
    screen.say(
        plain("Peers", "bold"), "  from row to column; in brackets where there is no peer access"
    )
    rows = [[gpu.name, *(cell(gpu, other) for other in gpus)] for gpu in gpus]
    screen.table(["", *(gpu.name for gpu in gpus)], rows)
    used = {text.strip("()") for row in rows for text in row}
    key = [f"{level}: {meaning}" for level, meaning in _LEVELS.items() if level in used]
    screen.say("; ".join(["NVn: n NVLinks", *key]), indent=2)


def _yes(fact: bool | None) -> str:
    return "unknown" if fact is None else "yes" if fact else "no"
