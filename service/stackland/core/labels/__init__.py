"""Which labels a pull request gets."""
