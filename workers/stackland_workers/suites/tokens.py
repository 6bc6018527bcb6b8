"""What a runner's token allows, and what changing a token does to its runner and its shards."""

import hmac
from collections.abc import Collection
from dataclasses import replace

from stackland.settings import RUNNER_NAME, Settings
from stackland.store.db.database import Tx
from stackland.store.jobs import jobs
from stackland.store.repos import repos
from stackland.store.suites import runner_tokens, runners, shards, suite_runs
from stackland.store.suites.runner_tokens import RunnerToken
from stackland.web.runner_api import Refused
from stackland_workers.jobs.context import Runtime
from stackland_workers.runner import local
from stackland_workers.suites.lifecycle import DISPATCH
from stackland_workers.suites.shard_reports import lose


class TokenError(Exception):
    """The operator asked for something that cannot be done."""


def runner_of(tx: Tx, runtime: Runtime, token: str) -> str | None:
    """The runner whose token it is, or None for the shared one. Any other token is refused."""
    if _matches(token, runtime.local_runner_token):
        return local_runner_name(runtime.settings)
    stored = runner_tokens.find(tx, token)
    if stored and stored.revoked_at:
        raise Refused(401, "The token has been revoked")
    if stored:
        return stored.runner
    if _matches(token, shared_token(runtime.settings)):
        return None
    raise Refused(401, "The service knows no such token. `stackland runner-token create` makes one there")


def authorise(tx: Tx, runtime: Runtime, token: str, name: str) -> None:
    """Refuses a token that may not speak for the runner of this name."""
    owner = runner_of(tx, runtime, token)
    if owner is None and _has_own_token(tx, runtime.settings, name):
        raise Refused(401, f"The runner {name} has a token of its own, and may not use the shared one")
    if owner not in (None, name):
        raise Refused(401, f"The token belongs to the runner {owner}, not to {name}. Pass --name {owner}")


def local_runner_name(settings: Settings) -> str | None:
    """None if the service runs none."""
    return (settings.runner_name or local.NAME) if settings.embedded and settings.local_runner else None


def shared_token(settings: Settings) -> str | None:
    return settings.runner_token.get_secret_value() if settings.runner_token else None


class Tokens:
    """The operator's actions. Each takes effect when the transaction commits."""

    def __init__(self, tx: Tx, settings: Settings) -> None:
        self._tx, self._settings = tx, settings

    def create(self, name: str, repo_names: Collection[str] | None) -> str:
        if not RUNNER_NAME.fullmatch(name):
            raise TokenError("A runner's name is 1 to 63 letters, digits, dots, dashes and underscores.")
        if runner_tokens.of_runner(self._tx, name):
            raise TokenError(f"The runner {name} already has a token. `rotate` replaces it.")
        repo_ids = self._ids_of(repo_names)
        self._sign_out(name, "Its runner was given a token of its own.")
        return runner_tokens.create(self._tx, name, repo_ids)

    def rotate(self, name: str) -> str:
        """The runner stays registered, so that no suite falls back to the CPU while it restarts."""
        old = self._token_of(name)
        runner_tokens.revoke(self._tx, name)
        self._sign_out(name, "Its runner's token was replaced.")
        return runner_tokens.create(self._tx, name, old.repo_ids)

    def limit(self, name: str, repo_names: Collection[str] | None) -> None:
        tx = self._tx
        self._token_of(name)
        repo_ids = self._ids_of(repo_names)
        runner_tokens.limit(tx, name, repo_ids)
        live = shards.live(tx, name)
        runs = suite_runs.by_ids(tx, {shard.run_id for shard in live})
        for shard in live:
            if repo_ids is not None and runs[shard.run_id].repo_id not in repo_ids:
                lose(tx, self._settings, shard.id, "Its runner's token no longer covers this repository.")
        jobs.schedule(tx, DISPATCH)

    def revoke(self, name: str) -> None:
        self._token_of(name)
        runner_tokens.revoke(self._tx, name)
        self._retire(name)

    def revoke_shared(self) -> list[str]:
        """Returns the runners that used it."""
        tx, token = self._tx, shared_token(self._settings)
        if token is None:
            raise TokenError("There is no shared token: STACKLAND_RUNNER_TOKEN is not set.")
        if stored := runner_tokens.find(tx, token):
            raise TokenError(
                f"STACKLAND_RUNNER_TOKEN is the token of {stored.runner}. Use the service's settings."
                if stored.runner
                else "The shared token has already been revoked."
            )
        runner_tokens.revoke_shared(tx, token)
        registered = [runner.said.name for runner in runners.registered(tx)]
        users = [name for name in registered if not _has_own_token(tx, self._settings, name)]
        for name in users:
            self._retire(name)
        return users

    def _token_of(self, name: str) -> RunnerToken:
        if token := runner_tokens.of_runner(self._tx, name):
            return token
        raise TokenError(f"The runner {name} has no token of its own. `list` shows those that have.")

    def _ids_of(self, repo_names: Collection[str] | None) -> set[int] | None:
        if repo_names is None:
            return None
        served = {repo.name.lower(): repo.id for repo in repos.active(self._tx)}
        if unknown := [name for name in repo_names if name.lower() not in served]:
            raise TokenError(f"The App is installed on no repository named {unknown[0]!r}. Give OWNER/NAME.")
        return {served[name.lower()] for name in repo_names}

    def _sign_out(self, name: str, why: str) -> None:
        tx = self._tx
        if runner := runners.get(tx, name):
            runners.save(tx, replace(runner, said=replace(runner.said, leaving=True)))
        for shard in shards.live(tx, name):
            lose(tx, self._settings, shard.id, why)
        jobs.schedule(tx, DISPATCH)

    def _retire(self, name: str) -> None:
        self._sign_out(name, "Its runner's token was revoked.")
        runners.remove(self._tx, name)


def _has_own_token(tx: Tx, settings: Settings, name: str) -> bool:
    return name == local_runner_name(settings) or runner_tokens.of_runner(tx, name) is not None


def _matches(given: str, expected: str | None) -> bool:
    return expected is not None and hmac.compare_digest(given.encode(errors="replace"), expected.encode())
