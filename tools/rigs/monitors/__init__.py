"""What watches a simulated cloud: stand-ins for the COS agents and the nrpe charm, and the real programs that judge."""
