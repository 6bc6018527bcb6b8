"""The merge queue's entries and candidates."""
