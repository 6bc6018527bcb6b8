"""Reverts, cherry-picks, rebases and labels on request."""
