"""Finds out that a public repository has turned private, in case the webhook that says so was lost."""

from collections.abc import Callable

from stackland.core.repos.pulls import RepoFacts
from stackland.github.session import Session


class Visibility:
    """One for each job. It calls `hide` before the job can store what it has read."""

    def __init__(self, session: Session, repo: RepoFacts, hide: Callable[[], None]) -> None:
        self._session, self._repo, self._hide = session, repo, hide
        self._is_known = repo.private

    def note(self, *, private: bool) -> None:
        """For an answer that carries it."""
        if private and not self._repo.private:
            self._hide()
        self._is_known = True

    def check(self) -> None:
        """For news from git or a REST list. It asks GitHub only if no answer to this job has said."""
        if not self._is_known:
            self.note(private=self._session.get(f"/repos/{self._repo.name}").body["private"])
