"""Monitoring for a simulated cloud: stand-ins for the COS agents and the nrpe charm, and real programs to test with."""
