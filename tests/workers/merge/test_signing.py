import shutil

import pytest

from tests.support.signing import is_signed_by, make_key
from tests.support.world import CONFIG

EMAIL = "merges@example.com"


@pytest.fixture
def key(tmp_path):
    return make_key(tmp_path)


@pytest.fixture
def bot_settings(key):
    return {"signing_key": str(key), "committer_email": EMAIL}


def test_every_kind_of_commit_that_the_bot_writes_is_signed(world, key):
    world.api("admin").post("git/refs", ref="refs/heads/release/1.0", sha=world.main())
    world.push_to_main({"later.py": "1\n"})  # or the stack might be meant for the release
    plain, landed = world.open_pull({"plain.py": "1\n"}), world.ready_pull({"landed.py": "1\n"})
    (stacked,) = world.submit_stack({"stacked.py": "1\n"})

    landed.merge()
    plain.ask("@bot rebase")
    stacked.ask("@bot rebase")
    landed.ask("@bot cherry-pick --onto release/1.0 -c docs")
    landed.ask('@bot revert -m "it broke the build" -c nosignal')

    written = world.git("rev-list", "--branches", "--fixed-strings", "--committer=stackland[bot]").split()
    assert len(written) == 7  # a rebased ghstack pull request has three branches
    assert all(is_signed_by(key, world.sandbox.git_dir(world.repo), sha) for sha in written)
    assert set(world.git("show", "-s", "--format=%ce", *written).split()) == {EMAIL}


def test_a_signed_candidate_is_rebuilt_to_the_commit_that_was_tested(world, key, bot_settings):
    world.push_to_main({CONFIG: "landing: queue\nqueue: {required_checks: [ci]}\n"})
    pull = world.ready_pull()
    pull.merge()
    tested = world.git("for-each-ref", "--format=%(objectname)", "refs/heads/stackland/queue")
    mirrors = world.runtime.settings.data_dir / "mirrors"
    world.stop_bot()
    shutil.rmtree(mirrors)
    world.start_bot(**bot_settings)

    world.api("ci").post("check-runs", name="ci", head_sha=tested, status="completed", conclusion="success")
    world.advance(seconds=30)

    assert world.main() == tested
    assert is_signed_by(key, world.sandbox.git_dir(world.repo), tested)
