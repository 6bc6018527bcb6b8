"""Takes a `merge` request from its evaluation to its push."""
