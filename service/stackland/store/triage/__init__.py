"""The evidence for failed checks, and their re-runs."""
