"""A broken config is explained on the pull request, and never lets a merge through."""

import pytest

from tests.support.world import CONFIG, RULES, rule

A = {"a.py": "a = 1\n"}
MISSPELT = rule() + "  aproved_by: [admin]\n"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({RULES: MISSPELT}, f"{RULES}:5"),
        ({RULES: "- name: [unclosed\n"}, RULES),
        ({RULES: ""}, RULES),
        ({RULES: None, ".github/merge_rules.yml": rule()}, "rename it"),
        ({CONFIG: "# Ours\nstrict_approval: true\n"}, f"{CONFIG}:2"),
        ({".github/pytorch-probot.yml": "mergebot: false\n"}, "turns merging off"),
    ],
    ids=["unknown key", "not YAML", "empty", "misnamed", "bot config", "switched off"],
)
def test_a_broken_config_on_the_trunk_blocks_even_a_force(world, files, problem):
    pull = world.ready_pull(A)
    trunk = world.push_to_main(files)

    for reply in (pull.merge(), pull.force()):
        assert "Merge failed" in reply
        assert problem in reply
    assert world.main() == trunk


def test_a_pull_that_would_break_the_config_is_told_at_once_and_cannot_land(world):
    pull = world.ready_pull({RULES: MISSPELT})
    trunk = world.main()
    world.settle()
    assert f"{RULES}:5" in pull.last_reply()

    assert f"would break the bot's config: `{RULES}:5" in pull.force()
    assert world.main() == trunk

    pull.push({RULES: rule(approved_by=["reviewer", "admin"])})
    pull.check()
    world.settle()
    assert "valid now" in pull.replies()[0]
    pull.merge()
    assert world.commits_since(trunk) == pull.landings() != []


def test_a_config_saved_on_windows_reads_like_a_clean_one(world):
    world.push_to_main({RULES: rule().replace("\n", "\r\n").encode("utf-8-sig")})

    world.ready_pull(A).merge()

    assert world.files() == A


def test_rules_that_change_during_the_wait_apply(world):
    pull = world.waiting_pull(A)

    world.push_to_main({RULES: rule(approved_by=["admin"])})
    world.settle()

    assert "Ask for a review from `admin`" in pull.last_reply()
