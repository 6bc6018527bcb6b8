"""What to tell people about a bot that no webhook reaches."""


def how_slow(resync_seconds: float, recheck_seconds: float) -> str:
    return (
        f"Commands, pushes and freezes are noticed within {_span(resync_seconds)}. "
        f"A waiting merge sees its checks finish within {_span(recheck_seconds)}, or "
        f"{_span(recheck_seconds * 8)} after a long wait. A summary sees them within 5 to 60 minutes."
    )


def _span(seconds: float) -> str:
    return f"{seconds / 60:g} minutes" if seconds >= 120 and seconds % 60 == 0 else f"{seconds:g} seconds"
