"""What ingest and the lander's last look at the deliveries have to agree on."""

from collections.abc import Iterator

from stackland.github.events import Event
from stackland.store.db import changes
from stackland.store.jobs import deliveries

UNUSABLE = (KeyError, TypeError, ValueError, AttributeError, OverflowError, *deliveries.BAD_VALUE)


def gate_topics(event: Event) -> Iterator[str]:
    """What it may have changed for the worse, apart from checks and commands. An approval closes no gate."""
    if event.repo is None:
        return
    if event.pull and event.pull_may_differ and not event.approval:
        yield changes.gates(event.repo.id, event.pull.number)
    if event.pushed_branch:
        yield changes.branch(event.repo.id, event.pushed_branch)
    if event.freezes:
        yield changes.freeze(event.repo.id)
