"""Keeps the database and the mirrors small, and the roll-ups current."""
