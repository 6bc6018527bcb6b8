"""The tables. A change here needs a migration."""
