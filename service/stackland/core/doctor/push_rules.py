"""Whether a branch's rules let the App push new commits that no pull request holds."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from stackland.core.doctor.diagnosis import Finding, cannot_tell, fault, ok

_BRANCH_LIFE = {"creation", "deletion"}
_HARMLESS = {"non_fast_forward", "required_linear_history", "copilot_code_review"}
_STOPPING = {
    "update",
    "pull_request",
    "required_status_checks",
    "required_signatures",
    "required_deployments",
    "merge_queue",
    "workflows",
    "code_scanning",
}
_BYPASS = 'put the App on its bypass list, as "Always allow".'
_MOVE = f"Move this requirement to a ruleset (Settings, Rules), and {_BYPASS}"


@dataclass(frozen=True, slots=True)
class Ruleset:
    name: str
    rules: tuple[str, ...]
    app_bypasses: bool | None  # None: GitHub does not say
    id: int = 0


@dataclass(frozen=True, slots=True)
class Classic:
    needs_pull: bool = False
    app_skips_pull: bool = False
    needs_checks: bool = False
    keeps_app_out: bool = False
    locked: bool = False
    needs_signatures: bool = False


def judge(
    repo: str, branch: str, rulesets: Sequence[Ruleset], classic: Classic | None, *, signs: bool = False
) -> list[Finding]:
    harmless = _BRANCH_LIFE | ({"required_signatures"} if signs else set())
    classic = replace(classic, needs_signatures=False) if classic and signs else classic
    found = [finding for ruleset in rulesets for finding in _of_ruleset(repo, branch, ruleset, harmless)]
    found += _of_classic(repo, f"The protection of {branch}", classic) if classic else ()
    return found or [ok(repo, f"No branch rule keeps the App from pushing to {branch}.")]


def judge_queue(repo: str, branches: str, rulesets: Sequence[Ruleset]) -> list[Finding]:
    """Its branches are also created and deleted."""
    found = [finding for ruleset in rulesets for finding in _of_ruleset(repo, branches, ruleset)]
    return found or [ok(repo, f"No ruleset keeps the App from creating and deleting {branches}.")]


def _of_ruleset(repo: str, branch: str, ruleset: Ruleset, unmet: Set[str] = frozenset()) -> Iterator[Finding]:
    binding = sorted(set(ruleset.rules) - _HARMLESS - unmet)
    if ruleset.app_bypasses or not binding:
        return
    what = f"The ruleset {ruleset.name!r} binds {branch} ({', '.join(binding)})"
    fix = f"Open the ruleset (Settings, Rules), and {_BYPASS}"
    if ruleset.app_bypasses is None:
        yield cannot_tell(repo, f"{what}, and GitHub does not say whether the App bypasses it.", fix)
    elif (_STOPPING | _BRANCH_LIFE).intersection(binding):
        yield fault(repo, f"{what}, and the App's pushes do not bypass it.", fix)
    else:
        yield cannot_tell(repo, f"{what}. Whether a push passes depends on its commits.", fix)


def _of_classic(repo: str, what: str, classic: Classic) -> Iterator[Finding]:
    if classic.locked:
        yield fault(repo, f"{what} locks it.", 'Turn off "Lock branch" (Settings, Branches).')
    if classic.keeps_app_out:
        yield fault(repo, f"{what} restricts who can push.", "Add the App to that list (Settings, Branches).")
    if classic.needs_signatures:
        yield fault(
            repo, f"{what} requires signed commits, and the bot's are not.", "Set STACKLAND_SIGNING_KEY."
        )
    if classic.needs_pull and not classic.app_skips_pull:
        fix = 'Add the App under "Allow specified actors to bypass required pull requests", or use a ruleset.'
        yield fault(repo, f"{what} requires a pull request.", fix)
    if classic.needs_checks:
        text = f"{what} requires checks, which a new commit lacks."
        if classic.app_skips_pull:
            yield cannot_tell(repo, f"{text} GitHub does not say that the App's bypass covers them.", _MOVE)
        else:
            yield fault(repo, text, _MOVE)
