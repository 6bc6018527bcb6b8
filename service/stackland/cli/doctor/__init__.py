"""`stackland doctor`: checks an installation, and changes nothing."""
