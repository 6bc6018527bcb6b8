from contextlib import closing
from datetime import timedelta

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from stackland.core.checks.results import CheckResult
from stackland.core.jobs import Job, JobKind
from stackland.core.repos.pulls import Review, ReviewState
from stackland.store.checks import checks, rollups
from stackland.store.db.database import Database
from stackland.store.jobs import jobs
from stackland.store.repos import reviews
from stackland.store.schema.tables import check_results


def catch_up(tx, repo, versions):
    for sha, rollup in rollups.compute(tx, repo.id, versions, 1).items():
        rollups.save(tx, repo.id, sha, versions[sha], rollup)


def test_a_result_during_a_roll_up_leaves_it_stale_and_a_span_is_recorded_once(database, repo):
    with database.write() as tx:
        ended = tx.now + timedelta(seconds=90)
        checks.add(
            tx, repo.id, [CheckResult("a", "test", None), CheckResult("a", "test", "success", at=ended)]
        )
        versions = rollups.stale(tx, repo.id, 10)
        computed = rollups.compute(tx, repo.id, versions, 1)["a"]
        checks.add(tx, repo.id, [CheckResult("a", "lint", "failure")])
        rollups.save(tx, repo.id, "a", versions["a"], computed)

        assert rollups.read(tx, repo.id, ["a"], 1).tallies["a"].failing == ("lint",)
        catch_up(tx, repo, rollups.stale(tx, repo.id, 10))
        assert rollups.stale(tx, repo.id, 10) == {}
        assert rollups.recorded_spans(tx, repo.id, ["test"]) == {"test": [90]}


def test_a_reader_redoes_a_long_log_only_for_the_commit_that_it_is_about(database, repo):
    with database.write() as tx:
        checks.add(tx, repo.id, [CheckResult("a", f"job {n}", "success") for n in range(401)])

        assert rollups.read(tx, repo.id, ["a"], 1).tallies["a"].total == 0
        assert rollups.read(tx, repo.id, ["a"], 1, exact="a").tallies["a"].total == 401


def test_a_late_webhook_does_not_undo_a_dismissal(database, repo):
    with database.write() as tx:
        for state in (ReviewState.DISMISSED, ReviewState.APPROVED):
            reviews.remember(tx, repo.id, 7, [Review(1, "reviewer", state, "a", tx.now)])

        assert [review.state for review in reviews.last_words(tx, repo.id, [7])[7]] == [ReviewState.DISMISSED]


def test_results_from_before_the_migration_get_rolled_up(database_url, clock):
    config = Config()
    config.set_main_option("script_location", "stackland_migrations:")
    with closing(Database(database_url, clock)) as database:
        with database.write() as tx:
            config.attributes["connection"] = tx.connection
            command.upgrade(config, "0003")
            tx.run(
                sa.text(
                    "INSERT INTO repositories (id, name, installation_id, private, default_branch, active, "
                    "config_stale) VALUES (1, 'demo/project', 1, FALSE, 'main', TRUE, FALSE)"
                )
            )
            row = {"repo_id": 1, "sha": "a", "job": "test", "family": "", "received_at": tx.now}
            tx.run(check_results.insert().values(**row, by_actions=False, read_afresh=False))

        database.migrate()

        with database.read() as tx:
            assert (rollups.stale(tx, 1, 10), jobs.ready(tx)) == ({"a": 1}, [Job(JobKind.ROLLUPS, 1)])
