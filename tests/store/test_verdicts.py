"""A verdict can excuse a failure, so it counts only for the head or the candidate that it was made on."""

from dataclasses import replace
from datetime import timedelta

from stackland.core.merge.requests import Landing
from stackland.core.queue.model import Start
from stackland.core.queue.records import Ending, Part
from stackland.core.repos.commits import Change, Person, Pick, Signature
from stackland.core.repos.pulls import PullSummary
from stackland.core.summary.model import Health
from stackland.core.triage.verdicts import Category, Verdict, Verdicts
from stackland.store import retention, summaries
from stackland.store.queue import queue_candidates
from stackland.store.repos import pulls
from stackland.store.triage import verdicts

BASE, HEAD, LATER = "a" * 40, "b" * 40, "c" * 40
EXCUSE = {"a job": Verdict(Category.FLAKY, "#9 disables it.", rests_on=(3,))}


def add_candidate(tx, repo, by_check):
    """Its commit is the very head of #7."""
    signed = Signature(Person("author", "author@example.com"), tx.now)
    landing = Landing(7, Pick(Change(BASE, HEAD), "A change", signed, signed), HEAD, ())
    candidate = queue_candidates.add(tx, repo.id, "main", BASE, (Part(1, (landing,)),), Start(()))
    verdicts.save_for_candidate(tx, repo.id, candidate, by_check)
    return candidate


def test_verdicts_count_only_for_their_own_pull_request_and_head(database, repo):
    with database.write() as tx:
        verdicts.save_for_pull(tx, repo.id, 7, HEAD, EXCUSE)

        found = verdicts.of_pulls(tx, repo.id, {7: HEAD, 8: HEAD})
        assert found == {7: Verdicts(EXCUSE, tx.now, 1), 8: Verdicts()}
        assert verdicts.of_pulls(tx, repo.id, {7: LATER}) == {7: Verdicts()}
        assert verdicts.of_pulls(tx, repo.id + 1, {7: HEAD}) == {7: Verdicts()}


def test_the_revision_keeps_rising_when_a_head_comes_back(database, repo):
    with database.write() as tx:
        for head in (HEAD, LATER, HEAD):
            verdicts.save_for_pull(tx, repo.id, 7, head, EXCUSE)

        assert verdicts.of_pulls(tx, repo.id, {7: HEAD})[7].revision == 3


def test_candidates_on_one_commit_share_no_verdicts(database, repo):
    with database.write() as tx:
        excused, other = add_candidate(tx, repo, EXCUSE), add_candidate(tx, repo, {})

        found = verdicts.of_candidates(tx, [excused.id, other.id])
        assert (found[excused.id].by_check, found[other.id].by_check) == (EXCUSE, {})
        assert verdicts.of_pulls(tx, repo.id, {7: HEAD}) == {7: Verdicts()}


def test_a_candidates_verdicts_expire_when_it_stands_on_a_newer_trunk(database, repo):
    with database.write() as tx:
        excused, clean = add_candidate(tx, repo, EXCUSE), add_candidate(tx, repo, {})
        for candidate in (excused, clean):
            queue_candidates.save(tx, repo.id, candidate, replace(candidate, stands_on=LATER))

        expired = verdicts.of_candidate(tx, excused.id)
        assert (expired.by_check, expired.is_fresh(tx.now, tx.now)) == (EXCUSE, False)
        assert verdicts.of_candidate(tx, clean.id).is_fresh(tx.now, tx.now)


def test_a_candidates_verdicts_are_deleted_with_it(database, repo):
    (rule,) = (rule for rule in retention.RULES if rule.table.name == "queue_candidates")
    with database.write() as tx:
        old, live = add_candidate(tx, repo, EXCUSE), add_candidate(tx, repo, EXCUSE)
        queue_candidates.save(tx, repo.id, old, replace(old, ending=Ending.DROPPED, swept_at=tx.now))

        before = tx.now + timedelta(days=1)
        retention.delete_some(tx, rule, before, retention.find(tx, rule, before, None))

        found = verdicts.of_candidates(tx, [old.id, live.id])
        assert (found[old.id], found[live.id].by_check) == (Verdicts(), EXCUSE)


def test_new_evidence_concerns_only_pull_requests_that_were_judged_lately(database, repo):
    with database.write() as tx:
        for number, hours, by_check in ((1, 25, EXCUSE), (2, 2, EXCUSE), (3, 1, {})):
            pulls.remember(tx, repo.id, [PullSummary(number, "A change", "author", HEAD, tx.now)])
            stored = summaries.StoredSummary(number, HEAD, tx.now, BASE, health=Health.PENDING)
            summaries.save(tx, repo.id, stored)
            earlier = replace(tx, now=tx.now - timedelta(hours=hours))
            verdicts.save_for_pull(earlier, repo.id, number, HEAD, by_check)

        assert sorted(summaries.with_failures(tx, repo.id)) == [2, 3]
        assert summaries.with_failures(tx, repo.id, BASE) == [2]
        assert summaries.recent(tx, repo.id, timedelta(days=2), 2) == [3, 2]
