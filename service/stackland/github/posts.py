"""Comments and reviews through REST, for what a read of pull requests cannot give."""

from datetime import datetime, timedelta

from stackland.core.repos.pulls import Medium, Post
from stackland.github.errors import Declined, ignoring
from stackland.github.events import read_post
from stackland.github.repository import RepoClient


def issue_posts(github: RepoClient, number: int, since: datetime) -> list[Post]:
    """Also those of that very second, which GitHub may leave out. None for an issue that is gone."""
    listed = []
    with ignoring(404, 410):
        listed = [post.node_id for post in github.issues.posts(number, since - timedelta(seconds=1))]
    # Only GraphQL tells an edit from other updates, and gives the bot's reactions without a call for each.
    return github.pulls.comments(number, listed)


def post_exists(github: RepoClient, repo_name: str, post: Post) -> bool:
    """Whether GitHub has it, by that author and in that conversation."""
    is_review = post.medium is Medium.REVIEW
    path = f"pulls/{post.number}/reviews" if is_review else "issues/comments"
    try:
        item = github.session.call("GET", f"/repos/{repo_name}/{path}/{post.id}").body
    except Declined:
        return False
    real = read_post(post.medium, item, post.number, "submitted_at" if is_review else "created_at")
    here = real.url.partition("#")[0].endswith(f"/{post.number}")
    return here and (real.author, real.node_id) == (post.author, post.node_id)
