"""Which pull requests of a stack run which suites."""

from collections.abc import Sequence
from dataclasses import dataclass

from stackland.core.config import Suite
from stackland.core.suites.selection import is_touched


@dataclass(frozen=True, slots=True)
class Member:
    number: int
    paths: frozenset[str]  # that it changes. Those of the members below it count too.
    labels: tuple[str, ...] = ()
    below: frozenset[int] = frozenset()  # the members whose present code its head holds
    named: bool = False  # by a `merge`


def is_concerned(suite: Suite, member: Member, members: Sequence[Member]) -> bool:
    paths = member.paths.union(*(other.paths for other in members if other.number in member.below))
    return is_touched(suite, sorted(paths))


def is_labelled(suite: Suite, labels: Sequence[str]) -> bool:
    return f"ciflow/{suite.name}".lower() in map(str.lower, labels)


def tested_at(suite: Suite, member: Member, members: Sequence[Member]) -> int | None:
    """The pull request whose run speaks for this one, which may be itself. None if it needs no run."""
    if is_labelled(suite, member.labels):
        return member.number
    if not is_concerned(suite, member, members):
        return None
    if suite.trigger.every_pull or member.named:
        return member.number
    above = [other for other in members if member.number in other.below]
    return max(above, key=lambda other: (len(other.below), other.number), default=member).number
