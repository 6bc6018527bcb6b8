"""Reads a commit message's trailers, and what it says about pull requests and reverts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from ghstack.diff import RE_GH_METADATA, re_pull_request_resolved

from stackland.core.repos.commits import Person
from stackland.core.repos.pulls import Repo
from stackland.core.text.quoted_spans import find_spans, overwrite, unix_lines

# ghstack searches the whole message for these, quotes included. Here they must fill a line.
_PULL_TRAILER = re_pull_request_resolved(r"(?P<host>[^/\s]+)")
_MAX_TRAILER = 400  # ghstack's patterns backtrack on long lines
_MAX_NUMBER = 2**31 - 1

_REVERTS_COMMIT = re.compile(r"This reverts commit ([0-9a-fA-F]{7,40})(?:[.,]| \(|\s*$)")
_REVERTED_URL = re.compile(r"Reverted https?://(\S+)/pull/([0-9]{1,10}) on behalf of\b")
_REVERTS_PULL = re.compile(r"Reverts ([\w.-]+/[\w.-]+)#([0-9]{1,10})\.?")
_CO_AUTHOR = re.compile(r"co-authored-by:([^<>]*+)<([^<>\s]++)>", re.IGNORECASE)
_DIFFERENTIAL = re.compile(r"D[0-9]")
_REPO_NAME = re.compile(r"[\w-][\w.-]*/(?!\.\.?$)[\w.-]+", re.ASCII)

_TRAILER = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*+[ \t]*+:(?!//)[ \t]*+\S.*")
_NAMES_A_PERSON = re.compile(r"[A-Za-z-]++(?<=-by):[^<>]*+<[^<>\s]++>", re.IGNORECASE)
# What only the bot or ghstack may write. Keys with spaces are no trailers to git.
BOT_FIELD = re.compile(
    r"^[ \t]*+(?P<key>approved[ -]by|forced[ -]by|force[ -](?:reason|skipped)|revert-class|gh-metadata"
    r"|pull[ -]request(?:[ -]resolved)?|ghstack[ -](?:dependencies|source-id|comment-id))"
    r"[ \t]*+:(?P<value>.*)",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True, slots=True)
class Reverts:
    commits: tuple[str, ...] = ()  # lower case, and abbreviated where the message abbreviates them
    pulls: tuple[int, ...] = ()


def named_pulls(message: str, repo: Repo) -> list[int]:
    """The distinct PRs of this repository that the message's trailers name, in order."""
    return list(dict.fromkeys(filter(None, _pull_trailers(message, repo))))


def landed_pull(message: str, repo: Repo) -> int | None:
    """The PR that the last trailer names. Earlier ones may be pasted from other commits."""
    return [None, *_pull_trailers(message, repo)][-1]


def without_pull_trailers(message: str) -> str:
    """Without the lines that a landing adds, and any that ghstack would take for its own."""
    added = (
        "Approved by: ",
        "ghstack dependencies: ",
        "ghstack-",
        "gh-metadata: ",
        "Forced-by: ",
        "Force-reason: ",
        "Force-skipped: ",
    )
    lines = (line for line in _lines(message) if not line.startswith(added))
    return "\n".join(line for line in lines if not _PULL_TRAILER.search(line[:_MAX_TRAILER]))


def reverted(message: str, repo: Repo) -> Reverts:
    commits, pulls = [], []
    for line in _lines(message):
        if match := _REVERTS_COMMIT.match(line):
            commits.append(match[1].lower())
        elif (link := _reverted_pull(line, repo)) and link[0] in _addresses(repo):
            pulls.append(link[1])
    return Reverts(tuple(dict.fromkeys(commits)), tuple(dict.fromkeys(pulls)))


def other_repositories(message: str, repo: Repo) -> set[str]:
    """The other names on the same host, in lower case, whose pull requests the message lands or reverts."""
    links = (_named_pull(line, repo) or _reverted_pull(line, repo) for line in _lines(message))
    host = _address(repo.web_url, "")
    others = {link[0] for link in links if link and link[0].startswith(host)} - _addresses(repo)
    return set(filter(_REPO_NAME.fullmatch, (address.removeprefix(host) for address in others)))


def split_trailers(body: str) -> tuple[str, list[str]]:
    """A description, or a message below its subject, without its trailers; and those, one line each.

    They are what git reads in the last paragraph, and also sign-offs and their like further up.
    """
    text = unix_lines(body).rstrip()
    lines = text.split("\n")
    marks = overwrite(" " * len(text), find_spans(text), "q") if ":" in text else ""
    starts = accumulate((len(line) + 1 for line in lines), initial=0)
    prose = {index for index, start in enumerate(starts) if not marks.startswith("q", start)}
    last = _last_paragraph(lines)
    keyed = {index for index in last if _TRAILER.fullmatch(lines[index])}
    chosen = {i for i, line in enumerate(lines) if i in prose and _NAMES_A_PERSON.fullmatch(line.rstrip())}
    others = [index for index in last if index not in keyed and not _is_added_by_a_tool(lines[index])]
    if all(index > last.start and lines[index][0].isspace() for index in others):
        chosen |= keyed
    elif chosen & keyed:
        chosen |= keyed & prose
    else:
        chosen |= {index for index in keyed & prose if BOT_FIELD.match(lines[index])}

    kept: list[str] = []
    trailers: list[str] = []
    follows_one = False
    for index, line in enumerate(lines):
        if index in chosen:
            trailers.append(line.rstrip())
        elif follows_one and index in last and line[:1].isspace() and line.strip():
            trailers[-1] += f" {line.strip()}"
            continue
        elif line.strip() or not follows_one or (kept and kept[-1].strip()):
            kept.append(line)
        follows_one = index in chosen
    return "\n".join(kept).strip("\n").rstrip(), trailers


def trailers_of(message: str) -> list[str]:
    return split_trailers(message.partition("\n")[2])[1]


def co_authors(message: str) -> list[Person]:
    matches = filter(None, map(_CO_AUTHOR.fullmatch, _lines(message)))
    return distinct_people(Person(match[1].strip(), match[2]) for match in matches)


def distinct_people(people: Iterable[Person]) -> list[Person]:
    """The first person with each e-mail address."""
    by_email: dict[str, Person] = {}
    for person in people:
        by_email.setdefault(person.email.lower(), person)
    return list(by_email.values())


def has_differential_revision(body: str) -> bool:
    """Whether the PR is tied to a Phabricator diff. Lenient, because a miss would lift a hard check."""
    return any(_DIFFERENTIAL.search(line.partition("Differential Revision:")[2]) for line in _lines(body))


def _pull_trailers(message: str, repo: Repo) -> Iterator[int | None]:
    """The number in each PR trailer, or None for a PR of another repository."""
    for address, number in filter(None, (_named_pull(line, repo) for line in _lines(message))):
        yield number if address in _addresses(repo) and 0 < number <= _MAX_NUMBER else None


def _named_pull(line: str, repo: Repo) -> tuple[str, int] | None:
    if len(line) > _MAX_TRAILER:
        return None
    if match := _PULL_TRAILER.fullmatch(line.replace(": http://", ": https://", 1).removesuffix("/")):
        return _address(match["host"], f"{match['owner']}/{match['repo']}"), int(match["number"])
    if match := RE_GH_METADATA.fullmatch(line):
        return _address(repo.web_url, f"{match['owner']}/{match['repo']}"), int(match["number"])
    return None


def _reverted_pull(line: str, repo: Repo) -> tuple[str, int] | None:
    if match := _REVERTED_URL.match(line):
        return match[1].lower(), int(match[2])
    if match := _REVERTS_PULL.fullmatch(line):
        return _address(repo.web_url, match[1]), int(match[2])
    return None


def _last_paragraph(lines: list[str]) -> range:
    """With those after it that hold only what a tool has added."""
    start = len(lines)
    while start and _is_added_by_a_tool(lines[start - 1]):
        start -= 1
    while start and lines[start - 1].strip():
        start -= 1
    return range(start, len(lines))


def _is_added_by_a_tool(line: str) -> bool:
    return not line.strip() or line.startswith("(cherry picked from commit ") or bool(BOT_FIELD.match(line))


def _addresses(repo: Repo) -> set[str]:
    return {_address(repo.web_url, name) for name in (repo.name, *repo.former_names)}


def _address(web_url: str, repo: str) -> str:
    return f"{web_url.rpartition('://')[2].rstrip('/')}/{repo}".lower()


def _lines(message: str) -> list[str]:
    # Not splitlines(): git starts no line at a form feed or U+2028.
    return [line.rstrip() for line in message.split("\n")]
