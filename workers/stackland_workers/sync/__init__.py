"""Keeps the stored facts in step with GitHub, by webhooks and by reads."""
