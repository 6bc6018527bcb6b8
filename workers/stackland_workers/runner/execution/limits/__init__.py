"""Holds shards to their limits on memory, disk and processes."""
