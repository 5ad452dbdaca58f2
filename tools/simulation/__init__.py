"""Random upgrades with faults, run through the real charm code. A seed decides everything."""
