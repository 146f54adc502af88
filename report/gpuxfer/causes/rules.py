"""The user's gpuxfer.toml: notes on its rules, and rules that are written out to paste into it."""

from __future__ import annotations

import glob
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.expectations import active_ports, gpu_count, largest_of
from gpuxfer.causes.peers import without_access
from gpuxfer.model import Config, Finding, Kind, PathSpeed, Result, Run, in_order, words
from gpuxfer.model.config import Rule, drop_of
from gpuxfer.model.evidence import UNKNOWN_GPU
from gpuxfer.verdict.spreads import thresholds


def rule_notes(config: Config, judged: Sequence[tuple[Run, Sequence[Finding]]]) -> Iterator[str]:
    """For one run with its findings, or for all those of a fleet or a trend."""
    for rule in (*config.tolerance, *config.waiver):
        if rule.expired:
            yield (
                f"A {type(rule).__name__.lower()} expired on {rule.until}, and no longer applies. "
                f"Its reason was: {rule.reason}"
            )

    if config.expect and (unmet := [run for run, _ in judged if not config.tables_for(run)]):
        hosts = [run.host or "this machine" for run in unmet]
        yield f"No [[expect]] table applies to {words.listed(hosts)}."

    for tolerance in (rule for rule in config.tolerance if not rule.expired):
        layouts = {id(r.cases): r.cases for r, _ in judged if tolerance.applies_on(r.host)}
        cases = {c.name for some in layouts.values() for c in some if tolerance.matches(c)}
        state = (
            f"applies to {words.counted(len(cases), 'measurement')}"
            if cases
            else "matches no measurement"
        )
        name = f"A tolerance of {tolerance.percent:g}%{_scope(tolerance)}"
        yield f"{name} {state}. Its reason is: {tolerance.reason}"

    for waiver in (rule for rule in config.waiver if not rule.expired):
        here = [(run, f) for run, some in judged if waiver.applies_on(run.host) for f in some]
        matched = [(run, finding) for run, finding in here if waiver.matches(finding)]
        name = f"A waiver{_scope(waiver, *waiver.cause or ())}"
        if hosts := [run.host or "this machine" for run, f in matched if waiver.waives(f)]:
            yield f"{name} is in force on {words.listed(hosts)}. Its reason is: {waiver.reason}"
        if beyond := [finding for _, finding in matched if not finding.waived]:
            worst = max(beyond, key=drop_of)
            limit, drop = (f"{share:.0%}" for share in (waiver.limit_for(worst), drop_of(worst)))
            yield (
                f"{name} covers a slowdown of up to {limit}, and this one is {drop}. To cover "
                "more, give the waiver a larger `percent`."
            )
        if not matched:
            # What the baseline was accepted with is a warning until the waiver expires.
            warnings = (replace(f, kind=Kind.UNHEALTHY) for _, f in here if f.kind is Kind.WARNING)
            what = "only a warning" if any(map(waiver.matches, warnings)) else "no finding"
            yield f"{name} matches {what}. Its reason is: {waiver.reason}"


def _scope(rule: Rule, *causes: str) -> str:
    named = [*causes, *(rule.mode or ()), *(rule.devices or ()), *(rule.host or ())]
    return f" for {', '.join(named)}" if named else ""


_NEVER_BY_DESIGN = (
    *(Cause.ERRORS_DURING_RUN, Cause.XID, Cause.REPAIR_PENDING, Cause.REPAIR_FAILED),
    *(Cause.RECOVERY_NEEDED, Cause.FABRIC_UNHEALTHY, Cause.POWER_BRAKE, Cause.OVERHEATING),
)


def waivers_for(run: Run, findings: Sequence[Finding]) -> str:
    """Those that cover every failure, if all of them could be by design."""
    groups: dict[tuple[str | None, str | None], list[Finding]] = {}
    for finding in (finding for finding in findings if finding.fails):
        if finding.cause in _NEVER_BY_DESIGN or finding.kind is Kind.UNSTEADY:
            return ""
        groups.setdefault((finding.cause, None if finding.cause else finding.mode), []).append(
            finding
        )
    tables = [
        _table(
            "[[waiver]]",
            cause=cause,
            mode=mode,
            host=run.host if re.fullmatch(r"[\w.-]+", run.host or "") else None,
            devices=in_order(gpu for finding in some for gpu in finding.devices),
            # A little more than this run's, so that it covers the next one too.
            percent=min(math.ceil(100 * max(map(drop_of, some))) + 5, 100),
            reason="By design.",
        )
        for (cause, mode), some in groups.items()
    ]
    return "\n".join(tables)


def expectation_of(run: Run, paths: Sequence[PathSpeed]) -> str:
    """The run's own facts, and its speeds less what healthy nodes differ by."""
    gpus = run.measured_gpus
    pcie = [gpu.link for gpu in gpus if gpu.host_link_is_pcie]
    models = sorted({glob.escape(gpu.model) for gpu in gpus} - {UNKNOWN_GPU})
    rates = [port.gbit_per_s or 0 for port in active_ports(run.machine) or []]
    facts = _table(
        "[expect]",
        gpus=gpu_count(run),
        model=models if models[1:] else "".join(models),
        gpu_memory=_nearly(min((gpu.memory for gpu in gpus), default=0)),
        host_memory=_nearly(run.machine.memory or 0),
        ports=rates.count(max(rates, default=0)),
        port_gbit_per_s=max(rates, default=0),
        pcie_generation=min((link.generation or 0 for link in pcie), default=0),
        pcie_width=min((link.width or 0 for link in pcie), default=0),
        nvlinks=min((gpu.active_nvlinks or 0 for gpu in gpus), default=0),
        peer_access=bool(gpus[1:]) and run.knows.links and not without_access(gpus),
    )
    results = [path.result for path in paths if path.result.case.traits.core]
    plain = dict(_speeds(run, [r for r in results if r.case.traits.plain and not r.in_l2]))
    tables = [facts, _table("[expect.gb_per_s]", **plain)]
    if of_the_bus := dict(_speeds(run, [result for result in results if result.bus_gb_per_s])):
        key = "network_bus_gb_per_s" if run.hardware.nodes > 1 else "bus_gb_per_s"
        tables.append(_table(f"[expect.{key}]", **of_the_bus))
    return "\n".join(tables)


def _nearly(memory: int) -> str:
    """Another driver or kernel keeps back a little more of it."""
    return f"{gibibytes} GiB" if (gibibytes := int(0.98 * memory / 2**30)) else ""


def _speeds(run: Run, results: Sequence[Result]) -> Iterator[tuple[str, float]]:
    for mode in dict.fromkeys(result.curve.mode for result in results):
        slowest = min(largest_of(run, mode), key=lambda result: result.shown_gb_per_s)
        margin = thresholds(run.table, (), run.machine).nodes[run.cases.column[slowest.case.name]]
        yield mode, float(f"{slowest.shown_gb_per_s * math.exp(-margin):.3g}")


def _table(heading: str, **keys: object) -> str:
    """JSON writes these values as TOML does."""
    lines = (f"{key} = {json.dumps(value)}" for key, value in keys.items() if value)
    return "".join(f"{line}\n" for line in (heading, *lines))
