"""p2pBandwidthLatencyTest."""

import re
from collections.abc import Sequence

from gpuxfer.logs.library_messages import first_error
from gpuxfer.logs.lines import Line
from gpuxfer.logs.log_format import LogFormat, Options
from gpuxfer.logs.tool_run import Figure, Matrix, ToolRun, gpu, matrix_at

_BANNER = re.compile(r"\[P2P \(Peer-to-Peer\) GPU Bandwidth Latency Test\]")
_END = re.compile(r"NOTE: The CUDA Samples are not meant")

_HEX = "([0-9a-fA-F]{1,8})"
_DEVICE = re.compile(
    rf"Device: ([0-9]{{1,3}}), (.+?), pciBusID: ?{_HEX}, pciDeviceID: ?{_HEX}, pciDomainID: ?{_HEX}"
)
_ACCESS = re.compile(r"Device=([0-9]{1,3}) CAN(NOT)? Access Peer Device=([0-9]{1,3})")
_CONNECTIVITY = "P2P Connectivity Matrix"
_HEADING = re.compile(
    r"(?:(Uni|Bi)directional )?P2P=(Enabled|Disabled) (Bandwidth|Latency) "
    r"(?:\(P2P (Writes|Reads)\) )?Matrix \((?:GB/s|us)\)"
)
_MARKER = re.compile("|".join((_DEVICE.pattern, _ACCESS.pattern, _CONNECTIVITY, _HEADING.pattern)))

# With peer access, and without.
_MODES = {
    "Uni": ("p2p_memcpy", "p2p_memcpy_no_access"),
    "Bi": ("p2p_duplex_memcpy", "p2p_duplex_no_access"),
    "Latency": ("p2p_latency", "p2p_latency_no_access"),
}


def _read(lines: Sequence[Line], run: ToolRun) -> None:
    tables = []
    last_table = max((line.number for line in lines if _HEADING.match(line.text)), default=0)
    for index, line in enumerate(lines):
        if found := _DEVICE.match(line.text):
            bus, device, domain = (int(part, 16) for part in found.groups()[2:])
            run.models[gpu(found[1])] = found[2]
            run.addresses[gpu(found[1])] = (domain, bus, device)
        elif found := _ACCESS.match(line.text):
            run.access[gpu(found[1]), gpu(found[3])] = not found[2]
        elif line.text.startswith(_CONNECTIVITY):
            for (row, column), cell in matrix_at(lines, index + 1).cells.items():
                if cell and row != column:
                    run.access[gpu(row), gpu(column)] = bool(cell.value)
        elif found := _HEADING.match(line.text):
            matrix = matrix_at(lines, index + 1)
            if not matrix.cells or matrix.rows < len(matrix.columns):
                run.lacks(f"The table at line {line.number}", last=line.number == last_table)
            tables.append((found, matrix))

    for heading, matrix in tables:
        kind = "Latency" if heading[3] == "Latency" else heading[1] or "Uni"
        _add_table(run, matrix, kind, heading[2] == "Enabled", heading[4] == "Reads")
    if _ends_early(lines, [heading for heading, _ in tables]):
        run.stop_short(f"The run that begins at line {lines[0].number}")
    # Each matrix repeats the local copies, and the first often finds the clocks still low.
    for name, samples in run.samples.items():
        if name.startswith("d2d_"):
            samples[:] = [min(samples)]
    if any(heading[2] == "Enabled" for heading, _ in tables) and not run.access:
        run.notes.append(
            "The log does not say which pairs have peer access, so P2P=Enabled is assumed to "
            "mean that they do."
        )
    if run.given("sm_copy"):
        run.notes.append("With --sm_copy, a kernel made the copies that use peer access.")
    if error := first_error(lines):
        run.failures.append(error)


def _ends_early(lines: Sequence[Line], headings: Sequence[re.Match[str]]) -> bool:
    """The tool prints every table. A paste that lacks the top too is an excerpt."""
    if not (headings and _BANNER.search(lines[0].text)) or _END.match(lines[-1].text):
        return False
    from_the_top = headings[0].group(1, 2) == ("Uni", "Disabled")
    to_the_end = headings[-1].group(2, 3) == ("Enabled", "Latency")
    return from_the_top and not (to_the_end or first_error(lines))


def _add_table(run: ToolRun, matrix: Matrix, kind: str, enabled: bool, pulled: bool) -> None:
    def add(name: str, figure: Figure) -> None:
        if kind == "Latency":
            run.add_time(name, figure.times(1e-6))
        else:
            run.add_speed(name, figure)

    def named(mode: str, ends: tuple[str, str], *keys: str) -> str:
        """--sm_copy applies only where there is peer access, and --numElems only to bandwidth."""
        by_peer = mode in (direct, "p2p_memcpy_pull")
        method = [key for key in run.method if by_peer or key != "option:sm_copy"]
        return run.name(mode, *ends, None if kind == "Latency" else run.size, [*keys, *method])

    direct, staged = _MODES[kind]
    for (row, column), figure in matrix.cells.items():
        ends = (gpu(column), gpu(row)) if pulled else (gpu(row), gpu(column))
        if figure is None:
            continue
        if row == column:
            if kind == "Uni" and figure.value:
                add(named("d2d_memcpy", ends), figure.times(0.5))
            elif kind == "Latency" and figure.value:
                add(named("d2d_latency", ends), figure)
        elif not enabled:
            add(named(staged, ends), figure)
        elif not run.access.get((gpu(row), gpu(column)), True):
            # The tool prints its Enabled matrices for pairs without access too.
            if not pulled and named(staged, ends) not in run.cases:
                add(named(staged, ends), figure)
        elif pulled and kind == "Uni":
            add(named("p2p_memcpy_pull", ends), figure)
        elif pulled:
            add(named(direct, ends, "by:dst"), figure)
        else:
            add(named(direct, ends), figure)


FORMAT = LogFormat(
    tool="p2pBandwidthLatencyTest",
    keywords=("P2P", "Peer", "pciBusID"),
    signs=("P2P=", "pciBusID", "(Peer-to-Peer)"),
    banner=_BANNER,
    marker=_MARKER,
    end=_END,
    read=_read,
    titles=_HEADING,
    options=Options(size="--numElems -numElems =", size_unit=4, method=("--sm_copy -sm_copy",)),
)
