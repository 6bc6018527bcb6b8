"""Confirms commands with GitHub, and carries them out or hands them on."""
