"""How a cloud comes to be: from the stand-ins or from the stock charms, or as a copy of one that has settled."""
