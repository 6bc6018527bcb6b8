"""Who someone is and what they can read: by their own token, or by the App's on their behalf."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

import requests

from stackland.core.repos.pulls import RepoFacts
from stackland.github.errors import Declined, GitHubError, Unavailable, ignoring
from stackland.github.session import Session
from stackland.github.transport import Transport
from stackland.settings import Settings

_REPOS_PER_QUERY = 100
_TIMEOUT_SECONDS = 15


class BadToken(GitHubError):
    pass


@dataclass(frozen=True, slots=True)
class Account:
    id: int
    login: str


@dataclass(frozen=True, slots=True)
class Reach:
    """Whose a token is, and which of the repositories that were asked about it can read."""

    account: Account
    repo_ids: frozenset[int]


class Users:
    """Its calls count against the token's own rate limit, never an installation's."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._transport = Transport(settings.api_url, settings.github_ca_file)

    def redeem(self, code: str, verifier: str, redirect_uri: str) -> str:
        """The user's token for a sign-in's code."""
        settings = self._settings
        assert settings.client_secret is not None
        form = {
            "client_id": settings.client_id,
            "client_secret": settings.client_secret.get_secret_value(),
            "code": code,
            "code_verifier": verifier,
            "redirect_uri": redirect_uri,
        }
        try:
            # This route is on the web host, outside the API, so PyGithub's client does not reach it.
            answer = requests.post(
                f"{settings.github_url}/login/oauth/access_token",
                form,
                headers={"Accept": "application/json", "User-Agent": "stackland"},
                auth=lambda request: request,  # and none from ~/.netrc
                verify=str(settings.github_ca_file) if settings.github_ca_file else True,
                allow_redirects=False,
                timeout=_TIMEOUT_SECONDS,
            )
            body = answer.json()
        except requests.RequestException as error:
            raise Unavailable(f"GitHub gave no usable answer: {type(error).__name__}") from None
        # A refusal comes with the status 200 too.
        match body:
            case {"access_token": str(token)}:
                return token
            case {"error": str(reason)}:
                raise Declined(answer.status_code, reason)
        raise Unavailable(f"GitHub answered with {answer.status_code} and no token")

    def reach(self, token: str, repos: Sequence[RepoFacts]) -> Reach:
        """One query covers them all, so neither its time nor its cost tells the token's owner their names."""
        starts = range(0, len(repos) or 1, _REPOS_PER_QUERY)
        parts = [self._reach(token, repos[start : start + _REPOS_PER_QUERY]) for start in starts]
        return Reach(parts[0].account, frozenset(repo_id for part in parts for repo_id in part.repo_ids))

    def shows_to_anyone(self, repo: RepoFacts) -> bool:
        """Whether GitHub shows it without a sign-in."""
        answer = self._transport.send("GET", f"/repos/{repo.name}", token="")
        if answer.status >= 500 or answer.status == 429 or answer.headers.get("x-ratelimit-remaining") == "0":
            raise Unavailable(f"GitHub answered with {answer.status}")
        return answer.status in (200, 301)  # the second, if it has been renamed

    def close(self) -> None:
        self._transport.close()

    def _reach(self, token: str, repos: Sequence[RepoFacts]) -> Reach:
        variables = {}
        for index, repo in enumerate(repos):
            variables[f"o{index}"], variables[f"n{index}"] = repo.name.split("/")
        query = {"query": reach_query(len(repos)), "variables": variables}
        answer = self._transport.send("POST", self._transport.graphql_url, token, body=query)
        if answer.status == 401:
            raise BadToken("GitHub does not accept the token")
        data = answer.body.get("data") if answer.status == 200 and isinstance(answer.body, dict) else None
        if not data or not data.get("viewer"):
            raise Unavailable(f"GitHub answered with {answer.status} and no data")
        refused = set()
        for error in answer.body.get("errors") or ():
            if error.get("type") not in ("NOT_FOUND", "FORBIDDEN") or not error.get("path"):
                raise Unavailable(f"GitHub's answer has an error of the type {error.get('type')}")
            refused.add(error["path"][0])
        # By id, because a name that has been given up may since have been taken by anyone.
        readable = frozenset(
            repo.id
            for index, repo in enumerate(repos)
            if f"r{index}" not in refused and (data.get(f"r{index}") or {}).get("databaseId") == repo.id
        )
        return Reach(Account(data["viewer"]["databaseId"], data["viewer"]["login"]), readable)


def reach_query(count: int) -> str:
    """It asks for a branch because a token that can read only a repository's metadata is refused that."""
    declared = ", ".join(f"$o{n}: String!, $n{n}: String!" for n in range(count))
    fields = " ".join(
        f"r{n}: repository(owner: $o{n}, name: $n{n}) {{ databaseId defaultBranchRef {{ name }} }}"
        for n in range(count)
    )
    return f"query Reach{f'({declared})' if count else ''} {{ viewer {{ databaseId login }} {fields} }}"


def can_read(session: Session, repo: RepoFacts, account: Account) -> bool:
    """Asked as the App. An unchanged answer costs none of its rate limit."""
    url = f"/repos/{repo.name}/collaborators/{quote(account.login, safe='')}/permission"
    with ignoring(404):
        body = session.get(url).body
        # After a rename, the old login may be someone else's.
        is_same_account = (body.get("user") or {}).get("id") == account.id
        return is_same_account and body["permission"] in ("admin", "write", "read")
    return False
