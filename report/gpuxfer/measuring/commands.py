"""Makes the commands that a report suggests use the files that the report itself used."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.causes.catalogue import CHECK, COMPARE_AGAIN
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.model import Finding
from gpuxfer.model.report import AnyRunReport
from gpuxfer.store.settings import AnyPath, Place, place

_AGAIN = "confirm.json"


def flags(**values: Place) -> list[str]:
    return [word for name, value in values.items() if value for word in (f"--{name}", str(value))]


def places(baselines: Path, config: Place) -> list[str]:
    usual = baselines == place("baselines", None)
    return flags(baselines=None if usual else baselines, config=config)


def confirmed_by_check(report: AnyRunReport, options: Sequence[str]) -> AnyRunReport:
    return _confirmed_by(report, ["check", *options])


def confirmed_by_compare(report: AnyRunReport, base: AnyPath, config: Place) -> AnyRunReport:
    compare = shlex.join(["gpuxfer", "compare", str(base), _AGAIN, *flags(config=config)])
    return _confirmed_by(report, ["run", "-o", _AGAIN], f" && {compare}")


def confirmed_by_ab(
    report: AnyRunReport, builds: Sequence[BenchOptions], config: Place
) -> AnyRunReport:
    benches = [str(build.bench) for build in builds if build.bench]
    libraries = [word for build in builds for word in flags(nccl=build.nccl)]
    return _confirmed_by(report, ["ab", *benches, *libraries, *flags(config=config)])


def _confirmed_by(report: AnyRunReport, start: Sequence[str], end: str = "") -> AnyRunReport:
    def rewritten(finding: Finding) -> Finding:
        if not finding.command.startswith(COMPARE_AGAIN.removesuffix("MODE")):
            return finding
        selection = finding.command.removeprefix(CHECK)
        return replace(finding, command=f"gpuxfer {shlex.join(start)}{selection}{end}")

    return replace(report, findings=[*map(rewritten, report.findings)])
