"""JUnit XML: a test for each mode, and one for the run as a whole."""

from __future__ import annotations

from collections import defaultdict

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from gpuxfer.render.story import printable, story_of
from gpuxfer.results.hardware import hardware_of
from gpuxfer.results.outcome import Finding, Outcome, Verdict

_RESULTS = {Verdict.REGRESSION: Failure, Verdict.BROKEN: Error, Verdict.NO_VERDICT: Skipped}


def text_of(outcome: Outcome) -> str:
    run, story = outcome.run, story_of(outcome)
    suite = TestSuite(printable(f"gpuxfer on {'SIMULATED ' * run.simulated}{hardware_of(run)}"))
    if run.host:
        suite.hostname = printable(run.host)
    if run.date:
        suite.timestamp = f"{run.date:%Y-%m-%dT%H:%M:%S}"
    suite.add_property("verdict", outcome.verdict.value)
    suite.add_property("simulated", str(run.simulated).lower())

    findings = defaultdict(list)
    for finding in outcome.findings:
        findings[finding.mode].append(finding)
    measured = [result.curve.mode for result in run.results.values()]
    # With no verdict on the run, a mode without findings has not passed.
    unjudged = [f for f in findings[None] if f.verdict is Verdict.NO_VERDICT]
    whole = _test("run", findings[None], outcome)
    whole.system_out = "\n".join([*story.stamps, f"{story.title} {story.subject}", *story.footer])
    modes = [mode for mode in dict.fromkeys([*measured, *findings]) if mode is not None]
    tests = [_test(mode, [*findings[mode], *unjudged], outcome) for mode in modes]
    suite.add_testcases([whole, *tests])
    document = JUnitXml()
    document.add_testsuite(suite)
    document.update_statistics()
    body: bytes = document.tostring()
    return body.decode() + "\n"


def _test(name: str, findings: list[Finding], outcome: Outcome) -> TestCase:
    test = TestCase(printable(name), "gpuxfer.simulated" if outcome.run.simulated else "gpuxfer")
    told = "\n".join(printable(finding.message) for finding in findings)
    standing = [
        finding
        for finding in findings
        if not finding.waived and (outcome.judges_speed or finding.verdict is Verdict.BROKEN)
    ]
    worst = max(standing, key=lambda finding: finding.verdict.rank, default=None)
    if worst and worst.verdict in _RESULTS:
        result = _RESULTS[worst.verdict](printable(worst.message), worst.cause or worst.kind)
        result.text = told
        test.result = [result]
    elif told:
        test.system_out = told
    return test
