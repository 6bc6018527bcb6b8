"""What `stackland doctor` concludes from the facts that it has gathered."""
