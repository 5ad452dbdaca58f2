"""A whole cloud in this process: the real charm code, on fake machines that keep their own true state."""

from .cloud import SimulatedCloud, simulated_cloud

__all__ = ["SimulatedCloud", "simulated_cloud"]
