"""What the lab takes from its host: namespaces, containers, commands and a network."""
