from stackland.core.checks.reports import Check
from stackland.core.logs import Failure, FailureKind, LogReading
from stackland.core.replies.comments import Replies
from stackland.core.summary.model import Finding, Health, Summary
from stackland.core.summary.text import END, render
from stackland.core.triage.evidence import Evidence
from stackland.core.triage.verdicts import Category, Verdict


def finding(number, category):
    tests = tuple(Failure(f"test_{n}_" + "é" * 400, "🎉" * 400, "") for n in range(50))
    reading = LogReading(7, "x" * 900, tests, (), FailureKind.TEST, True, False)
    check = Check(f"job {number} " + "ü" * 200, "failure", "pull", 1, "https://example.com/" + "p" * 300)
    return Finding(check, Verdict(category, "Because."), Evidence(reading))


def test_a_thousand_failed_jobs_fit_with_every_section_and_exact_counts():
    findings = tuple(finding(number, list(Category)[number % 5]) for number in range(1000))
    running = tuple(Check(f"running {number} " + "r" * 400, None) for number in range(500))
    stack = tuple((number, Health.EXCUSED) for number in range(200))
    summary = Summary(7, "a" * 40, "b" * 40, (*(f.check for f in findings), *running), findings, stack)

    text = render(summary, Replies("bot", "https://example.com/status"), 10)

    assert len(text.encode()) < 65_000
    assert "200 New Failures, 200 Cancelled Jobs, 600 Unrelated Failures, 500 Pending" in text
    for category in Category:
        assert f"<b>{category}</b> (200)" in text
    assert "test_0_" in text
    assert text.count("<details") == text.count("</details>") == 6
    assert text.endswith(END)


def test_a_commit_without_checks_is_not_called_free_of_failures():
    assert "No Failures" not in render(Summary(7, "a" * 40, None, (), ()), Replies("bot"), 10)
