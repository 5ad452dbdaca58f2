"""Pin Nova's and Ironic's RPC versions for the length of a rolling upgrade."""
