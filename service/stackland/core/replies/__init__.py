"""The wording of the bot's comments."""
