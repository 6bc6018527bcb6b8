"""Builds a request's commits on the trunk's tip, and looks at what came of it."""

from collections.abc import Sequence
from dataclasses import replace

from stackland.core.merge.snapshot import Snapshot, Trial
from stackland.core.repos.commits import Conflict, Pick
from stackland.git.culprit import conflict_culprit
from stackland.git.replay import build
from stackland.git.verify import stray_changes
from stackland_workers.merge.policy import new_commits
from stackland_workers.repos.config import config_at
from stackland_workers.repos.workspace import Workspace
from stackland_workers.stacks.parents import lost_edits


def try_on_trunk(
    workspace: Workspace, tip: str, snapshot: Snapshot, picks: Sequence[Pick]
) -> tuple[tuple[str, ...], Trial]:
    mirror, entries = workspace.mirror, snapshot.entries
    built = build(mirror, tip, picks)
    shas = {entry.number: sha for entry, sha in zip(entries, built.commits, strict=False)}
    trial = Trial(
        built.stopped,
        commits=new_commits(mirror, snapshot.policy.branch_rules, shas),
        lost_edits={
            entry.number: tuple(paths)
            for entry in entries
            if not entry.layer.orig
            and (paths := lost_edits(workspace.git, workspace.names, tip, entry.number, entry.change))
        },
    )
    if isinstance(built.stopped, Conflict):
        return built.commits, replace(trial, culprit=conflict_culprit(mirror, tip, picks, built.stopped))
    if built.stopped:
        return built.commits, trial
    strays = {
        entry.number: tuple(paths)
        for entry in entries
        if (paths := stray_changes(mirror, shas[entry.number], entry.change))
    }
    behind = tuple(
        entry.number
        for entry in entries
        if trial.commits[entry.number].commit.tree != mirror.commit(entry.change.head).tree
    )
    touches_config = any(path.startswith(".github") for entry in entries for path in entry.paths)
    is_default = snapshot.trunk == workspace.repo.default_branch
    problems = (
        config_at(workspace.mirror, built.commits[-1]).problems if touches_config and is_default else ()
    )
    return built.commits, replace(trial, strays=strays, behind=behind, config_problems=problems)
