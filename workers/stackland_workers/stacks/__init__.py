"""Reads stacks from git and GitHub."""
