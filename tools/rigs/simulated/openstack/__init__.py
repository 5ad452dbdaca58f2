"""The simulated Nova and Ironic: their databases, their guests, and the calls between their services."""
