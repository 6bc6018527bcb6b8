"""Whether this GitHub runs the bot's GraphQL queries, which an Enterprise Server's schema may not allow."""

import re
from collections.abc import Iterator

from stackland.core.doctor.diagnosis import Finding, fault, note, ok
from stackland.core.repos.pulls import RepoFacts
from stackland.github import queries
from stackland.github.errors import Declined
from stackland.github.needs import OLDEST_ENTERPRISE_SERVER
from stackland.github.session import NOT_UNDERSTOOD, Session, is_query
from stackland.github.users import reach_query

_SUBJECT = "GraphQL"
_OLDEST = "GitHub Enterprise Server {}.{}".format(*OLDEST_ENTERPRISE_SERVER)
_VARIABLE = re.compile(r"\$(\w+): (\[?\w+)[!\]]*!")
# GitHub checks a whole query against its schema before it finds that there is no such thing.
_NOTHING: dict[str, object] = {"String": "none", "Int": 1, "GitObjectID": "0" * 40, "ID": "none", "[ID": []}


def documents(pull: int = 1) -> dict[str, str]:
    """Every GraphQL document of the bot, by name."""
    constants = {
        name: value for name, value in vars(queries).items() if name[0].isupper() and isinstance(value, str)
    }
    return {
        "PULLS": queries.pulls([pull], with_gates=False),
        "PULLS_WITH_GATES": queries.pulls([pull], with_gates=True),
        "SIGN_IN": reach_query(1),
        **constants,
    }


def check_queries(session: Session, repo: RepoFacts) -> Iterator[Finding]:
    """Sends each, about the repository's newest pull request. Mutations are left out."""
    newest = session.call("GET", f"/repos/{repo.name}/pulls", params={"state": "all", "per_page": 1})
    version = newest.headers.get("x-github-enterprise-version", "")
    if version and tuple(map(int, re.findall(r"\d+", version))) < OLDEST_ENTERPRISE_SERVER:
        yield note(_SUBJECT, f"This is version {version}, which is not supported.", f"Upgrade to {_OLDEST}.")
    owner, name = repo.name.split("/")
    known = {"owner": owner, "name": name, "branch": repo.default_branch}
    number = newest.body[0]["number"] if newest.body else 1
    reads = {title: text for title, text in documents(number).items() if is_query(text)}
    faults = [found for title, text in reads.items() for found in _send(session, title, text, known)]
    yield from faults or [ok(_SUBJECT, f"GitHub runs all {len(reads)} of the bot's queries.")]


def _send(session: Session, title: str, text: str, known: dict[str, str]) -> Iterator[Finding]:
    variables = {name: known.get(name) or _NOTHING[kind] for name, kind in _VARIABLE.findall(text)}
    try:
        session.graphql(text, **variables)
    except Declined as error:
        if error.status == NOT_UNDERSTOOD:
            fix = f"Stackland needs {_OLDEST} or later. If this is one, report it as a bug in Stackland."
            yield fault(_SUBJECT, f"The query {title} fails. {error}", fix)
        elif error.status != 404 and title != "SIGN_IN":  # which is meant for a user's token
            yield fault(_SUBJECT, f"The query {title} fails. {error}", "Check the App's permissions.")
