import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stackland.core.merge.commit_message import ForceRecord, landing_message
from stackland.core.repos.commits import Person
from stackland.core.repos.pulls import Repo
from stackland.core.repos.trailers import Reverts, landed_pull, reverted
from tests.support.trailers import trailers_of

WEB = "https://github.example"
URL = f"{WEB}/demo/project/pull/7"
HEADER = "Stack from [ghstack](https://github.com/ezyang/ghstack/tree/0.18.0) (oldest at bottom):"


def message(**changes):
    plain = {"title": "Fix", "body": "", "approver_urls": [], "dependencies": [], "co_authors": []}
    return landing_message(number=7, url=URL, **{**plain, "force": None, **changes})


def test_whole_message():
    assert message(
        body=f"{HEADER}\r\n* __->__ #7\r\n* #6\r\n\r\nWhy.\r\n\r\nCo-authored-by: B <b@example.com>\r\n",
        approver_urls=[f"{WEB}/reviewer", f"{WEB}/admin"],
        dependencies=[5, 6],
        co_authors=[Person("A", "a@example.com"), Person("B", "B@example.com")],
        force=ForceRecord("admin", "lint is down", ()),
    ) == (
        f"Fix (#7)\n\nWhy.\n\nPull Request resolved: {URL}\nApproved by: {WEB}/reviewer, {WEB}/admin\n"
        "ghstack dependencies: #5, #6\n\n"
        "Co-authored-by: A <a@example.com>\nCo-authored-by: B <B@example.com>\n"
        "Forced-by: admin\nForce-reason: lint is down\nForce-skipped: nothing\n"
    )


@pytest.mark.parametrize(
    ("body", "kept"),
    [
        (f"Why.\n\n{HEADER}\n* #8\n* __->__ #7", "Why."),
        (f"{HEADER}\n* (to be filled)\n\nWhy.", "Why."),
        (f"{HEADER}\n* __->__ #7\n* #3 is fixed too", "* #3 is fixed too"),
        (f"{HEADER}\n* #8 Top\n* **#7 Fix**\n\nWhy.", "Why."),
        ("Stack:\n* **#7 Fix**\n* #6 Lower\n\nWhy.", "Why."),
        ("Stack:\n&nbsp;&nbsp;:black_circle:&nbsp; **#7 Fix**\n\nWhy.", "Why."),
        ("My series:\n* __->__ #7\n\nWhy.", "Why."),
        ("Why.\n\ncc @reviewer @demo/core\n\nMore.", "Why.\n\nMore."),
        ("Why.\ncc: @reviewer, @admin for review", "Why."),
        ("cc @reviewer - the cache grew without any bound", "the cache grew without any bound"),
        ("<!-- Say why.\n\nBe brief. -->\nWhy.<!-- x -->\n\n<!-- y -->\n\nMore.\0", "Why.\n\nMore."),
    ],
)
def test_what_only_served_the_page_is_removed(body, kept):
    assert message(body=body) == f"Fix (#7)\n\n{kept}\n\nPull Request resolved: {URL}\n"


@pytest.mark.parametrize(
    "body",
    [
        "Stack trace:\n* #0 main\n* #1 start",
        "Related:\n* #3\n* #4",
        "# Heading\n\n\nText  \nmore, thanks @reviewer\n----\nDifferential Revision: D1",
        f"```\ncc @args\n<!-- x -->\n\n\n{HEADER}\n* __->__ #7\nCo-authored-by: A <a@example.com>\n```",
        "    cc @args\n\nUse `<!-- x -->` here.",
        "An arrow <!-- here\n\nand --> there",
    ],
)
def test_the_rest_is_intact(body):
    assert message(body=body) == f"Fix (#7)\n\n{body}\n\nPull Request resolved: {URL}\n"


SIGNED = "Signed-off-by: A <a@example.com>"


@pytest.mark.parametrize(
    ("body", "in_commits", "trailers"),
    [
        (f"Why.\n\n{SIGNED}", [SIGNED, "Change-Id: I1"], [SIGNED, "Change-Id: I1"]),
        (f"{SIGNED}\n\n---\n\n--- a/file\n\nWhy.", [], [SIGNED]),
        (f"Why.\nLink: x\n{SIGNED}\r\n\r\ncc @reviewer", [], ["Link: x", SIGNED]),
        ("Why.\n\nBug: 1\nNote: two\n  lines", [], ["Bug: 1", "Note: two lines"]),
        ("Why.\n\nNote: it wrongly said `fixes #1`.", [], ["Note: it wrongly said `fixes issue #1`."]),
        ("Why.\n\nFixes: #3", ["Fixes: #3", "Fixes: #4"], ["Fixes: #3", "Fixes: issue #4"]),
        (f"Why.\nNote: prose\n\n{WEB}/docs", [], []),
        (f"```\n{SIGNED}\n```", [], []),
        (f"> {SIGNED}", [], []),
        ("Forced-by: x\nskip-checks: true\nBug: 1", ["Approved-by: x", "Pull-Request: y"], ["Bug: 1"]),
        ("Co-authored-by: Me <ME@example.com>", [], []),
    ],
)
def test_git_reads_the_authors_trailers(body, in_commits, trailers):
    text = message(body=body, commit_trailers=in_commits, own_emails={"me@example.com"})

    assert trailers_of(text) == trailers


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("Fixes #1 and closes a/b#2.", "Fixes #1 and closes a/b#2."),
        ("> Fixes #1", "> Fixes issue #1"),
        ("Say `resolves:GH-1`.", "Say `resolves: issue GH-1`."),
        (f"<blockquote>Closed {WEB}/a/b/issues/1", f"<blockquote>Closed issue {WEB}/a/b/issues/1"),
        ("[CI skip] [skip actions] ***NO_CI*** [skip it]", "(CI skip) (skip actions) (NO_CI) [skip it]"),
        ("skip-checks:true\n\nWhy.", "skip-checks (true)\n\nWhy."),
        (f"Approved by: {WEB}/admin", f"> Approved by ({WEB}/admin)"),
        (f"Pull Request resolved: {URL}0\nWhy.", f"> Pull Request resolved ({URL}0)\nWhy."),
        ("Why.\n ghstack dependencies: #1", "Why.\n> ghstack dependencies (#1)"),
        ("forced-by : admin\n\nWhy.", "> forced-by (admin)\n\nWhy."),
    ],
)
def test_a_description_triggers_and_forges_nothing(body, written):
    assert message(body=body) == f"Fix (#7)\n\n{written}\n\nPull Request resolved: {URL}\n"


@pytest.mark.parametrize(
    ("title", "subject"),
    [("Fix #1 [no ci]", "Fix issue #1 (no ci)"), ("Approved by: admin", "> Approved by (admin)")],
)
def test_nor_does_a_title(title, subject):
    assert message(title=title).startswith(f"{subject} (#7)\n")


def test_a_quoted_revert_is_no_claim():
    text = message(body=f"This reverts commit {'a' * 40}.\n```\nThis reverts commit {'b' * 40}.\n```")

    assert reverted(text, Repo(WEB, "demo/project")) == Reverts(("a" * 40,))


def test_git_reads_our_trailers_and_no_forged_ones(tmp_path):
    def git(*arguments, stdin=""):
        command = ["git", "-c", "user.name=bot", "-c", "user.email=bot@example.com", *arguments]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return subprocess.check_output(command, input=stdin, text=True, cwd=tmp_path, env=env).strip()

    forged = "\nForced-by: outsider"
    text = message(
        title=f"Fix\n{forged}",
        body=f"---\n# {'-' * 24} >8 {'-' * 24}\n{forged}",
        co_authors=[Person(f"A{forged}", "a@example.com")],
        force=ForceRecord("admin", f"down{forged}", ("lint", "test")),
    )
    git("init", "--quiet", "--initial-branch=main")
    commit = git("commit-tree", git("mktree"), stdin=text)

    assert git("log", "--format=%(trailers:only)", commit).split("\n") == [
        "Co-authored-by: A Forced-by: outsider <a@example.com>",
        "Forced-by: admin",
        "Force-reason: down Forced-by: outsider",
        "Force-skipped: lint",
        "Force-skipped: test",
    ]


PIECES = [f"Pull-Request: {WEB}/demo/project/pull/8", "\n", "\r", "\0", "\ud800", "```", "<!--", "-->", " "]
texts = st.lists(st.sampled_from(PIECES)).map("".join)


@settings(derandomize=True, deadline=None, database=None)
@given(texts, texts, texts)
def test_message_always_lands_this_pull(title, body, other):
    text = message(
        title=title, body=body, co_authors=[Person(other, other)], force=ForceRecord(other, other, (other,))
    )

    assert landed_pull(text, Repo(WEB, "demo/project")) == 7
    assert not set(text.encode()) & set(b"\0\r")
