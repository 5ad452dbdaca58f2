"""`make demo`: one upgrade, told as it happens."""
