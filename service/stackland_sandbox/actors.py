"""What a person does against a running sandbox: call its API, and use git and ghstack in a clone.

`info` is always the content of `sandbox.json`.
"""

import os
import re
import shlex
import ssl
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import httpx

_PULL_TRAILER = re.compile(r"^Pull[- ]Request(?:[- ]resolved)?: \S+/pull/(\d+)$", re.MULTILINE)
# These would override the checkout's own identity, repository, token or trust.
_FOREIGN_VARIABLE = re.compile(
    r"(?i)GIT_(?!EXEC_PATH).*|GHSTACK.*|XDG_.*|OAUTH_TOKEN|EMAIL|.*_PROXY|SSH_ASKPASS"
)


class ApiError(Exception):
    def __init__(self, response: httpx.Response) -> None:
        request = response.request
        super().__init__(f"{request.method} {request.url.path} gave {response.status_code}: {response.text}")
        self.status = response.status_code


class CommandError(Exception):
    """git or ghstack failed. The message holds its output."""


class Api:
    """GitHub's API as one user. A path is relative to the repository unless it starts with a slash."""

    def __init__(
        self, info: Mapping[str, Any], token: str, transport: httpx.BaseTransport | None = None
    ) -> None:
        self._api_url: str = info["api_url"]
        self._graphql_url = f"{info['web_url']}/api/graphql"
        self._repo: str = info["repo"]
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
            transport=transport
            or httpx.HTTPTransport(verify=ssl.create_default_context(cafile=info["ca_file"])),
            trust_env=False,
            timeout=60,
        )

    def get(self, path: str, /, **params: Any) -> Any:
        return _parsed(self._client.get(self._url(path), params=params or None))

    def post(self, path: str, /, **fields: Any) -> Any:
        return _parsed(self._client.post(self._url(path), json=fields or None))

    def patch(self, path: str, /, **fields: Any) -> Any:
        return _parsed(self._client.patch(self._url(path), json=fields or None))

    def put(self, path: str, /, **fields: Any) -> Any:
        return _parsed(self._client.put(self._url(path), json=fields or None))

    def delete(self, path: str, /, **fields: Any) -> Any:
        return _parsed(self._client.request("DELETE", self._url(path), json=fields or None))

    def get_all(self, path: str, /, **params: Any) -> list[Any]:
        """The items of every page, also where a page wraps them, as in `{"check_runs": […]}`."""
        items: list[Any] = []
        response = self._client.get(httpx.URL(self._url(path)).copy_merge_params({"per_page": 100, **params}))
        while True:
            page = _parsed(response)
            items += page if isinstance(page, list) else next(v for v in page.values() if isinstance(v, list))
            if "next" not in response.links:
                return items
            response = self._client.get(response.links["next"]["url"])

    def graphql(self, query: str, /, **variables: Any) -> Any:
        """The answer's `data`. Any `errors` raise."""
        response = self._client.post(self._graphql_url, json={"query": query, "variables": variables})
        answer = _parsed(response)
        if answer.get("errors"):
            raise ApiError(response)
        return answer["data"]

    def close(self) -> None:
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _url(self, path: str) -> str:
        if path.startswith("/"):
            return self._api_url + path
        return f"{self._api_url}/repos/{self._repo}/{path}".removesuffix("/")


def _parsed(response: httpx.Response) -> Any:
    if not response.is_success:
        raise ApiError(response)
    return response.json() if response.content else None


class Checkout:
    """One user's clone in `directory`. Their HOME lies beside it, so the real one is never touched."""

    def __init__(
        self, info: Mapping[str, Any], login: str, token: str, directory: Path, repo: str | None = None
    ) -> None:
        self.login = login
        self.directory = directory.resolve()
        self.home = self.directory.with_name(f"{self.directory.name}.home")
        self.url = f"{info['web_url']}/{repo or info['repo']}.git"
        self.env = {
            name: value for name, value in os.environ.items() if not _FOREIGN_VARIABLE.fullmatch(name)
        }
        self.env |= {
            "HOME": str(self.home),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_EDITOR": "true",
            "GIT_SSL_CAINFO": info["ca_file"],
            "GIT_SSL_CAPATH": os.devnull,  # or git may read all of the system's certificates each time
            "SSL_CERT_FILE": info["ca_file"],
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        self.home.mkdir(exist_ok=True)
        self._write_home(info["web_url"].removeprefix("https://"), token)
        self._clone()
        # ghstack prefers the nearest file in the working directory or above it to the one in HOME.
        (self.directory / ".ghstackrc").symlink_to(self.home / ".ghstackrc")
        (self.directory / ".git/info").mkdir(exist_ok=True)
        (self.directory / ".git/info/exclude").write_text("/.ghstackrc\n")

    def git(self, *args: str) -> str:
        """Standard output, without the final newline."""
        return self._run("git", *args)

    def ghstack(self, *args: str) -> str:
        return self._run(sys.executable, "-m", "ghstack", *args)

    def write(self, files: Mapping[str, str | bytes | None]) -> None:
        """Deletes those given as None."""
        for name, content in files.items():
            path = self.directory / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files: Mapping[str, str | bytes | None], message: str) -> str:
        """Writes the files, and commits all that changed. Returns the SHA."""
        self.write(files)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def submit(self, *args: str) -> list[int]:
        """Runs `ghstack submit`. Returns the numbers of the stack's pull requests, bottom first."""
        self.ghstack("submit", *args)
        # Landed commits name their pull requests too, so leave out what is on a branch other than ghstack's.
        trunks = ("--exclude=origin/gh/*", "--remotes")
        messages = self.git("log", "--reverse", "--format=%B%x00", "HEAD", "--not", *trunks)
        return [int(found[-1]) for text in messages.split("\0") if (found := _PULL_TRAILER.findall(text))]

    def _clone(self) -> None:
        self.git("clone", "--quiet", self.url, ".")

    def _write_home(self, host: str, token: str) -> None:
        (self.home / ".gitconfig").write_text(
            f"[user]\nname = {self.login}\nemail = {self.login}@example.com\n"
            "[init]\ndefaultBranch = main\n"
            "[credential]\nhelper = store\n"
            # Background maintenance would outlive the command that started it.
            "[maintenance]\nauto = false\n[gc]\nauto = 0\n"
        )
        (self.home / ".git-credentials").write_text(f"https://x-access-token:{token}@{host}\n")
        (self.home / ".ghstackrc").write_text(
            f"[ghstack]\ngithub_url = {host}\ngithub_oauth = {token}\ngithub_username = {self.login}\n"
        )

    def _run(self, *command: str) -> str:
        done = subprocess.run(
            command,
            cwd=self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if done.returncode:
            raise CommandError(
                f"{shlex.join(command)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
            )
        return done.stdout.removesuffix("\n")
