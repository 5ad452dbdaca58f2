"""Parse the text of a configuration file as oslo.config does, and add or remove the pin."""
