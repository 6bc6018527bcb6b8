"""What verdicts and re-runs make of a candidate's failed checks."""

from stackland.core.merge.gates.queue import Needs
from stackland.core.queue import checks
from stackland.core.queue.model import Result
from stackland.core.triage.verdicts import Category, Verdict
from tests.core.builders import NOW, at, check, pull, snapshot, table

FAILED, SKIPPED = check("ci / test", "failure"), check("ci / test", "skipped")
BUILD_FAILED = check("ci / build", "failure")
BROKEN = Verdict(Category.BROKEN_TRUNK, "It fails the same way on trunk1.")
RETRYABLE = Verdict(Category.NEW, retryable=True)


def candidate(*reported, verdicts=None, excuses_failures=True, minutes=0, **facts):
    """The queue requires `test`."""
    bot = snapshot(config="landing: queue\nqueue: {required_checks: [test]}").policy.config.bot
    triage, needs = pull(checks=reported, verdicts=verdicts).triage, Needs(excuses_failures=excuses_failures)
    return checks.Testing("a" * 40, reported, triage, needs, bot, NOW, at(minutes=minutes), **facts)


@table(
    {
        "a new failure": (candidate(FAILED), Result.RED, "`ci / test` ended as `failure`"),
        "one that the trunk may yet show": (candidate(FAILED, trunk_pending=True), Result.RUNNING, "failure"),
        "one that the trunk has": (
            candidate(FAILED, verdicts={FAILED.name: BROKEN}),
            Result.GREEN,
            "BROKEN TRUNK",
        ),
        "that, under a rule that takes no excuse": (
            candidate(FAILED, verdicts={FAILED.name: BROKEN}, excuses_failures=False),
            Result.RED,
            "`ignore_flaky_failures: false`",
        ),
        "a fault of the machine": (
            candidate(FAILED, verdicts={FAILED.name: RETRYABLE}),
            Result.RUNNING,
            "it will run again",
        ),
        "a required job that was skipped": (
            candidate(SKIPPED),
            Result.RED,
            "was skipped, so it tested nothing",
        ),
        "a fault of the machine in the job before it": (
            candidate(BUILD_FAILED, SKIPPED, verdicts={BUILD_FAILED.name: RETRYABLE}),
            Result.RUNNING,
            "it will run again",
        ),
        "a new failure in the job before it": (candidate(BUILD_FAILED, SKIPPED), Result.RED, "`ci / build`"),
        "no check in the grace period": (candidate(minutes=10), Result.RED, "No check reported"),
        "no end by the timeout": (
            candidate(check("ci / test", None), minutes=360),
            Result.RED,
            "did not finish in 360 minutes",
        ),
    }
)
def test_what_a_candidate_comes_to(case, expected):
    (result, reason), blockers = expected, case.blockers()

    assert checks.result_of(blockers) is result
    assert reason in blockers[0].reason
