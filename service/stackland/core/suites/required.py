"""Required checks that name a suite whose `paths` the change does not touch."""

from collections.abc import Sequence
from dataclasses import replace

from stackland.core.checks.reports import Check
from stackland.core.config import Suite
from stackland.core.config.policy import RequiredCheck
from stackland.core.suites.runs import CHECK_PREFIX, check_name


def names_a_skipped_suite(
    need: RequiredCheck, suites: Sequence[Suite], checks: Sequence[Check], *, grace_over: bool
) -> bool:
    """`checks` holds one for each suite that applies, also before its run is made.

    A merge rule matches any part of a name. A suite's bare name may also mean a job that has yet to start, so
    that job first gets its time to show up. Any other part, such as `test`, is taken to mean a job.
    """
    is_bare_name = grace_over and any(need.name == suite.name for suite in suites)
    if not (is_bare_name or need.name.startswith(CHECK_PREFIX.rstrip())):
        return False
    applying = {check.job for check in checks if check.suite_run is not None}
    skipped = {check_name(suite.name) for suite in suites if suite.trigger.paths} - applying
    return any(replace(need, app_id=None).matches(Check(name, "skipped")) for name in skipped)
