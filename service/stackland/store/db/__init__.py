"""Connections and transactions, and what every transaction can note."""
