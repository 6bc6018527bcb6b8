"""Check results, by commit."""
