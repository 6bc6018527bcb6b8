"""`stackland setup`: creates the GitHub App, and stores its secrets."""
