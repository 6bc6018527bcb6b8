"""Facts about a repository, as plain values: commits, pull requests, history and branch rules."""
