"""`merge -f`: what it skips, what it never skips, and the record that it leaves."""

import pytest

from stackland.store.schema.tables import audit
from tests.support.world import CONFIG, RULES, rule

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}
INTERNAL = "Meta Internal-Only Changes Check"


def trailers(world, pull, key):
    return world.git("log", "-1", f"--format=%(trailers:key={key},valueonly)", *pull.landings()).splitlines()


def test_a_force_records_who_why_and_exactly_what_it_skipped(world):
    world.push_to_main({RULES: rule(checks=["docs"])})
    a, b = world.submit_stack(A, B)
    world.approve(a, b)
    a.check("docs")
    a.review("REQUEST_CHANGES", by="admin")
    b.check("lint", "failure")
    b.check("gpu", None)

    b.force("the release is today", by="reviewer")

    skipped = {
        a: ["changes requested by admin"],
        b: ["check gpu (pending)", "check lint (failure)", "check docs (required, not started)"],
    }
    assert world.files() == A | B
    (started,) = b.replies("Merge started")
    with world.runtime.database.read() as tx:
        rows = {row.pull: row for row in tx.run(audit.select())}
    for pull, items in skipped.items():
        assert trailers(world, pull, "Forced-by") == ["reviewer"]
        assert trailers(world, pull, "Force-reason") == ["the release is today"]
        assert trailers(world, pull, "Force-skipped") == items
        row = rows[pull.number]
        assert (row.actor, row.reason, row.skipped, [row.sha]) == (
            "reviewer",
            "the release is today",
            items,
            pull.landings(),
        )
        for part in ("@reviewer", "the release is today", *items):
            assert part in started
            assert part in pull.last_reply()


def test_an_ordinary_merge_leaves_no_audit_record(world):
    pull = world.ready_pull(A)

    pull.merge()

    assert trailers(world, pull, "Forced-by") == []
    with world.runtime.database.read() as tx:
        assert tx.run(audit.select()).all() == []


def test_a_force_needs_write_access_even_from_the_author(world):
    pull = world.ready_pull(A, fork=True)

    reply = pull.force(by="outsider")

    assert "Merge failed" in reply
    assert "write access" in reply
    assert world.files() == {}


def test_a_force_needs_a_reason_of_two_words(world):
    pull = world.ready_pull(A)

    for command in ("@bot merge -f", '@bot merge -f "urgent"'):
        reply = pull.ask(command)
        assert "Merge failed" in reply
        assert "Reason:" in reply
    assert world.files() == {}


def test_a_force_never_skips_approval_a_draft_or_a_conflict(world):
    pull = world.open_pull(A, draft=True)
    trunk = world.push_to_main({"a.py": "a = 2\n"})

    reply = pull.force(by="admin")

    for blocker in ("is not approved", "is a draft", "conflicts"):
        assert blocker in reply
    assert world.main() == trunk


def test_a_force_needs_no_check_to_have_reported(world):
    pull = world.ready_pull(A, green=False)

    pull.force()

    assert trailers(world, pull, "Force-skipped") == ["no check reported"]


def test_a_force_waits_for_the_cla(world):
    world.push_to_main({RULES: rule(checks=["EasyCLA", "lint"])})
    pull = world.ready_pull(A)

    assert "`EasyCLA` has not started" in pull.force()
    pull.status("EasyCLA", "failure")
    world.settle()
    assert "A forced merge does not skip it" in pull.last_reply()
    assert world.files() == {}

    pull.status("EasyCLA", "success")
    world.settle()
    assert trailers(world, pull, "Force-skipped") == ["check lint (required, not started)"]
    assert "check lint" in pull.last_reply()


@pytest.mark.parametrize(
    ("body", "conclusion", "lands"),
    [
        ("Differential Revision: D12345", "failure", False),
        ("Differential Revision: [D12345](https://example.com/D12345)", "neutral", False),
        ("Differential Revision: D12345", "success", True),
        ("No internal twin.", "failure", True),
    ],
)
def test_the_internal_changes_check_is_hard_with_a_differential_revision(world, body, conclusion, lands):
    pull = world.ready_pull(A, body=body)
    pull.check(INTERNAL, conclusion)

    pull.force()

    assert world.files() == (A if lands else {})


def test_hard_checks_are_configurable(world):
    world.push_to_main({CONFIG: "force:\n  hard_checks: [licence]\n"})
    pull = world.ready_pull(A)
    pull.check("licence scan", "failure")
    pull.check("EasyCLA", "failure")

    reply = pull.force()

    assert "`licence scan`" in reply
    assert "EasyCLA" not in reply
    assert world.files() == {}


def test_a_force_replaces_a_waiting_merge(world):
    pull = world.waiting_pull(A)

    pull.force(by="reviewer")

    assert trailers(world, pull, "Forced-by") == ["reviewer"]
    assert len(pull.replies("replaced it")) == 1
    assert pull.labels == {"Merged"}


def test_a_reason_stays_text(world):
    reason = "<b>now</b> @admin `$(touch x)` [a](https://example.com) it’s bad"
    pull = world.ready_pull(A)

    pull.ask(f"@bot merge —force “{reason}”")

    assert trailers(world, pull, "Force-reason") == [reason]
    assert f"`` {reason} ``" in pull.last_reply()
    page = world.page(f"/{world.repo}/pull/{pull.number}").text
    assert "&lt;b&gt;now&lt;/b&gt;" in page
    assert "<b>" not in page
