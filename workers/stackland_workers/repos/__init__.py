"""What a job has of one repository: its mirror, its config and its trunk's history."""
