"""Whatever would merge a file that is over the limit is refused, with the cause."""

import pytest

from stackland.core.repos.commits import MAX_MERGED_MIB
from stackland.git import merger
from tests.git.repos import numbered

CAUSE = f"in `big.txt` (the bot merges no file over {MAX_MERGED_MIB} MiB that both sides have changed)"


@pytest.fixture
def pull(world, monkeypatch):
    """It edits the first line of a large file."""
    monkeypatch.setattr(merger, "MAX_MERGED_BYTES", 100)
    world.push_to_main({"big.txt": numbered()})
    return world.ready_pull({"big.txt": numbered(_0="first")})


def test_merge_and_rebase_are_refused_when_the_trunk_has_edited_it_too(world, pull):
    trunk, head = world.push_to_main({"big.txt": numbered(_19="last")}), pull.head

    assert CAUSE in pull.merge()
    assert CAUSE in pull.ask("@bot rebase -b main")
    assert (world.main(), pull.head) == (trunk, head)


def test_it_lands_alone_but_is_not_reverted_after_a_later_edit(world, pull):
    assert "Merged" in pull.merge()
    trunk = world.push_to_main({"big.txt": numbered(_0="first", _19="last")})

    assert CAUSE in pull.ask('@bot revert -m "it breaks the build" -c nosignal')
    assert world.main() == trunk
