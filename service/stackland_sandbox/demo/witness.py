"""Looks at git and the API, and waits until they show what the story claims."""

import subprocess
import time
from collections.abc import Callable
from typing import Any, TypeVar

from stackland_sandbox.actors import Api, Checkout
from stackland_sandbox.demo.bot import check_alive

PATIENCE_SECONDS = 120

T = TypeVar("T")


class StoryError(Exception):
    """Something did not go as told."""


def expect(holds: bool, otherwise: str) -> None:
    if not holds:
        raise StoryError(otherwise)


class Witness:
    def __init__(self, api: Api, checkout: Checkout, bot: subprocess.Popen[bytes]) -> None:
        self._api = api
        self._checkout = checkout
        self._bot = bot

    def main(self) -> str:
        self._checkout.git("fetch", "--quiet", "origin", "main")
        return self._checkout.git("rev-parse", "origin/main")

    def head(self, pull: int) -> str:
        """By git, since the API's pull request lags behind a push."""
        branch = self._api.get(f"pulls/{pull}")["head"]["ref"]
        return self._checkout.git("ls-remote", "origin", f"refs/heads/{branch}").split()[0]

    def show(self, commit: str, placeholders: str) -> str:
        return self._checkout.git("show", "--no-patch", f"--format={placeholders}", commit).strip()

    def checks(self, commit: str) -> dict[str, Any]:
        """The newest check run of each name."""
        runs = self._api.get(f"commits/{commit}/check-runs")["check_runs"]
        return {run["name"]: run for run in sorted(runs, key=lambda run: run["id"])}

    def await_check(self, commit: str, name: str, conclusion: str) -> Any:
        def completed() -> Any:
            run = self.checks(commit).get(name)
            return run if run and run["status"] == "completed" else None

        run = self._await(f"the check '{name}' on {commit[:7]}", completed, pause=0.3)
        expect(
            run["conclusion"] == conclusion,
            f"'{name}' on {commit[:7]} ended as {run['conclusion']}, not {conclusion}:\n"
            f"{run['output']['title']}\n{run['output']['summary']}",
        )
        return run

    def await_reply(self, pull: int, *words: str) -> Any:
        def reply() -> Any:
            comments = [c for c in self._api.get_all(f"issues/{pull}/comments") if c["user"]["type"] == "Bot"]
            return next((c for c in reversed(comments) if all(word in c["body"] for word in words)), None)

        return self._await(f"a comment with '{', '.join(words)}' on #{pull}", reply)

    def await_landing(self, start: str, count: int) -> list[str]:
        self._await("main to move", lambda: self._api.get("git/ref/heads/main")["object"]["sha"] != start)
        commits = self._checkout.git("rev-list", "--reverse", f"{start}..{self.main()}").split()
        expect(len(commits) == count, f"main gained {len(commits)} commits, not {count}")
        expect(self.show(commits[0], "%P") == start, "main was not fast-forwarded")
        return commits

    def await_marked(self, pull: int) -> None:
        def marked() -> bool:
            found = self._api.get(f"pulls/{pull}")
            return found["state"] == "closed" and [label["name"] for label in found["labels"]] == ["Merged"]

        self._await(f"#{pull} to be closed and labelled Merged", marked)

    def _await(self, what: str, look: Callable[[], T], pause: float = 0.1) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := look()):
            check_alive(self._bot)
            expect(time.monotonic() < deadline, f"gave up waiting for {what} after {PATIENCE_SECONDS} s")
            time.sleep(pause)
        return found
