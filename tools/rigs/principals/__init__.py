"""Stand-ins for the stock OpenStack charms. They know nothing of nova-rpc-pin."""
