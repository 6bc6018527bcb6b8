"""The rules about commands other than `merge`."""

from collections import Counter
from collections.abc import Iterator

from .actions import TIMED_OUT
from .record import Json, Pull, Record

Findings = Iterator[str]


def acted_twice(record: Record) -> Findings:
    """Each deed needs a command of its own. `doubled` and `untrue answer` see to that for merges."""
    rebases = Counter[int]()
    for number, pull in record.pulls.items():
        for _ in pull.rebase_commands():
            rebases.update(record.stack(number))
    pushes = Counter(use.ref for use in record.uses)
    for number, pull in record.pulls.items():
        reverts = len(record.reverts(number))
        if reverts and reverts > sum(len(record.pulls[n].commands("revert")) for n in record.stack(number)):
            yield f"#{number} has {reverts} reverts, and fewer commands for them"
        if (moves := pushes[f"refs/heads/{pull.fields['head']['ref']}"]) > rebases[number]:
            yield f"#{number} has {moves} rebases, and fewer commands for them"
        if (picks := len(record.picks_of(number))) > len(pull.commands("cherry-pick")):
            yield f"#{number} has {picks} cherry-picks, and fewer commands for them"
        if (reruns := _reruns_on_request(record, pull)) > len(pull.commands("retry")):
            yield f"#{number} has {reruns} re-runs, and fewer commands for them"


def _reruns_on_request(record: Record, pull: Pull) -> int:
    """The bot needs no command to repeat a job that timed out."""
    repeated = (attempt for attempts in record.jobs(pull.head).values() for attempt in attempts[:-1])
    return sum(record.error_of(attempt) != TIMED_OUT for attempt in repeated)


def wrong_cherry_pick(record: Record) -> Findings:
    """Each layer of a story's stack needs the one below it, so all of those have to come along."""
    for number in record.pulls:
        for pick in record.picks_of(number):
            if not _brings(record, pick, record.stack(number)):
                yield f"#{pick['number']} is not the landings up to #{number} replayed on its branch"


def _brings(record: Record, pick: Json, stack: list[int]) -> bool:
    commit = record.commit(pick["head"]["sha"])
    for number in reversed(stack):
        if not record.landings(number) or len(commit.parents) != 1:
            return False
        landing, parent = record.landings(number)[-1].commit, commit.parents[0]
        if record.replay(landing.parents[0], landing, parent.id) != commit.tree_id:
            return False
        commit = parent
    return commit.id == record.commit(f"refs/heads/{pick['base']['ref']}").id
