"""What becomes of a pull request's live runs after a push, and which suites a `test` command starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from stackland.core.config import Suite
from stackland.core.suites.coverage import Member, is_concerned, tested_at
from stackland.core.suites.runs import RunState, SuiteRun, Target

NO_SUCH_SUITE = "The trunk has no such suite any more."


class Step(Enum):
    KEEP = auto()
    MOVE = auto()  # to the new head, which holds the same code
    RELEASE = auto()  # since a writer has accepted the fork's code


@dataclass(frozen=True, slots=True)
class CancelRun:
    reason: str


def review(
    run: SuiteRun,
    head: Target,
    places: Mapping[str, int | None],
    *,
    named_by_merge: bool,
    head_has_run: bool,
    accepted: bool,
) -> Step | CancelRun:
    """`places` says, for each of the trunk's suites, at which pull request this one is tested."""
    if run.suite.name not in places:
        return CancelRun(NO_SUCH_SUITE)
    if run.sha != head.sha:
        same_code = (run.tree, run.base) == (head.tree, head.base)
        if same_code and not run.from_fork and not head_has_run:
            return Step.MOVE
        return CancelRun(f"{head.sha} was pushed after it.")
    if places[run.suite.name] is None and not run.asked and not named_by_merge:
        return CancelRun("Its label was removed.")
    return Step.RELEASE if run.state is RunState.HELD and accepted else Step.KEEP


def asked_for(
    name: str | None, suites: Sequence[Suite], member: Member, members: Sequence[Member]
) -> list[Suite]:
    """A command that names no suite means those that the change touches, or that a label asks for."""
    if name:
        return [suite for suite in suites if suite.name == name]
    return [
        suite
        for suite in suites
        if is_concerned(suite, member, members) or tested_at(suite, member, members) == member.number
    ]
