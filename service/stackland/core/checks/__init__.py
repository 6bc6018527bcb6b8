"""What reported on a commit, and what a repository's workflows declare."""
