"""A set-up command's filtered way out to the network."""
