"""Who a landed commit is credited to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stackland.core.repos.commits import Commit, Person, Signature
from stackland.core.repos.trailers import trailers_of
from stackland.core.stacks.layers import Layer


@dataclass(frozen=True, slots=True)
class Credit:
    author: Signature
    own_emails: frozenset[str]  # the author's, since one account can commit under several
    co_authors: tuple[Person, ...]
    trailers: tuple[str, ...]  # of the commits: sign-offs, further co-authors and the rest


def credit(layer: Layer, commits: Sequence[Commit], upkeep: Collection[str] = ()) -> Credit:
    """`commits` are those that the pull request shows, oldest first. `upkeep` names some that earn none."""
    # Whoever pressed "Update branch" wrote nothing. ghstack records real updates as merges, though.
    work = [commit for commit in commits if layer.orig or len(commit.parents) == 1] or list(commits)
    by_people = [commit for commit in work if not _is_bot(commit.author.person) and commit.sha not in upkeep]
    by_opener = [c for c in work if c.author.person.email.lower() in layer.pull.author_emails]
    author = (layer.orig or (by_opener or by_people or work)[0]).author

    own = frozenset({author.person.email.lower()})
    if own <= layer.pull.author_emails:
        own = layer.pull.author_emails
    trailers = (line for c in ([layer.orig] if layer.orig else work) for line in trailers_of(c.message))
    return Credit(author, own, tuple(commit.author.person for commit in by_people), tuple(trailers))


def _is_bot(person: Person) -> bool:
    return person.name.endswith("[bot]") or "[bot]@" in person.email
