"""The text of a configuration file: reading it as oslo.config does, and putting the pin in and out."""
