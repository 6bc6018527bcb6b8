"""The jobs that move or follow a trunk."""
