"""Reads a commit's checks from GitHub."""

from stackland.core.checks.reports import Reports
from stackland.github.repository import RepoClient
from stackland.store.checks import checks
from stackland.store.merge import requests
from stackland_workers.repos.transaction import RepoDatabase


def read_checks(db: RepoDatabase, github: RepoClient, sha: str) -> Reports:
    """Also brings the stored results of the commit into line with GitHub's."""
    with db.read() as tx:
        mark = checks.bookmark(tx)
    reports = github.pulls.reports(sha)
    with db.write() as tx:
        requests.note_results(tx, tx.repo.id, checks.correct(tx, tx.repo.id, sha, reports, mark))
    return reports
