"""GitHub's answers disagree for a moment after every push."""

from datetime import timedelta

from stackland.core.blockers import Blocker, Effect, Gate


class Unsettled(Exception):
    """No decision can be made yet. If that lasts longer than `patience`, the request is refused."""

    def __init__(self, pull: int, reason: str, next_step: str, patience: timedelta) -> None:
        super().__init__(reason)
        self.waiting = Blocker(Gate.STACK, pull, reason, effect=Effect.PENDING)
        self.refusal = Blocker(Gate.STACK, pull, reason, next_step)
        self.patience = patience


def lagging(number: int) -> Unsettled:
    reason = f"GitHub does not show the latest push to #{number} yet."
    return Unsettled(number, reason, "Push to it again if that lasts.", timedelta(minutes=10))


def half_submitted(number: int) -> Unsettled:
    reason = f"The stack of #{number} was pushed, but ghstack has not corrected its bases."
    return Unsettled(number, reason, "Run `ghstack submit` again.", timedelta(minutes=2))


def undated(number: int, *, may_come: bool) -> Unsettled:
    reason = f"#{number} was updated after the command, and GitHub does not say whether that was a push."
    return Unsettled(number, reason, "A new command settles it.", timedelta(minutes=1 if may_come else 0))
