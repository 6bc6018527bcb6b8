"""The bot's writes to GitHub, and the records that its replies carry."""
