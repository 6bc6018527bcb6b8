"""Catches up with what the bot did after the backup that its database was restored from."""
