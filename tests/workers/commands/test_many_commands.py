"""Many people comment at once."""

import pytest

from tests.support.world import BOT, NO_SUMMARIES
from tests.workers.commands.test_commands import reactions


@pytest.mark.also_scaled
def test_each_of_many_merges_is_acknowledged_at_once_and_they_land_in_order(world_without_bot):
    """Twelve, with the minute's writes cut to match, stand for thirty."""
    world = world_without_bot
    world.push_to_main(NO_SUMMARIES)
    pulls = [world.ready_pull() for _ in range(12)]
    world.start_bot(writes_per_minute=32)
    asked = pulls[::-2] + pulls[::2]

    comments = []
    for pull in asked[:6]:  # whose landings would use up the minute
        comments.append(pull.comment("@bot merge"))
    world.settle()
    world.sandbox.webhooks.hold()
    comments += [pull.comment("@bot merge") for pull in asked[6:]]
    world.sandbox.webhooks.release()
    world.settle()

    assert all(reactions(world, comment) == [(BOT, "+1")] for comment in comments)
    subjects = world.git("log", "--reverse", "--format=%s", "-12", "main").splitlines()
    assert [subject.rpartition(" ")[2] for subject in subjects] == [f"({pull})" for pull in asked]
    world.advance(minutes=1)
    world.advance(minutes=1)
    assert all(pull.replies("### Merged") for pull in pulls)
