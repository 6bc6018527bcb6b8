"""A broken config is explained on the pull request, and never lets a merge through."""

from tests.support.world import CONFIG, RULES, rule

A = {"a.py": "a = 1\n"}
MISSPELT = rule() + "  aproved_by: [admin]\n"


def test_a_broken_config_on_the_trunk_blocks_even_a_force(world):
    pull = world.ready_pull(A)
    misnamed = {RULES: None, ".github/merge_rules.yml": rule()}
    switched_off = {".github/pytorch-probot.yml": "mergebot: false\n"}
    trunk = world.push_to_main({CONFIG: "# Ours\nstrict_approval: true\n", **misnamed, **switched_off})

    for reply in (pull.merge(), pull.force()):
        for part in ("Merge failed", f"{CONFIG}:2", "rename it", "turns merging off"):
            assert part in reply

    emptied = world.push_to_main({RULES: "", ".github/merge_rules.yml": None})
    assert "the file has no rules" in pull.force()  # an empty file is not a missing one
    assert world.commits_since(trunk) == [emptied]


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


def test_a_config_saved_on_windows_and_label_files_of_another_tool_block_no_merge(world):
    from_windows = rule().replace("\n", "\r\n").encode("utf-8-sig")
    another_tools = "version: 1\nlabels:\n- label: WIP\n  title: '^WIP:.*'\n"
    world.push_to_main({RULES: from_windows, ".github/labeler.yml": another_tools})

    world.ready_pull({".github/label_to_label.yml": "rules: [", **A}).merge()

    assert world.files() == A


def test_rules_that_change_during_the_wait_apply(world):
    pull = world.waiting_pull(A)

    world.push_to_main({RULES: rule(approved_by=["admin"])})
    world.settle()

    assert "Ask for a review from `admin`" in pull.last_reply()
