"""One repository's REST calls."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from itertools import compress
from typing import Any
from urllib.parse import quote

from stackland.core.commands.permissions import is_own
from stackland.core.repos.pulls import GHOST, Medium, PullSummary, Push, RepoFacts
from stackland.github import queries
from stackland.github.branch_rules import BranchRuleReader
from stackland.github.ci import CiClient
from stackland.github.errors import ignoring
from stackland.github.events import author_of, pull_summary
from stackland.github.issues import IssueClient, timestamp
from stackland.github.pulls import PullReader
from stackland.github.session import Params, Session
from stackland.github.transport import at_once
from stackland.github.visibility import Visibility

_REACTIONS = {"+1": "THUMBS_UP", "confused": "CONFUSED"}
_PULLS_PER_PAGE = 30
OPEN_PULLS_PER_PAGE = 100


@dataclass(frozen=True, slots=True)
class PullList:
    pulls: list[PullSummary]  # most recently updated first
    etag: str | None
    at: datetime  # by GitHub's clock


class RepoClient:
    def __init__(self, session: Session, repo: RepoFacts, hide: Callable[[], None] = lambda: None) -> None:
        self.session = session
        self.visibility = Visibility(session, repo, hide)
        self.pulls = PullReader(session, repo, self.visibility)
        self.branch_rules = BranchRuleReader(session, repo)
        self.ci = CiClient(session, repo)
        self.issues = IssueClient(session, repo)
        self._url = f"/repos/{repo.name}"

    def writers(self, logins: Collection[str]) -> set[str]:
        """Those of `logins` who have write access."""
        return set(compress(logins, at_once([partial(self._is_writer, login) for login in logins])))

    def teams(self, names: Collection[str]) -> dict[str, frozenset[str] | None]:
        """Each team's members in lower case, or None if it is missing or hidden from the App."""
        return dict(zip(names, at_once([partial(self._members, name) for name in names]), strict=True))

    def maintainers(self, logins: Collection[str]) -> set[str]:
        """Those of `logins` whose role is maintain or admin."""
        roles = {login: self._access(login) for login in logins}
        return {
            k for k, v in roles.items() if v.get("permission") == "admin" or v.get("role_name") == "maintain"
        }

    def is_protected(self, branch: str) -> bool:
        """By classic protection or a ruleset."""
        return bool(self.session.get(f"{self._url}/branches/{_segment(branch)}").body["protected"])

    def app_slugs(self, slugs: Collection[str]) -> dict[int, str]:
        """By App id. GitHub does not describe another account's private App."""
        found = {}
        for slug in slugs:
            with ignoring(403, 404):
                found[self.session.get(f"/apps/{_segment(slug)}").body["id"]] = slug
        return found

    def pushes(self, repo_name: str, branch: str, back_to: datetime) -> list[Push] | None:
        """A branch's log, newest first, as far as the first push at or before `back_to`. None if hidden."""
        pushes = []
        with ignoring(403, 404):
            for item in self.session.items(f"/repos/{repo_name}/activity", {"ref": f"refs/heads/{branch}"}):
                pushes.append(_push(item))
                if pushes[-1].at <= back_to:
                    break
            return pushes
        return None

    def force_pushes(self, branch: str) -> list[Push]:
        """The last hundred, newest first. While there is no new one, the call is free."""
        params: Params = {"ref": f"refs/heads/{branch}", "activity_type": "force_push", "per_page": 100}
        return [_push(item) for item in self.session.get(f"{self._url}/activity", params).body]

    def branches_at(self, sha: str) -> list[str]:
        with ignoring(403, 404):  # GitHub documents the route under a feature that some plans lack
            return [
                b["name"] for b in self.session.get(f"{self._url}/commits/{sha}/branches-where-head").body
            ]
        return []

    def updated_pulls(self, since: datetime, etag: str | None) -> PullList | None:
        """None if the list's ETag is still `etag`, in which case the call was free."""
        params: dict[str, str | int] = {"state": "all", "sort": "updated", "direction": "desc"}
        first = response = self.session.call(
            "GET", f"{self._url}/pulls", params={**params, "per_page": _PULLS_PER_PAGE}, etag=etag
        )
        if response.status == 304:
            return None
        pulls: list[PullSummary] = []
        while True:
            recent = [pull for pull in map(pull_summary, response.body) if pull.updated_at >= since]
            pulls += recent
            if len(recent) < len(response.body) or not response.next_page:
                return PullList(
                    pulls, first.headers.get("etag"), parsedate_to_datetime(first.headers["date"])
                )
            response = self.session.call("GET", response.next_page)

    def open_pulls(self, page: int) -> tuple[list[PullSummary], int]:
        """One page of them, oldest first, and the number of the last page."""
        order = {"state": "open", "sort": "created", "direction": "asc"}
        response = self.session.call(
            "GET", f"{self._url}/pulls", params={**order, "per_page": OPEN_PULLS_PER_PAGE, "page": page}
        )
        last = re.search(r'[?&]page=(\d+)[^>]*>; rel="last"', response.headers.get("link", ""))
        return [pull_summary(item) for item in response.body], int(last[1]) if last else page

    def branch_tip(self, branch: str) -> str | None:
        with ignoring(404, 409):  # the second for an empty repository
            return str(self.session.get(f"{self._url}/git/ref/heads/{quote(branch)}").body["object"]["sha"])
        return None

    def files_under(self, number: int, folder: str) -> set[str]:
        files = self.session.items(f"{self._url}/pulls/{number}/files")
        return {item["filename"] for item in files if item["filename"].startswith(folder)}

    def post_comment(self, number: int, body: str) -> int:
        return int(
            self.session.call("POST", f"{self._url}/issues/{number}/comments", body={"body": body}).body["id"]
        )

    def edit_comment(self, comment_id: int, body: str) -> bool:
        """False if someone has deleted it."""
        with ignoring(404):
            self.session.call("PATCH", f"{self._url}/issues/comments/{comment_id}", body={"body": body})
            return True
        return False

    def delete_comment(self, comment_id: int) -> None:
        with ignoring(404):
            self.session.call("DELETE", f"{self._url}/issues/comments/{comment_id}")

    def find_own_comment(self, number: int, marker: str, since: datetime) -> int | None:
        return next(self.own_comments(number, marker, since), None)

    def own_comments(self, number: int, marker: str, since: datetime | None = None) -> Iterator[int]:
        params = {"since": timestamp(since)} if since else {}
        for item in self.session.items(f"{self._url}/issues/{number}/comments", params):
            body = item.get("body") or ""
            if marker in body and is_own(author_of(item), body):
                yield int(item["id"])

    def react(self, medium: Medium, post_id: int, node_id: str, content: str) -> None:
        if medium is Medium.REVIEW:
            self.session.graphql(queries.ADD_REACTION, id=node_id, content=_REACTIONS[content])
        else:
            self.session.call(
                "POST", f"{self._url}/issues/comments/{post_id}/reactions", body={"content": content}
            )

    def set_label(self, number: int, name: str, *, present: bool) -> None:
        url = f"{self._url}/issues/{number}/labels"
        if present:
            self.session.call("POST", url, body={"labels": [name]})
        else:
            with ignoring(404):
                self.session.call("DELETE", f"{url}/{_segment(name)}")

    def close_pull(self, number: int) -> None:
        self.issues.edit_pull(number, state="closed")

    def _is_writer(self, login: str) -> bool:
        return self._access(login).get("permission") in ("admin", "write")

    def _access(self, login: str) -> dict[str, Any]:
        if login != GHOST and not login.endswith("[bot]"):
            with ignoring(404):
                return dict(self.session.get(f"{self._url}/collaborators/{_segment(login)}/permission").body)
        return {}

    def _members(self, team: str) -> frozenset[str] | None:
        organization, _, slug = team.partition("/")
        url = f"/orgs/{_segment(organization)}/teams/{_segment(slug)}/members"
        with ignoring(403, 404):
            return frozenset(user["login"].lower() for user in self.session.items(url, cached=True))
        return None


def _push(item: dict[str, Any]) -> Push:
    at, actor = datetime.fromisoformat(item["timestamp"]), item.get("actor") or {}
    return Push(at, _sha(item["before"]), _sha(item["after"]), actor.get("login", GHOST))


def _segment(text: str) -> str:
    return quote(text, safe="")


def _sha(text: str) -> str | None:
    return text if text.strip("0") else None
