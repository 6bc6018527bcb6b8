"""Logs that an earlier release read, and whose failures have other signatures now."""

from importlib import import_module

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from stackland.store.schema.tables import evidence
from tests.support.ci_logs import pytest_log
from tests.support.verdicts import A, failing_pull, section, trunk_ran

OUT_OF_MEMORY = "RuntimeError: CUDA out of memory. Tried to allocate {}."


def upgrade_from_signatures_without_sizes(world):
    with world.runtime.database.write() as tx:
        rows = tx.run(evidence.select()).all()
        assert len(rows) == 2  # the trunk's log and the pull request's
        for row in rows:
            row.found["reading"]["tests"][0]["signature"] = OUT_OF_MEMORY.format("<size>")
            tx.run(evidence.update().where(evidence.c.check_key == row.check_key).values(found=row.found))
        with Operations.context(MigrationContext.configure(tx.connection)):
            import_module("stackland_migrations.versions.0012_signatures").upgrade()


@pytest.mark.parametrize(("size", "lands"), [("2.00 GiB", True), ("200.00 GiB", False)])
def test_both_logs_are_read_again_before_a_failure_is_excused(world, size, lands):
    trunk_ran(world, pytest_log(test_add=OUT_OF_MEMORY.format("2.00 GiB")))
    pull = failing_pull(world, pytest_log(test_add=OUT_OF_MEMORY.format(size)))
    assert section(world, pull)
    upgrade_from_signatures_without_sizes(world)

    reply = pull.merge()

    assert ("BROKEN TRUNK" if lands else "Merge failed") in reply
    assert (world.files() == A) == lands
