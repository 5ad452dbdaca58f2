"""The simulated cloud on a clock, on which hooks, jobs and calls of `juju` take as long as real ones would."""
