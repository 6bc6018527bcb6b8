"""From a comment to a command, and who may give it."""
