"""Finds out whether a check came from the App that it is pinned to, when GitHub does not name its App."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from stackland.core.config.policy import RequiredCheck
from stackland.core.repos.pulls import Pull
from stackland.github.repository import RepoClient
from stackland.github.transport import at_once


def with_hidden_runs(
    github: RepoClient, needs: Iterable[RequiredCheck], pulls: Sequence[Pull]
) -> tuple[RequiredCheck, ...]:
    """Makes no call unless a pinned name was reported by a hidden App."""

    def resolve(need: RequiredCheck) -> RequiredCheck:
        heads = [
            pull.head
            for pull in pulls
            if need.app_id and any(c.job == need.name and c.run_id and not c.app_id for c in pull.checks)
        ]
        found = at_once([partial(github.ci.run_ids, h, need.name, need.app_id) for h in heads])
        return replace(need, run_ids=frozenset().union(*found)) if heads else need

    return tuple(map(resolve, needs))
