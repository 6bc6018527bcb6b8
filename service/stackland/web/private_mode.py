"""An Enterprise Server in private mode calls a repository public, but shows it only to its own users."""

import logging
import threading
from datetime import datetime, timedelta
from urllib.parse import urlsplit

from stackland.github.errors import GitHubError
from stackland.github.users import Users
from stackland.settings import Settings
from stackland.store.db.database import Database
from stackland.store.repos import repos

log = logging.getLogger(__name__)

# Anonymous calls may be limited to 60 an hour, and the mode changes only with the server's settings.
_OFF_FOR, _ON_FOR, _UNKNOWN_FOR = timedelta(hours=1), timedelta(minutes=1), timedelta(seconds=10)
_MOST_TRIED = 3  # the first may just have been renamed or hidden


class PrivateMode:
    """It counts as on until the server has shown a repository to someone anonymous."""

    def __init__(self, settings: Settings, database: Database, users: Users) -> None:
        self._database, self._users = database, users
        self._is_possible = urlsplit(settings.github_url).hostname != "github.com"
        self._on = self._is_possible
        self._known_until: datetime | None = None
        self._asking = threading.Lock()

    def is_on(self) -> bool:
        """It may ask GitHub, so call it outside transactions and off the event loop."""
        # Only the first answer is worth waiting for.
        if self._is_due() and self._asking.acquire(blocking=self._known_until is None):
            try:
                if self._is_due():
                    self._known_until = self._ask() + self._database.clock()
            finally:
                self._asking.release()
        return self._on

    def _is_due(self) -> bool:
        return self._is_possible and (not self._known_until or self._known_until <= self._database.clock())

    def _ask(self) -> timedelta:
        """Returns how long the answer holds."""
        with self._database.read() as tx:
            tried = repos.public(tx)[:_MOST_TRIED]
        try:
            self._on = not any(self._users.shows_to_anyone(repo.facts) for repo in tried)
        except GitHubError as error:
            log.warning("GitHub could not be asked whether it is in private mode: %s", error)
            return _UNKNOWN_FOR
        return _ON_FOR if self._on else _OFF_FOR
