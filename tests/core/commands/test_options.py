import pytest

from stackland.core.commands.model import AddLabels, CherryPick, Help, Merge, Mistake, Rebase, Revert
from stackland.core.commands.parsing import parse_command


def parse(text):
    return parse_command(f"@bot {text}", ["bot"])


@pytest.mark.parametrize(
    ("text", "command"),
    [
        ('revert -m "broke trunk" -c nosignal', Revert("broke trunk", "nosignal")),
        ("Revert —message “it’s -c slow” –c=LandRace.", Revert("it’s -c slow", "landrace")),
        (
            "revert -c weird -m breaks -O2 builds, doesn't it",
            Revert("breaks -O2 builds, doesn't it", "weird"),
        ),
        ("revert -m 'the runner's disks' -c \"ghfirst\"\r\nThanks", Revert("the runner's disks", "ghfirst")),
        ('revert -m "two\nlines here" -c weird', Revert("two lines here", "weird")),
        ('revert -m "flaky" -c weird', Revert("flaky", "weird")),
        ("revert -m=x1 -c no-signal", Revert("x1", "nosignal")),
        ("cherry-pick --onto release/2.5 -c docs", CherryPick("release/2.5", "docs")),
        (
            "cherry-pick -c critical —into `release/2.5` --fixes #12.",
            CherryPick("release/2.5", "critical", "#12"),
        ),
        (
            'cherry-pick --onto v1 --fixes "https://x.test/a/b/issues/7" -c regression',
            CherryPick("v1", "regression", "https://x.test/a/b/issues/7"),
        ),
        ("rebase.", Rebase()),
        ("rebase -s", Rebase("viable/strict")),
        ("rebase --branch “release/2.5”", Rebase("release/2.5")),
        ("merge -r", Merge(rebase_onto="")),
        ("merge —rebase main.", Merge(rebase_onto="main")),
        ("merge -r -i", Merge(ignore_current=True, rebase_onto="")),
        ("merge -i -r my-branch", Merge(ignore_current=True, rebase_onto="my-branch")),
        ('merge -f "lint is down" -r "main"', Merge("lint is down", rebase_onto="main")),
        ("merge -r main -f lint is down", Merge("lint is down", rebase_onto="main")),
        ('merge -f "use -r main"', Merge("use -r main")),
        (
            "label “topic: not user facing”, bug 'it works'",
            AddLabels(("topic: not user facing", "bug", "it works")),
        ),
        ("label module: dynamo", AddLabels(("module:", "dynamo"))),
        ("revert --help", Help()),
    ],
)
def test_commands_as_people_type_them(text, command):
    assert parse(text) == command


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("revert", "needs a reason"),
        ("revert broke trunk", "needs its flag"),
        ('revert -m "broke trunk"', "`nosignal`"),
        ('revert -m "broke trunk" -c wierd', "`weird` is the closest"),
        ('revert -m "a b" -m "c d" -c weird', "twice"),
        ("cherry-pick -c docs", "needs a branch"),
        ("cherry-pick --onto a..b -c docs", "needs a branch"),
        ("cherry-pick --onto v1 -c docs --fixes soon", "one issue"),
        ("cherrypick --onto v1 -c docs", "not a command"),
        ("rebase main", "needs its flag"),
        ("rebase -b --upload-pack=x", "one branch"),
        ("rebase -x", "no such flag"),
        ("merge -r main please", "`-r` goes right after"),
        ("merge -f -r lint is down", "`-r` goes right after"),
        ("label", "takes from 1"),
    ],
)
def test_a_mistake_names_its_cause_and_suggests_a_command_that_parses(text, cause):
    mistake = parse(text)

    assert cause in mistake.problem
    assert not isinstance(parse(mistake.suggestion), Mistake)
