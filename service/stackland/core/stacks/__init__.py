"""Which pull requests make up a stack, before and after it lands."""
