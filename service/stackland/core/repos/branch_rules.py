"""Classic protection and rulesets, as one list of rules under the names that rulesets use."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from pathspec import GitIgnoreSpec

from stackland.core.repos.pulls import Repo
from stackland.core.text.markdown import code, link


class Kind(StrEnum):
    """The rules that the bot knows."""

    PULL_REQUEST = "pull_request"
    APPROVALS = "required_approving_review_count"
    CODE_OWNERS = "require_code_owner_review"
    REVIEWERS = "required_reviewers"
    STALE_APPROVALS = "dismiss_stale_reviews_on_push"
    LAST_PUSH = "require_last_push_approval"
    UNATTRIBUTED = "require_extra_approval_for_unattributed_changes"
    CONVERSATIONS = "required_review_thread_resolution"
    MERGE_METHODS = "allowed_merge_methods"
    CHECKS = "required_status_checks"
    UP_TO_DATE = "strict_required_status_checks_policy"
    MERGE_QUEUE = "merge_queue"
    PUSHERS = "restrictions"
    LOCK = "lock_branch"
    UPDATE = "update"
    SIGNATURES = "required_signatures"
    MESSAGE = "commit_message_pattern"
    AUTHOR_EMAIL = "commit_author_email_pattern"
    COMMITTER_EMAIL = "committer_email_pattern"
    FILE_PATHS = "file_path_restriction"
    FILE_EXTENSIONS = "file_extension_restriction"
    PATH_LENGTH = "max_file_path_length"
    FILE_SIZE = "max_file_size"


# A fast-forward by commits with one parent each breaks none of these.
ALWAYS_MET = frozenset(
    {
        "creation",
        "deletion",
        "non_fast_forward",
        "required_linear_history",
        "branch_name_pattern",
        "tag_name_pattern",
        "copilot_code_review",
    }
)
# Only GitHub's own merge button can tell whether a pull request meets these.
UNREADABLE = frozenset(
    {
        "required_deployments",
        "workflows",
        "code_scanning",
        "code_quality",
        "code_coverage",
        "license_compliance_scanning",
    }
)


@dataclass(frozen=True, slots=True)
class TextPattern:
    operator: str
    pattern: str
    negate: bool = False


@dataclass(frozen=True, slots=True)
class BranchRule:
    name: str
    ruleset: int | None = None  # None for classic protection
    part_of: str = ""  # the rule type whose parameter it is
    number: int = 0  # a count or a limit
    items: tuple[str, ...] = ()  # file patterns, merge methods, or logins and `org/team` names
    checks: tuple[tuple[str, int | None], ...] = ()  # each name, and the App that it is pinned to
    team: str | None = None  # of required reviewers; None if the App cannot see it
    text: TextPattern | None = None

    def cited(self, repo: Repo) -> str:
        source = "branch protection"
        if self.ruleset is not None:
            source = link(f"ruleset {self.ruleset}", f"{repo.url}/rules/{self.ruleset}")
        return f"the rule {code(self.name)} ({source})"

    def is_bypassed(self, bypass_rules: Collection[str]) -> bool:
        return self.name in bypass_rules or self.part_of in bypass_rules

    def matching(self, paths: Iterable[str]) -> list[str]:
        """GitHub documents these patterns both as fnmatch's and as gitignore's. The latter match more."""
        spec = GitIgnoreSpec.from_lines(self.items, backend="re2")
        return [path for path in paths if spec.match_file(path)]


@dataclass(frozen=True, slots=True)
class BranchRules:
    rules: tuple[BranchRule, ...] = ()

    def __iter__(self) -> Iterator[BranchRule]:
        return iter(self.rules)

    def of(self, *kinds: Kind) -> list[BranchRule]:
        return [rule for rule in self.rules if rule.name in kinds]

    def without(self, bypass_rules: Collection[str]) -> "BranchRules":
        return BranchRules(tuple(rule for rule in self.rules if not rule.is_bypassed(bypass_rules)))
