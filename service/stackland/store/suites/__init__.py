"""Runs of suites, their shards, their results and their runners."""
