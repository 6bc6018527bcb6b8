"""Issues that announce an outage, and may freeze merging."""

from collections.abc import Iterable
from dataclasses import dataclass

SEV_LABEL, BLOCKING_LABEL = "ci: sev", "merge blocking"


@dataclass(frozen=True, slots=True)
class Sev:
    issue: int
    title: str
    blocking: bool


def read_sev(issue: int, title: str, labels: Iterable[str]) -> Sev | None:
    names = {label.lower() for label in labels}
    return Sev(issue, title, BLOCKING_LABEL in names) if SEV_LABEL in names else None
