"""A lab of Debian's own Nova packages, with their units, init wrapper and maintainer scripts."""
