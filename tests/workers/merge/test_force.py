"""`merge -f`: what it skips, what it never skips, and the record that it leaves."""

from stackland.store.schema.tables import audit
from tests.support.world import RULES, rule

A, B = {"a.py": "a = 1\n"}, {"b.py": "b = 1\n"}


def trailers(world, pull, key):
    return world.git("log", "-1", f"--format=%(trailers:key={key},valueonly)", *pull.landings()).splitlines()


def test_a_force_records_who_why_and_exactly_what_it_skipped(world):
    ordinary = world.ready_pull({"c.py": "c = 1\n"})
    ordinary.merge()
    before = world.files()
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
    assert world.files() == before | A | B
    (started,) = b.replies("Merge started")
    with world.runtime.database.read() as tx:
        rows = {row.pull: row for row in tx.run(audit.select())}
    assert (len(ordinary.landings()), trailers(world, ordinary, "Forced-by")) == (1, [])
    assert rows.keys() == {a.number, b.number}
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


def test_a_force_needs_write_access_and_a_reason_and_a_waiver_needs_write_access(world):
    pull = world.ready_pull(A, fork=True)

    for command in ('@bot merge -f "the trunk is on fire"', "@bot merge -i"):
        reply = pull.ask(command, by="outsider")
        assert "Merge failed" in reply
        assert "needs write access" in reply
    for command in ("@bot merge -f", '@bot merge -f "urgent"'):
        reply = pull.ask(command, by="reviewer")
        assert "Merge failed" in reply
        assert "Reason:" in reply
    assert world.files() == {}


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


def test_a_force_replaces_a_waiting_merge_and_its_reason_stays_text(world):
    reason = "<b>now</b> @admin `$(touch x)` [a](https://example.com) it’s bad"
    pull = world.waiting_pull(A)

    pull.ask(f"@bot merge —force “{reason}”", by="reviewer")

    assert (len(pull.replies("replaced it")), pull.labels) == (1, {"Merged"})
    assert trailers(world, pull, "Forced-by") == ["reviewer"]
    assert trailers(world, pull, "Force-reason") == [reason]
    assert f"`` {reason} ``" in pull.last_reply()
    page = world.page(f"/{world.repo}/pull/{pull.number}").text
    assert "&lt;b&gt;now&lt;/b&gt;" in page
    assert "<b>" not in page
