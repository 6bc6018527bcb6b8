"""A repository that GitHub calls public, but does not show to everyone."""

import pytest

from stackland.core.jobs import Job, JobKind
from stackland.store.jobs import jobs
from stackland.store.repos import repos
from tests.support.visitors import visitor


def test_a_server_in_private_mode_shows_its_public_repositories_only_to_its_users(world):
    world.sandbox.faults.private_mode = True
    stranger = visitor(world)

    assert stranger.status(world.repo) == 404
    assert world.repo not in stranger.get("/").text + stranger.get("/api/v1/repos").text
    assert visitor(world, "outsider").status(world.repo) == 200
    assert visitor(world, token=world.tokens["outsider"]).status(world.repo) == 200

    world.sandbox.faults.private_mode = False
    world.advance(minutes=2)
    assert stranger.status(world.repo) == 200

    world.advance(hours=2)
    world.sandbox.faults.fail("GET", f"/repos/{world.repo}$")
    assert stranger.status(world.repo) == 200, "the last answer stands while GitHub gives none"


def test_a_poll_shows_nothing_that_came_after_the_repository_turned_private(world):
    assert visitor(world).status(world.repo) == 200
    world.sandbox.webhooks.drop()
    world.advance(minutes=5)  # so that the list of repositories has just been read
    world.api("admin").patch("", private=True)
    world.open_pull({"secret.py": "1\n"})

    world.advance(minutes=1)

    assert visitor(world).status(world.repo) == 404


def rename_a_pull(world, pull):
    pull.edit(title="The secret")


def push_to_the_trunk(world, _):
    world.push_to_main({"secret.py": "1\n"}, "The secret")


def announce_an_outage(world, _):
    world.api("admin").post("issues", title="The secret", labels=["ci: sev"])


@pytest.mark.parametrize(
    ("act", "kind"),
    [
        (rename_a_pull, JobKind.RESYNC),
        (push_to_the_trunk, JobKind.TRUNK),
        (announce_an_outage, JobKind.CI_ISSUES),
    ],
)
def test_whatever_job_learns_something_after_a_lost_webhook_hides_the_repository(world, act, kind):
    pull, stranger = world.waiting_pull(), visitor(world)
    assert stranger.status(world.repo) == 200
    world.sandbox.webhooks.drop()
    world.api("admin").patch("", private=True)
    act(world, pull)

    with world.runtime.database.write() as tx:
        jobs.schedule(tx, Job(kind, repos.active(tx)[0].id))
    world.settle()

    assert stranger.status(world.repo) == 404
