"""JUnit XML: a test for each mode or node, and one for the run or the fleet as a whole."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from gpuxfer.model import Finding, FleetReport, RunReport, Verdict
from gpuxfer.output.text import publishable
from gpuxfer.output.view import LABEL_WIDTH, Block, Folded, Grid, Heading, Lines, Paragraph, Stamp
from gpuxfer.output.views.findings import paragraphs_of
from gpuxfer.output.views.fleet import fleet_view
from gpuxfer.output.views.verdict import heading, verdict_view

_RESULTS = {Verdict.REGRESSION: Failure, Verdict.BROKEN: Error, Verdict.NO_VERDICT: Skipped}


def text_of(report: RunReport | FleetReport) -> str:
    document = JUnitXml()
    document.add_testsuite(
        _of_a_run(report) if isinstance(report, RunReport) else _of_nodes(report)
    )
    document.update_statistics()
    body: bytes = document.tostring()
    return body.decode() + "\n"


def _of_nodes(fleet: FleetReport) -> TestSuite:
    simulated = any(node.run.simulated for node in fleet.nodes)
    suite = TestSuite(f"gpuxfer on a {'SIMULATED ' if simulated else ''}fleet")
    suite.add_property("verdict", fleet.verdict.value)
    suite.add_property("simulated", str(simulated).lower())
    unplaced = [finding for finding in fleet.findings if not finding.host]
    tests = [_test("fleet", unplaced, RunReport(unplaced))]
    tests[0].system_out = _text(fleet_view(fleet, everything=False))
    for node in fleet.nodes:
        tests.append(
            test := _test(node.name, node.findings, replace(node, run=node.run.named(node.name)))
        )
        if node.left_out:
            test.result = [Skipped(publishable(node.findings[0].message), node.left_out)]
    for test in tests:
        test.classname = "gpuxfer.simulated" if simulated else "gpuxfer"
    suite.add_testcases(tests)
    return suite


def _of_a_run(report: RunReport) -> TestSuite:
    run = report.run
    hardware = f"SIMULATED {run.hardware}" if run.simulated else run.hardware
    suite = TestSuite(publishable(f"gpuxfer on {hardware}"))
    if run.host:
        suite.hostname = publishable(run.host)
    if run.date:
        suite.timestamp = f"{run.date:%Y-%m-%dT%H:%M:%S}"
    suite.add_property("verdict", report.verdict.value)
    suite.add_property("simulated", str(run.simulated).lower())

    findings = defaultdict(list)
    for finding in report.findings:
        findings[finding.mode].append(finding)
    measured = [curve.mode for curve in run.cases.curves]
    # With no verdict on the run, a mode without findings has not passed.
    unjudged = [f for f in findings[None] if f.verdict is Verdict.NO_VERDICT]
    whole = _test("run", findings[None], report)
    whole.system_out = _text(verdict_view(report))
    modes = [mode for mode in dict.fromkeys([*measured, *findings]) if mode is not None]
    tests = [_test(mode, [*findings[mode], *unjudged], report) for mode in modes]
    suite.add_testcases([whole, *tests])
    return suite


def _plain(view: Sequence[Block]) -> Iterator[str]:
    for block in view:
        if isinstance(block, (Stamp, Heading)):
            yield block.text if isinstance(block, Stamp) else f"{block.title} {block.subject}"
        elif isinstance(block, Paragraph):
            yield f"{block.lead} {block.text}"
            yield from (f"  {line}" for line in block.advice)
            for label, text, command in block.points:
                yield f"  {f'{label}:':{LABEL_WIDTH}}{text}"
                if command:
                    yield f"  {'':{LABEL_WIDTH}}To confirm: {command}"
        elif isinstance(block, Folded):
            yield from _plain(block.blocks)
        elif isinstance(block, Lines):
            yield from block.lines
        elif isinstance(block, Grid) and block.gist:
            yield block.gist
        elif isinstance(block, Grid) and block.tones:
            yield from ("  ".join(row).rstrip() for row in block.rows)


def _text(view: Sequence[Block]) -> str:
    return "\n".join(map(publishable, _plain(view)))


def _test(name: str, findings: Sequence[Finding], report: RunReport) -> TestCase:
    test = TestCase(publishable(name), "gpuxfer.simulated" if report.run.simulated else "gpuxfer")
    if not findings:
        return test
    details = _text([heading(report), *paragraphs_of(report.run, findings)])
    worst = max(filter(report.counts, findings), key=lambda one: one.verdict.rank, default=None)
    if worst and worst.verdict in _RESULTS:
        outcome = Error if worst.own_trouble else _RESULTS[worst.verdict]
        result = outcome(publishable(worst.message), str(worst.cause or worst.kind))
        result.text = details
        test.result = [result]
    else:
        test.system_out = details
    return test
