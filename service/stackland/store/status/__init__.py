"""The queries behind the status site and `/metrics`."""
