"""Deploys a cloud with the stand-in charms or the stock charms, or boots a saved copy of a settled cloud."""
