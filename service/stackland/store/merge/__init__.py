"""Requests, and the pushes that land them."""
