"""One repository's mirror and API client, for the length of a job."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Self, TypeVar

from stackland.core.checks.reports import Reports
from stackland.core.config import Config, load_config
from stackland.core.config.features import features_of
from stackland.core.merge.requests import Request
from stackland.core.operations.model import Move
from stackland.core.replies.dry_run import Withheld, pushing
from stackland.core.repos.history import Standing
from stackland.core.repos.pulls import Pull, Repo
from stackland.git.errors import GitAuthError, GitError
from stackland.git.mirror import Mirror, PushOutcome, PushStatus, Remote
from stackland.git.pushing import list_refs, push_all
from stackland.github.repository import RepoClient
from stackland.signing import load_signing_key
from stackland.store.checks import checks
from stackland.store.db.database import Tx
from stackland.store.merge import requests
from stackland.store.queue import queue_candidates
from stackland.store.repos import repos
from stackland.store.repos.repos import StoredRepo
from stackland.store.repos.trunk import TrunkIndex
from stackland_workers.jobs.context import JobContext
from stackland_workers.repos.affected_requests import concerned
from stackland_workers.repos.former_names import FormerNames
from stackland_workers.repos.outcomes import Outcomes
from stackland_workers.repos.trunk_history import TrunkHistory

T = TypeVar("T")

_WORKFLOWS = ".github/workflows"


def branch_ref(branch: str) -> str:
    return f"refs/heads/{branch}"


def pull_ref(number: int) -> str:
    return f"refs/pull/{number}/head"


class Workspace:
    def __init__(self, run: JobContext, stored: StoredRepo) -> None:
        settings = run.runtime.settings
        self.run = run
        self.stored = stored
        self.repo = Repo(settings.github_url, stored.name)
        self.github = RepoClient(run.runtime.github.session(stored.installation_id), stored)
        self.names = FormerNames(run, stored.id, self.repo, self.github.session)
        key = settings.signing_key
        sign = load_signing_key(key.get_secret_value()).sign if key else None
        self.mirror = Mirror(settings.mirror_of(stored.id), stored.default_branch, sign)

    def __enter__(self) -> Self:
        self.mirror.mend()
        return self

    def __exit__(self, *_: object) -> None:
        self.mirror.close()

    def outcomes(self, tx: Tx, request: Request) -> Outcomes:
        return Outcomes(tx, self.stored, self.run.runtime.settings, request)

    def fetch(self, refs: Sequence[str]) -> dict[str, str]:
        return self._with_remote(lambda remote: self.mirror.fetch(remote, refs))

    def fetch_trunk(self, branch: str, *others: str) -> tuple[str, dict[str, str]]:
        refs = self.fetch([branch_ref(branch), *others])
        if branch_ref(branch) not in refs:
            raise GitError(f"the branch {branch} does not exist")
        return refs[branch_ref(branch)], refs

    def fetch_commits(self, shas: Iterable[str]) -> set[str]:
        """Returns those that GitHub no longer has."""
        wanted = list(shas)
        return (
            self._with_remote(lambda remote: self.mirror.fetch_commits(remote, wanted)) if wanted else set()
        )

    def push(self, branch: str, sha: str, expected: str) -> PushOutcome:
        self._unless_dry_run({branch_ref(branch): Move(expected, sha)})
        return self._with_remote(lambda remote: self.mirror.push(remote, branch, sha, expected))

    def push_all(self, moves: Mapping[str, Move], source: Mirror | None = None) -> PushOutcome:
        """It can rewrite, so it refuses the trunk. `source` holds the commits, if this mirror does not."""
        if branch_ref(trunk := self.stored.default_branch) in moves:
            return PushOutcome(PushStatus.REJECTED, f"the bot only ever fast-forwards {trunk}")
        self._unless_dry_run(moves)
        return self._with_remote(lambda remote: push_all((source or self.mirror).path, remote, moves))

    def push_as_maintainer(self, fork: str, moves: Mapping[str, Move]) -> PushOutcome:
        """GitHub takes it only for a pull request that allows edits, and the fork's own rules apply."""
        self._unless_dry_run(moves)
        return self._with_remote(lambda remote: push_all(self.mirror.path, remote, moves), fork)

    def remote_refs(self, refs: Sequence[str]) -> dict[str, str]:
        """Where they are now. Nothing is fetched."""
        return self._with_remote(lambda remote: list_refs(remote, refs)) if refs else {}

    def workflow_files(self, sha: str) -> dict[str, bytes]:
        names = [
            name for name in self.mirror.list_directory(sha, _WORKFLOWS) if name.endswith((".yml", ".yaml"))
        ]
        return {
            path: self.mirror.read_file(sha, path) or b"" for path in (f"{_WORKFLOWS}/{n}" for n in names)
        }

    def config_at(self, sha: str) -> Config:
        return load_config(partial(self.mirror.read_file, sha))

    def refresh_config(self) -> str | None:
        """Stores the part of the config that commands need. Returns the default branch's tip, if any."""
        ref = branch_ref(self.stored.default_branch)
        tip = self.fetch([ref]).get(ref)
        config = self.config_at(tip) if tip else Config()
        # The bot has to answer to its old names in order to say that the config is broken.
        kept = self.stored.bot_names if config.problems else None
        names = list(dict.fromkeys([*(kept or ()), *config.bot.bot_names]))
        values = {
            "bot_names": names,
            "deadline_hours": config.bot.merge_deadline_hours,
            "suite_names": [suite.name for suite in config.bot.suites],
            "features": asdict(features_of(config)),
        }
        stirred = self._stirred_by(tip) if tip != self.stored.trunk_tip else []
        with self.run.write() as tx:
            if stirred:
                requests.wake(tx, self.stored.id, stirred, urgent=False)
            if tip != self.stored.trunk_tip:
                queue_candidates.wake_lander(tx, self.stored.id, self.stored.default_branch)
            repos.update(tx, self.stored.id, config_stale=False, trunk_tip=tip, **values)
            self.stored = repos.get(tx, self.stored.id) or self.stored
        return tip

    def current_config(self) -> Config:
        """As of the last push that the bot heard of, which is enough for anything but a landing."""
        tip = self.stored.trunk_tip
        stale = self.stored.config_stale or tip is None or not self.mirror.objects.has_commit(tip)
        if stale and (tip := self.refresh_config()):
            self.index_trunk(self.stored.default_branch, tip)
        return self.config_at(tip) if tip else Config()

    def read_checks(self, sha: str) -> Reports:
        """Also brings the stored results of the commit into line with GitHub's."""
        with self.run.read() as tx:
            mark = checks.bookmark(tx)
        reports = self.github.pulls.reports(sha)
        with self.run.write() as tx:
            requests.note_results(tx, self.stored.id, checks.correct(tx, self.stored.id, sha, reports, mark))
        return reports

    def standings(self, branch: str, tip: str, pulls: Sequence[Pull]) -> dict[int, Standing]:
        return self._history(branch).standings(tip, pulls)

    def index_trunk(self, branch: str, tip: str) -> TrunkIndex:
        history = self._history(branch)
        history.index_up_to(tip)
        return history.index

    def _history(self, branch: str) -> TrunkHistory:
        return TrunkHistory(self.run, self.mirror, self.names, TrunkIndex(self.stored.id, branch))

    def _stirred_by(self, tip: str | None) -> list[int]:
        with self.run.read() as tx:
            waiting = requests.waits(tx, self.stored.id)
        return [request.id for request in concerned(self.mirror, waiting, self.stored.trunk_tip, tip)]

    def _unless_dry_run(self, moves: Mapping[str, Move]) -> None:
        if self.github.session.read_only:
            raise Withheld(pushing(moves))

    def _with_remote(self, action: Callable[[Remote], T], name: str | None = None) -> T:
        url, ca_file = (
            f"{self.repo.web_url}/{name or self.repo.name}.git",
            self.run.runtime.settings.github_ca_file,
        )
        token = self.github.session.token()
        try:
            return action(Remote(url, token, ca_file))
        except GitAuthError:
            return action(Remote(url, self.github.session.token(refused=token), ca_file))
