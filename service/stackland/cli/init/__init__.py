"""`stackland init`, which writes a first `stackland.yml` from what a checkout holds."""
