"""Writes to GitHub: putting them in the outbox, and sending them."""
