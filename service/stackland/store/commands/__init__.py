"""Commands, and the dry runs during which none counted."""
