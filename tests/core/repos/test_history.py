from datetime import UTC, datetime, timedelta

import pytest

from stackland.core.repos.history import TrunkCommit, standing_of
from stackland.core.repos.pulls import Pull

WHEN = datetime(2030, 1, 1, tzinfo=UTC)


def sha(position):
    return f"{position:x}" * 40


def landed_as(*commits, merge_commit=None):
    pull = Pull(
        12, "", "", "author", False, False, WHEN, WHEN, "main", "topic", "", merge_commit=merge_commit
    )
    trunk = [TrunkCommit(n, sha(n), WHEN, **facts) for n, facts in enumerate(commits, 1)]
    return standing_of(pull, reversed(trunk)).landed_as


LANDS = {"lands": 12}


@pytest.mark.parametrize(
    ("commits", "position"),
    [
        ([{"lands": 123}], None),
        ([LANDS, {}], 1),
        ([LANDS, {"reverts_commits": (sha(1),)}], None),
        ([LANDS, {"reverts_commits": (sha(1)[:9],)}], None),
        ([LANDS, {"reverts_pulls": (12,)}], None),
        ([{"reverts_pulls": (12,)}, LANDS], 2),
        ([LANDS, {"reverts_commits": (sha(1),)}, LANDS], 3),
        ([LANDS, {"reverts_commits": (sha(1),)}, {"reverts_commits": (sha(2),)}], 1),
        ([LANDS, {"lands": 13, "reverts_pulls": (12,)}, {"reverts_pulls": (13,)}], 1),
        ([LANDS, *({"reverts_commits": (sha(n),)} for n in (1, 2, 3))], None),
    ],
)
def test_a_pull_has_landed_unless_a_revert_of_it_holds(commits, position):
    assert landed_as(*commits) == (sha(position) if position else None)


def test_a_trailer_from_long_before_the_pull_request_is_another_repositorys():
    pull = Pull(12, "", "", "author", True, False, WHEN, WHEN, "main", "topic", "")
    imported = TrunkCommit(1, sha(1), WHEN - timedelta(days=2), lands=12)

    assert standing_of(pull, [imported]).landing is None


def test_githubs_merge_counts_only_if_it_is_on_the_trunk():
    assert landed_as({}, merge_commit=sha(1)) == sha(1)
    assert landed_as({}, merge_commit=sha(9)) is None
