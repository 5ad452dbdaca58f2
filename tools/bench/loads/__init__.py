"""The parts of the benchmark that put real Nova under load."""
