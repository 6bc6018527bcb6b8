"""The gates that reviews open or close."""

from collections.abc import Sequence
from dataclasses import dataclass

from stackland.core.blockers import Blocker, Gate
from stackland.core.config import MergeRule, covering_rules
from stackland.core.config.policy import People, Policy, RequiredCheck, Requirement
from stackland.core.merge.gates.review_rules import named_reviewers, review_faults
from stackland.core.merge.snapshot import PullFacts, Since
from stackland.core.repos.pulls import Pull, Repo, Review, ReviewState
from stackland.core.text.markdown import code, codes, link


@dataclass(frozen=True, slots=True)
class Approval:
    approvers: tuple[str, ...]
    blockers: tuple[Blocker, ...]
    alternatives: tuple[Requirement, ...]  # of each rule that it could land under. One is enough.


def verdicts(pull: Pull, state: ReviewState) -> list[Review]:
    """The reviews in this state that are their author's last word."""
    ordered = sorted(pull.reviews, key=lambda review: (review.submitted_at, review.id))
    last = {review.author: review for review in ordered}
    return [review for review in last.values() if review.state is state and review.author != pull.author]


def names_to_look_up(entry: PullFacts, policy: Policy) -> set[str]:
    return {name.lower() for name in _named_reviewers(entry, policy)} if entry.layer.pull.reviews else set()


def approval_gate(entry: PullFacts, policy: Policy, people: People) -> Approval:
    """The merge rules and the branch's own rules both have to be met."""
    approvals, lapsed = [], []
    for review in verdicts(entry.layer.pull, ReviewState.APPROVED):
        if why := _why_lapsed(review, entry, policy):
            lapsed.append(f" The approval of {code(review.author)} {why}, so a fresh approval is needed.")
        else:
            approvals.append(review)
    approvers = sorted((review.author for review in approvals), key=str.lower)

    faults, rules = review_faults(entry, approvals, policy, people), policy.config.rules
    covering = covering_rules(rules or (), entry.paths)
    met = [rule for rule in covering if _approves(rule, approvers, people)]
    if rules is not None and not met:
        faults.insert(0, _rule_fault(entry, rules, covering, people))
    if not faults and not any(map(people.is_writer, approvers)):
        faults = [(f"#{entry.number} has no approval from someone with write access.", "Ask for a review.")]

    alternatives = tuple(
        Requirement(
            (*map(RequiredCheck, rule.mandatory_checks_name), *policy.required_checks),
            rule.ignore_flaky_failures,
        )
        for rule in met or covering
    )
    blockers = tuple(
        Blocker(Gate.APPROVAL, entry.number, reason + ("" if index else "".join(lapsed)), step)
        for index, (reason, step) in enumerate(faults)
    )
    return Approval(tuple(approvers), blockers, alternatives or (Requirement(policy.required_checks),))


def differences(entry: PullFacts, approvers: Sequence[str], repo: Repo) -> tuple[str, ...]:
    """For the approvals that count although they were given for a different change."""
    notes = []
    for review in verdicts(entry.layer.pull, ReviewState.APPROVED):
        if review.author in approvers and (old := entry.outdated_reviews.get(review.id)):
            url = f"{repo.url}/compare/{old.commit}..{entry.change.head}" if old.commit else None
            see = f" See {link('the difference', url)}." if url else ""
            notes.append(f"#{entry.number} differs from what {code(review.author)} approved.{see}")
    return tuple(notes)


def change_request_gate(entry: PullFacts, policy: Policy, people: People) -> list[Blocker]:
    """Anyone can review a public repository, so only those who could have approved can object."""
    named = _named_reviewers(entry, policy)
    return [
        Blocker(
            Gate.CHANGE_REQUEST,
            entry.number,
            f"{code(review.author)} requested changes on #{entry.number}.",
            "Ask them to approve, or dismiss their review.",
            skipped_as=f"changes requested by {review.author}",
        )
        for review in verdicts(entry.layer.pull, ReviewState.CHANGES_REQUESTED)
        if people.is_writer(review.author) or any(people.includes(name, review.author) for name in named)
    ]


def _named_reviewers(entry: PullFacts, policy: Policy) -> set[str]:
    rules = covering_rules(policy.config.rules or (), entry.paths)
    return {name for rule in rules for name in rule.approved_by} | named_reviewers(entry, policy)


def _why_lapsed(review: Review, entry: PullFacts, policy: Policy) -> str | None:
    landing, revert = entry.layer.standing.landing, entry.layer.standing.revert
    if landing and revert:
        given = review.submitted_at
        if given < revert.committed_at or given <= landing.committed_at:
            return f"is from before the revert {revert.sha}"
    pull, old = entry.layer.pull, entry.outdated_reviews.get(review.id)
    if review.author.lower() in pull.awaited_reviewers:
        return "is from before their review was requested again"
    if old and old.since is Since.BASE_LOST_COMMITS:
        return "was for a different change: its base branch has since been rewritten or replaced"
    if old and (pull.from_fork or policy.strict_approvals or old.since is Since.PUSH_TO_OWN_CHERRY_PICK):
        return "was for a different change"
    return None


def _approves(rule: MergeRule, approvers: Sequence[str], people: People) -> bool:
    return rule.takes_any_writer or any(
        people.includes(name, login) for name in rule.approved_by for login in approvers
    )


def _rule_fault(
    entry: PullFacts, rules: Sequence[MergeRule], covering: Sequence[MergeRule], people: People
) -> tuple[str, str]:
    if not covering:
        reason = f"No merge rule covers all the files of #{entry.number}."
        if nearest := min(rules, key=lambda rule: len(rule.uncovered(entry.paths)), default=None):
            reason += (
                f" The nearest, {code(nearest.name)}, leaves out {codes(nearest.uncovered(entry.paths))}."
            )
        return reason, "Split the pull request, or have `.github/merge_rules.yaml` extended."
    choices = [f"{codes(rule.approved_by, 8, 'or')} (rule {code(rule.name)})" for rule in covering[:5]]
    if len(covering) > len(choices):
        choices.append(f"or an approver of {len(covering) - len(choices)} more rules")
    note = people.unread_note([name for rule in covering for name in rule.approved_by])
    return (
        f"#{entry.number} is not approved by anyone that its merge rules name.{note}",
        f"Ask for a review from {'; '.join(choices)}.",
    )
