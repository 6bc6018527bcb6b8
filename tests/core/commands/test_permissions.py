import re
from datetime import UTC, datetime

import pytest

from stackland.core.commands.model import (
    AddLabels,
    Cancel,
    CherryPick,
    Help,
    Merge,
    Mistake,
    Rebase,
    Refresh,
    Retry,
    Revert,
    RunTests,
    Status,
)
from stackland.core.commands.parsing import parse_command
from stackland.core.commands.permissions import permission_gate
from stackland.core.commands.usage import COMMANDS
from stackland.core.repos.pulls import GHOST, Medium, Post

EVERYONE, AUTHOR_AND_WRITERS, WRITERS = {"writer", "author", "stranger"}, {"writer", "author"}, {"writer"}


def gate(command, login, pull_author="author"):
    post = Post(Medium.COMMENT, 1, "node", 7, login, "", "", datetime(2026, 1, 1, tzinfo=UTC))
    return permission_gate(command, post, pull_author, is_writer=login == "writer")


@pytest.mark.parametrize(
    ("command", "allowed"),
    [
        (Help(), EVERYONE),
        (Mistake("There is no such command."), EVERYONE),
        (Status(), EVERYONE),
        (Refresh(), EVERYONE),
        (AddLabels(("bug",)), EVERYONE),
        (Merge(), AUTHOR_AND_WRITERS),
        (Merge(rebase_onto=""), AUTHOR_AND_WRITERS),
        (Cancel(), AUTHOR_AND_WRITERS),
        (Retry(), AUTHOR_AND_WRITERS),
        (RunTests(), AUTHOR_AND_WRITERS),
        (Rebase(), AUTHOR_AND_WRITERS),
        (Merge(force_reason="CI is down"), WRITERS),
        (Merge(ignore_current=True), WRITERS),
        (Merge(priority=True), WRITERS),
        (Revert("It broke CI", "nosignal"), WRITERS),
        (CherryPick("release/1", "critical"), WRITERS),
    ],
)
def test_who_may_give_a_command(command, allowed):
    assert {login for login in EVERYONE if gate(command, login) is None} == allowed


@pytest.mark.parametrize(("usage", "effect", "who"), COMMANDS)
def test_the_help_says_truly_who_may_give_a_command(usage, effect, who):
    example = re.sub(r" \[.*?\]", "", usage).replace('"reason"', '"a good reason"').replace("LABEL…", "bug")
    example = example.replace("CLASS", "nosignal" if usage.startswith("revert") else "critical")
    command = parse_command(f"@bot {example}", ["bot"])
    promised = {"Anyone": EVERYONE, "The": AUTHOR_AND_WRITERS, "Write": WRITERS}[re.match(r"\w+", who)[0]]

    assert not isinstance(command, Mistake)
    assert {login for login in EVERYONE if gate(command, login) is None} == promised


def test_a_command_without_a_rule_is_not_let_through():
    class Deploy:
        pass

    with pytest.raises(AssertionError):
        gate(Deploy(), "stranger")


def test_a_deleted_account_is_not_the_author_of_another_deleted_accounts_pull_request():
    assert "author or someone with write access" in gate(Merge(), GHOST, pull_author=GHOST).reason
