"""Approvals, change requests, and merge rules."""

from stackland.core.merge.decide import Land, Refuse
from stackland.core.merge.snapshot import Outdated, Since
from stackland.core.repos.branch_rules import BranchRule, Kind
from stackland.core.repos.history import Standing
from tests.core.builders import assert_decision, at, given, pull, reviews, table, trunk_commit
from tests.support.world import rule

NOT_APPROVED = "refuses: #1 is not approved by anyone that its merge rules name"
NO_WRITER = "refuses: #1 has no approval from someone with write access"
DIFFERENT = f"{NOT_APPROVED} ... The approval of `reviewer` was for a different change"
PUSHED_TO = {0: Outdated(Since.PUSH, "old")}
OBJECTED = reviews("reviewer APPROVED", "admin CHANGES_REQUESTED")
DOCS_RULE = rule("docs", ["docs/*"])


def reverted(minutes):
    """The approvals are half an hour old."""
    return Standing(trunk_commit(1), trunk_commit(2, committed_at=at(minutes=minutes)))


@table(
    {
        "a named writer": (given(pull()), Land),
        "a login in another case": (given(pull(approved_by=["Reviewer"])), Land),
        "nobody": (given(pull(approved_by=[])), Refuse, f"{NOT_APPROVED} ... review from `reviewer`"),
        "nobody, on a lower pull request": (
            given(pull(1, approved_by=[]), pull(2)),
            Refuse,
            f"{NOT_APPROVED} ... review from `reviewer`",
        ),
        "a writer whom the rule does not name": (given(pull(approved_by=["admin"])), Refuse, NOT_APPROVED),
        "its own author": (given(pull(author="reviewer")), Refuse, NOT_APPROVED),
        "a reader, where the rule names nobody": (
            given(pull(approved_by=["outsider"]), rules=rule(approved_by=[])),
            Refuse,
            NO_WRITER,
        ),
        "a writer, where the rule names nobody": (
            given(pull(approved_by=["outsider", "admin"]), rules=rule(approved_by=[])),
            Land,
        ),
        "a reader, where the rule names `any`": (
            given(pull(approved_by=["outsider"]), rules=rule(approved_by=["any"])),
            Refuse,
            NO_WRITER,
        ),
        "a writer, where the rule names `any`": (
            given(pull(approved_by=["admin"]), rules=rule(approved_by=["any"])),
            Land,
        ),
        "a named reader": (
            given(pull(approved_by=["outsider"]), rules=rule(approved_by=["outsider"])),
            Refuse,
            NO_WRITER,
        ),
        "a named reader and a writer": (
            given(pull(approved_by=["outsider", "admin"]), rules=rule(approved_by=["outsider"])),
            Land,
        ),
        "nobody, without a rules file": (given(pull(approved_by=[]), rules=None), Refuse, NO_WRITER),
        "a writer, without a rules file": (given(pull(approved_by=["admin"]), rules=None), Land),
        "a member of the team": (
            given(rules=rule(approved_by=["demo/core"]), teams={"demo/core": {"reviewer"}}),
            Land,
        ),
        "a writer outside the team": (
            given(rules=rule(approved_by=["demo/core"]), teams={"demo/core": {"admin"}}),
            Refuse,
            f"{NOT_APPROVED} ... review from `demo/core`",
        ),
        "a writer, where the teams are gone or empty": (
            given(rules=rule(approved_by=["o/gone", "o/empty"]), teams={"o/gone": None, "o/empty": set()}),
            Refuse,
            f"{NOT_APPROVED}. GitHub would not list `o/gone`:",
        ),
    }
)
def test_whose_approval_counts(case, expected):
    assert_decision(case(), *expected)


@table(
    {
        "rules never combine": (
            given(pull(paths=("docs/deep/a.md", "src/a.py")), rules=DOCS_RULE + rule("source", ["src/*"])),
            Refuse,
            "refuses: No merge rule covers all the files of #1. The nearest, `docs`, leaves out `src/a.py`.",
        ),
        "a narrow rule is enough for its own files": (
            given(pull(paths=("docs/a.md",)), rules=DOCS_RULE + rule(approved_by=["admin"])),
            Land,
        ),
        "one path outside it needs the wider rule": (
            given(pull(paths=("core.py", "docs/core.py")), rules=DOCS_RULE + rule(approved_by=["admin"])),
            Refuse,
            f"{NOT_APPROVED}. Ask for a review from `admin` (rule `everything`).",
        ),
    }
)
def test_one_rule_has_to_cover_every_path(case, expected):
    assert_decision(case(), *expected)


@table(
    {
        "a push to a branch of this repository": (given(pull(outdated_reviews=PUSHED_TO)), Land),
        "a push to a fork": (given(pull(outdated_reviews=PUSHED_TO, from_fork=True)), Refuse, DIFFERENT),
        "a push under strict_approvals": (
            given(pull(outdated_reviews=PUSHED_TO), config="strict_approvals: true"),
            Refuse,
            DIFFERENT,
        ),
        "a push under strict_approvals, and a force": (
            given(pull(outdated_reviews=PUSHED_TO), config="strict_approvals: true", force=True),
            Refuse,
            DIFFERENT,
        ),
        "no new change under strict_approvals": (given(config="strict_approvals: true"), Land),
        "a push where the branch dismisses stale approvals": (
            given(pull(outdated_reviews=PUSHED_TO), branch_rules=[BranchRule(Kind.STALE_APPROVALS)]),
            Refuse,
            DIFFERENT,
        ),
        "a base that lost commits": (
            given(pull(outdated_reviews={0: Outdated(Since.BASE_LOST_COMMITS)})),
            Refuse,
            f"{DIFFERENT}: its base branch has since been rewritten",
        ),
        "a push to the approver's own cherry-pick": (
            given(pull(outdated_reviews={0: Outdated(Since.PUSH_TO_OWN_CHERRY_PICK)})),
            Refuse,
            DIFFERENT,
        ),
        "a revert after the approval": (
            given(pull(standing=reverted(minutes=-5))),
            Refuse,
            f"{NOT_APPROVED} ... is from before the revert trunk2",
        ),
        "a revert before the approval": (given(pull(standing=reverted(minutes=-45))), Land),
        "a new request for the approver's review": (
            given(pull(awaited_reviewers=frozenset({"reviewer"}))),
            Refuse,
            f"{NOT_APPROVED} ... before their review was requested again",
        ),
        "a request for someone else's review": (given(pull(awaited_reviewers=frozenset({"admin"}))), Land),
        "a dismissal": (
            given(pull(reviews=reviews("reviewer APPROVED", "reviewer DISMISSED"))),
            Refuse,
            NOT_APPROVED,
        ),
    }
)
def test_what_ends_an_approval(case, expected):
    assert_decision(case(), *expected)


@table(
    {
        "a writer's, on the top": (
            given(pull(1), pull(2, reviews=OBJECTED)),
            Refuse,
            "refuses: `admin` requested changes on #2.",
        ),
        "a writer's, on a lower pull request": (
            given(pull(1, reviews=OBJECTED), pull(2)),
            Refuse,
            "refuses: `admin` requested changes on #1.",
        ),
        "a reader's": (given(pull(reviews=OBJECTED), writers={"reviewer"}), Land),
        "a reader's whom the rule names": (
            given(
                pull(reviews=OBJECTED), writers={"reviewer"}, rules=rule(approved_by=["admin", "reviewer"])
            ),
            Refuse,
            "refuses: `admin` requested changes on #1.",
        ),
        "one that its author's approval followed": (
            given(pull(reviews=reviews("reviewer CHANGES_REQUESTED", "reviewer APPROVED"))),
            Land,
        ),
        "one that followed its author's approval": (
            given(pull(reviews=reviews("reviewer APPROVED", "reviewer CHANGES_REQUESTED"))),
            Refuse,
            NOT_APPROVED,
            "refuses: `reviewer` requested changes on #1.",
        ),
    }
)
def test_which_request_for_changes_stops_the_stack(case, expected):
    assert_decision(case(), *expected)


def owned(code_owners, **facts):
    return given(code_owners=code_owners, branch_rules=[BranchRule(Kind.CODE_OWNERS)], **facts)


NO_OWNER = "refuses: #1 has no code owner's approval for `a.py`."


@table(
    {
        "its owner": (owned("*.py @reviewer"), Land),
        "another writer": (owned("*.py @admin"), Refuse, f"{NO_OWNER} ... review from `admin`."),
        "a file without an owner": (owned("*.md @admin"), Land),
        "a member of its team": (owned("* @demo/core", teams={"demo/core": {"reviewer"}}), Land),
        "an owner by address": (owned("* r@example.com", addresses={"r@example.com": "reviewer"}), Land),
        "a file saved as UTF-16": (
            owned("* @admin".encode("utf-16-le").decode()),
            Refuse,
            "refuses ... not UTF-8 text",
        ),
        "an owner whom GitHub does not know": (owned("* @left", unknown_owners={"left"}), Land),
        "an owner who is the author": (
            owned("* @author"),
            Refuse,
            f"{NO_OWNER} ... author is the only owner",
        ),
    }
)
def test_the_branch_can_require_a_code_owners_approval(case, expected):
    assert_decision(case(), *expected)
