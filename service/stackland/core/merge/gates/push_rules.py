"""The rules on who may push to a branch, and what. They bind a revert as they do a landing."""

from collections.abc import Mapping
from dataclasses import dataclass

from stackland.core.blockers import Blocker, Gate
from stackland.core.config.policy import People, Policy
from stackland.core.merge.gates.commit_rules import NewCommit, breaches
from stackland.core.repos.branch_rules import ALWAYS_MET, UNREADABLE, BranchRule, BranchRules, Kind
from stackland.core.repos.pulls import Repo
from stackland.core.text.markdown import code, codes


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why a rule refuses every merge, whatever the pull request."""

    why: str
    remedy: str = ""


def obstacle_of(rule: BranchRule, policy: Policy) -> Obstacle | None:
    match rule.name:
        case Kind.LOCK:
            return Obstacle("the branch is locked", "An admin can unlock it.")
        case Kind.UPDATE:
            return Obstacle(
                "only its bypass list may update the branch, and GitHub hides that list from the bot"
            )
        case Kind.SIGNATURES if not policy.signs:
            return Obstacle(
                "the bot's commits are not signed", "An operator can set `STACKLAND_SIGNING_KEY`."
            )
        case Kind.MERGE_QUEUE if policy.config.bot.landing != "queue":
            return Obstacle("the bot lands without a queue", "Set `landing: queue`.")
        case Kind.MERGE_METHODS if not {"squash", "rebase"}.intersection(rule.items):
            return Obstacle("the bot makes no merge commits", "Allow squashing.")
        case Kind.REVIEWERS if rule.team is None:
            return Obstacle("the App cannot see its team", "Give that team write access to the repository.")
        case name if name in UNREADABLE:
            return Obstacle("the bot cannot tell whether it is met")
        case name if name not in {*Kind, *ALWAYS_MET}:
            return Obstacle("the bot does not know it")
    return None


def how_to_bypass(rule: BranchRule) -> str:
    return f"To do without the rule, list {code(rule.name)} under `bypass_rules` in `.github/stackland.yml`."


def refusal(rule: BranchRule, repo: Repo, pull: int | None, why: str, remedy: str = "") -> Blocker:
    step = f"{remedy} {how_to_bypass(rule)}".strip()
    return Blocker(Gate.BRANCH_RULE, pull, f"It would break {rule.cited(repo)}: {why}.", step)


def binding_reverts(rules: BranchRules) -> BranchRules:
    """A revert has no pull request, so it needs no review or check."""
    return rules.without({Kind.PULL_REQUEST, Kind.CHECKS, Kind.MERGE_QUEUE, *UNREADABLE})


def push_gate(
    policy: Policy, repo: Repo, requester: str, people: People, commits: Mapping[int, NewCommit]
) -> list[Blocker]:
    """`commits` are those that would be pushed, by pull request. A force skips none of this."""
    rules = policy.branch_rules
    blockers = [
        refusal(rule, repo, None, obstacle.why, obstacle.remedy)
        for rule in rules
        if (obstacle := obstacle_of(rule, policy))
    ]
    for rule in rules.of(Kind.PUSHERS):
        if not people.is_maintainer(requester) and not any(people.includes(n, requester) for n in rule.items):
            allowed = f"{codes(rule.items, 8, 'or')}, or " if rule.items else ""
            remedy = f"Ask {allowed}a maintainer or an admin to give the command."
            blockers.append(
                refusal(rule, repo, None, f"{code(requester)} may not push to the branch", remedy)
            )
    return blockers + [
        refusal(breach.rule, repo, number, f"the commit for #{number} {breach.what}", breach.remedy)
        for number, new in commits.items()
        for breach in breaches(rules, new)
    ]
