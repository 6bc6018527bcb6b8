from datetime import UTC, datetime

import pytest

from stackland.core.checks.reports import Check
from stackland.core.config import BotConfig
from stackland.core.merge.check_judge import Judge
from stackland.core.merge.snapshot import Triage
from stackland.core.triage.verdicts import Category, Verdict

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def holds(check, verdict=None, waived=()):
    triage = Triage({check.key: verdict} if verdict else {}, is_fresh=True)
    return Judge("a" * 40, [check], triage, BotConfig(), NOW, NOW, True, waived=waived).blocker(check).holds


@pytest.mark.parametrize(("judged_as", "expected"), [("pull / test", False), ("pull / rocm", True)])
def test_an_excuse_counts_only_under_the_name_that_github_gives_the_job(judged_as, expected):
    check = Check("test", "failure", "pull", run_id=1, workflow_run_id=1)

    assert holds(check, Verdict(Category.UNSTABLE, judged_as=judged_as)) is expected


@pytest.mark.parametrize(("conclusion", "expected"), [("startup_failure", False), (None, True)])
def test_a_waived_workflow_is_waited_for_once_it_runs_again(conclusion, expected):
    assert holds(Check("", conclusion, "pull", workflow_run_id=1), waived=["pull"]) is expected
