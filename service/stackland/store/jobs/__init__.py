"""The work that is due: jobs, and webhook deliveries."""
