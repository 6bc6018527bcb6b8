"""The gates. Each is a function from facts to the blockers that explain why a request cannot land."""
