"""The view of `health`: a line for each path, with like GPUs on one line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from gpuxfer.causes.slowness import devices_of
from gpuxfer.model import HealthReport, PathSpeed, in_order, words
from gpuxfer.output.rows import speed_of
from gpuxfer.output.view import Grid, View

_TITLES = {
    "link": "PCIe link alone",
    "duplex": "To and from the host at once",
    "gpu_memory": "Within GPU memory",
    "nvlink": "GPU to GPU over NVLink",
    "nvlink_duplex": "NVLink, both ways at once",
    "pcie_peer": "GPU to GPU over PCIe",
    "staged_peer": "GPU to GPU through the host",
}
_STATUS = {"ok": "OK", "warning": "WARNING", "failure": "FAILURE", "": "not judged"}
_HEADS = ("path", "GPUs", "reached GB/s", "should reach", "status")


def path_grid(report: HealthReport) -> View:
    lines: dict[str, dict[tuple[str, str], list[PathSpeed]]] = defaultdict(
        lambda: defaultdict(list)
    )
    on_the_host = (path for path in report.paths if path.path == "host")
    failing = {gpu for p in on_the_host if p.status == "failure" for gpu in p.result.curve.gpus}
    for path in report.paths:
        down = path.result.curve.dst == "host"
        title = _TITLES.get(path.path, "GPU to host" if down else "Host to GPU")
        if path.result.case.traits.collective:
            title = f"{path.result.curve.mode} {path.result.curve.ends}"
        # The limit of duplex copies follows each GPU's own speed, and so sets no GPU apart.
        limit = "" if path.path == "duplex" else words.number(path.should_reach)
        if path.path == "duplex" and path.status == "ok" and path.result.curve.gpus & failing:
            path = path._replace(status="", should_reach=0)
        lines[title][path.status, limit].append(path)
    rows = [
        _row(report, title, some) for title, groups in lines.items() for some in groups.values()
    ]
    return [Grid(_HEADS, rows, left=2)] if rows else []


def _row(report: HealthReport, title: str, paths: Sequence[PathSpeed]) -> list[str]:
    ends = {(path.result.curve.src, path.result.curve.dst) for path in paths}
    gpus = in_order(gpu for path in paths for gpu in path.result.curve.gpus)
    which = words.gpus(gpus, [gpu.name for gpu in report.run.machine.gpus])
    if len(paths[0].result.curve.gpus) == 2 and len(ends) < len(gpus) * (len(gpus) - 1):
        common = devices_of([path.result.curve for path in paths])
        of = f" with {common[0]}" if len(common) == 1 else ""
        which = (
            words.counted(len(ends), "path") + of if len(gpus) > 2 else paths[0].result.curve.ends
        )
    return [
        title,
        which or "all",
        speed_of(*(path.result for path in paths)),
        speed_of(*(path.result.at(path.should_reach) for path in paths if path.should_reach)),
        _STATUS[paths[0].status],
    ]
