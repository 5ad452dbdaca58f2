"""The parts of the benchmark that put real Nova, or `explain`, under load."""
