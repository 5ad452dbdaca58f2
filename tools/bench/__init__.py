"""`make bench`: what hooks cost, how long a large cloud takes to unpin, and whether it loses an operation."""
