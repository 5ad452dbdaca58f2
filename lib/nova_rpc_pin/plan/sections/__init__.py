"""The parts of a plan, a module for each. `planner.py` puts them in order."""
