"""Whether ghstack is still in the middle of submitting a pull request."""

from stackland.core.repos.pulls import Pull, is_being_submitted
from stackland.core.stacks.layers import folder_of, is_direct


def awaits_stack_list(pull: Pull) -> bool:
    """In direct mode the list is a comment, which ghstack fills in last of all."""
    if is_being_submitted(pull.body):
        return True
    own = (post.body for post in pull.posts if post.author == pull.author)
    return bool(folder_of(pull)) and is_direct(pull) and any(map(is_being_submitted, own))
