from datetime import UTC, datetime, timedelta

import pytest

from stackland.core.merge.requests import NoRecord, tip_at
from stackland.core.repos.pulls import Push

NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


def push(seconds, before, after):
    return Push(NOON + timedelta(seconds=seconds), before, after)


@pytest.mark.parametrize(
    ("log", "tip"),
    [
        ([push(-1, "b", "c")], "c"),
        ([push(0, "b", "c")], "c"),
        ([push(1, "b", "c"), push(-5, "a", "b")], "b"),
        ([push(2, "b", "c"), push(1, "a", "b"), push(0, None, "a")], "a"),
        ([push(2, "b", "c"), push(1, "c", "b"), push(-1, None, "c")], "c"),
        ([push(1, "b", "c")], "b"),
        ([push(1, None, "c")], None),
    ],
)
def test_the_log_says_where_a_branch_was(log, tip):
    assert tip_at(NOON, "c", log) == tip


@pytest.mark.parametrize("log", [[], [push(-1, "a", "b")], [push(1, "b", "c"), push(-1, None, "a")]])
def test_a_log_that_lags_or_has_a_gap_proves_nothing(log):
    with pytest.raises(NoRecord):
        tip_at(NOON, "c", log)
