"""The parts of a plan, with one module for each. `planner.py` puts them in order."""
