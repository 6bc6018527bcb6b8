"""Puts the jobs together into a worker."""
