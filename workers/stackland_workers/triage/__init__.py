"""Gathers the evidence for failed checks, and gets their verdicts."""
