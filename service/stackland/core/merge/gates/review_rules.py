"""The rules on who has to approve. Each fault is a reason and its next step."""

from collections.abc import Iterator, Sequence

from stackland.core.config.policy import People, Policy
from stackland.core.merge.snapshot import PullFacts
from stackland.core.repos.branch_rules import Kind
from stackland.core.repos.pulls import Review
from stackland.core.text.markdown import code, codes

Fault = tuple[str, str]

_COPILOT = ("copilot", "copilot-swe-agent[bot]")


def review_faults(
    entry: PullFacts, approvals: Sequence[Review], policy: Policy, people: People
) -> list[Fault]:
    counted = [review for review in approvals if people.is_writer(review.author)]
    logins = [review.author for review in counted]
    return [
        *_count(entry, logins, policy),
        *_code_owners(entry, logins, policy, people),
        *_teams(entry, logins, policy, people),
        *_last_push(entry, counted, policy),
    ]


def named_reviewers(entry: PullFacts, policy: Policy) -> set[str]:
    owners = {name for path in entry.paths for name in policy.owners_of(path)}
    return owners | {
        r.team for r in policy.branch_rules.of(Kind.REVIEWERS) if r.team and r.matching(entry.paths)
    }


def _count(entry: PullFacts, approvers: Sequence[str], policy: Policy) -> Iterator[Fault]:
    rules = policy.branch_rules
    needed = max((rule.number for rule in rules.of(Kind.APPROVALS)), default=0)
    if needed and rules.of(Kind.UNATTRIBUTED) and entry.layer.pull.author.lower() in _COPILOT:
        needed += 1
    if len(approvers) < needed:
        reason = (
            f"#{entry.number} has {len(approvers)} of the {needed} approvals from people with write access "
            f"that the branch requires (`{Kind.APPROVALS}`)."
        )
        yield reason, "Ask for a review."


def _code_owners(
    entry: PullFacts, approvers: Sequence[str], policy: Policy, people: People
) -> Iterator[Fault]:
    if policy.code_owners and (problem := policy.code_owners.problem):
        reason = f"The branch has the rule `{Kind.CODE_OWNERS}`, but its owners cannot be read"
        yield f"{reason}: {code(problem, 300)}.", "Correct that file on the branch."
    unreviewed: dict[tuple[str, ...], list[str]] = {}
    for path in entry.paths:
        owners = policy.owners_of(path)
        if owners and not any(people.includes(owner, login) for owner in owners for login in approvers):
            unreviewed.setdefault(owners, []).append(path)
    for owners, paths in unreviewed.items():
        reason = (
            f"#{entry.number} has no code owner's approval for {codes(paths, 5)}. "
            f"The branch requires one (`{Kind.CODE_OWNERS}`).{people.unread_note(owners)}"
        )
        if others := [
            owner for owner in owners if "/" in owner or not people.includes(owner, entry.layer.pull.author)
        ]:
            yield reason, f"Ask for a review from {codes(others, 8, 'or')}."
        else:
            yield reason, "Its author is the only owner, so have someone else open it, or add a second owner."


def _teams(entry: PullFacts, approvers: Sequence[str], policy: Policy, people: People) -> Iterator[Fault]:
    for rule in policy.branch_rules.of(Kind.REVIEWERS):
        if rule.team and (paths := rule.matching(entry.paths)):
            given = sum(people.includes(rule.team, login) for login in approvers)
            if given < rule.number:
                reason = (
                    f"#{entry.number} has {given} of the {rule.number} approvals from {code(rule.team)} that "
                    f"the branch requires for {codes(paths, 5)} (`{Kind.REVIEWERS}`)."
                )
                yield reason + people.unread_note([rule.team]), f"Ask for a review from {code(rule.team)}."


def _last_push(entry: PullFacts, approvals: Sequence[Review], policy: Policy) -> Iterator[Fault]:
    if not policy.branch_rules.of(Kind.LAST_PUSH):
        return
    current = {review.author.lower() for review in approvals if review.id not in entry.outdated_reviews}
    rule, pusher = f"`{Kind.LAST_PUSH}`", entry.last_pusher
    if pusher and not current - {pusher.lower()}:
        reason = (
            f"The last push to #{entry.number} needs the approval of someone other than {code(pusher)}, "
            f"who made it ({rule})."
        )
        yield reason, "Ask for a review of the change as it is now."
    elif not pusher and len(current) < 2:
        reason = (
            f"The last push to #{entry.number} needs the approval of someone who did not make it ({rule}), "
            "and GitHub does not show the bot who did."
        )
        yield reason, "Ask two people to approve the change as it is now."
