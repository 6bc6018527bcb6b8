"""The machine's GPUs, and what their driver says of them."""
