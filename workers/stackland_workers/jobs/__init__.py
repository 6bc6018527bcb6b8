"""What every job runs on: Celery, leases and limits."""
