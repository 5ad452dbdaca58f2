"""`make demo`: runs one upgrade and prints each step as it happens."""
