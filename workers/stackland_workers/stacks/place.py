"""Where a pull request sits: its merge base with the trunk, and the pull requests below it."""

import logging
from dataclasses import replace

from stackland.core.repos.pulls import PullSummary
from stackland.core.stacks.layers import MAX_STACK, ghstack_folder, name_commits
from stackland.git.errors import GitError
from stackland.store.summaries import StoredSummary
from stackland_workers.repos.git import branch_ref, pull_ref
from stackland_workers.repos.workspace import Workspace

log = logging.getLogger(__name__)


def locate(workspace: Workspace, pull: PullSummary, stored: StoredSummary) -> StoredSummary:
    """What git cannot say yet stays None. It costs an API call only where there are several trunks."""
    if workspace.repo.features.merge_branches:
        # The target decides whose failures can excuse it, so a webhook's word for it is not enough.
        read = workspace.github.pulls.read([pull.number], posts_since=workspace.db.now()).pulls
        if pull.number not in read:
            return stored
        pull = replace(read[pull.number].summary, head=pull.head)
    folder, mirror = ghstack_folder(pull.head_branch, pull.from_fork), workspace.mirror
    # A release branch's own commits are not the trunk's, so its failures are never excused by the trunk's.
    trunk = workspace.repo.trunk_for("" if folder else pull.base_branch)
    try:
        tip, refs = workspace.git.fetch_trunk(
            trunk, branch_ref(f"{folder}/*") if folder else pull_ref(pull.number)
        )
        if pull.head not in refs.values() and workspace.git.fetch_commits([pull.head]):
            return stored
        stored = replace(stored, merge_base=mirror.merge_base(tip, pull.head))
        workspace.history(trunk).index_up_to(tip)
        # ghstack opens a pull request before it pushes `orig`.
        if orig := refs.get(branch_ref(f"{folder}/orig")):
            commits = mirror.commits_between(tip, orig, MAX_STACK + 1)
            named, _ = name_commits(commits, pull.number, workspace.names.for_stack(commits or ()), trunk)
            return replace(stored, below=tuple(number for number in named if number != pull.number))
    except GitError as error:
        log.warning(
            "%s#%d: its merge base could not be looked up: %s", workspace.repo.name, pull.number, error
        )
        return stored
    return stored if folder else replace(stored, below=())
