"""How long to wait before trying or looking again."""

from datetime import timedelta

_MOST_DOUBLINGS = 20  # far beyond any `longest`, and it keeps the product from overflowing


def backoff(
    failures: int = 0,
    *,
    waited: timedelta = timedelta(),
    share: float = 1 / 2,
    shortest: timedelta = timedelta(seconds=1),
    longest: timedelta = timedelta(minutes=1),
) -> timedelta:
    """A retry's delay doubles with each failure. A poll's is a share of the time that it has waited."""
    doubled = shortest * (1 << min(failures, _MOST_DOUBLINGS))
    return min(max(doubled, waited * share), longest)
