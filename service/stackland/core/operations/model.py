"""An operation: a command other than `merge` that takes work in git or on GitHub."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from stackland.core.commands.model import CherryPick, OperationCommand

_TRIED_FOR = timedelta(hours=1)
_WAITS_FOR_A_LANDING = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class DeleteBranches:
    """The one operation that nobody asks for, and nobody is told of."""

    kind: Literal["clean-up"] = "clean-up"


Task = OperationCommand | DeleteBranches


@dataclass(frozen=True, slots=True)
class Move:
    """What a push does to one ref. None is a ref that does not exist."""

    old: str | None
    new: str | None


@dataclass(frozen=True, slots=True)
class Plan:
    """Recorded before a push, so that the worker which takes over can tell what became of it."""

    moves: Mapping[str, Move]
    pulls: Mapping[int, str] = field(default_factory=dict)  # the commit that it makes for each
    note: str = ""  # Markdown: the result
    bases: Mapping[int, str] = field(default_factory=dict)  # the new base branches of pull requests


@dataclass(frozen=True, slots=True)
class Operation:
    id: int
    pull: int  # for `label`, perhaps an issue
    task: Task
    requester: str
    by_writer: bool
    command_url: str
    accepted_at: datetime  # for a rebase, GitHub's time of the command, which a restore does not change
    deadline: datetime
    branch: str | None = None  # for a revert, which that branch's lander carries out
    request_id: int | None = None  # for the rebase of a `merge -r`
    plan: Plan | None = None
    failures: int = 0
    failing_since: datetime | None = None
    ended_at: datetime | None = None

    def is_hopeless(self, now: datetime) -> bool:
        return self.failing_since is not None and now >= self.failing_since + _TRIED_FOR


def patience(task: Task) -> timedelta:
    return _WAITS_FOR_A_LANDING if isinstance(task, CherryPick | DeleteBranches) else _TRIED_FOR


class Refusal(Exception):
    """The operation ends, and nothing has been pushed. The texts are Markdown."""

    def __init__(self, reason: str, next_step: str = "", commands: tuple[str, ...] = ()) -> None:
        super().__init__(reason)
        self.reason, self.next_step, self.commands = reason, next_step, commands
