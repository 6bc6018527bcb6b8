"""From a `merge` request and a snapshot to a decision, and to the commits that would land."""
