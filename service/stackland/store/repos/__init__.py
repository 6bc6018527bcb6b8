"""Repositories, their pull requests and their trunks."""
