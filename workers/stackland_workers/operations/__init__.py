"""Reverts, cherry-picks, rebases, labels on request, and the deleting of landed branches."""
