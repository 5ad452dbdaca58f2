"""What commit f6ec468 stored.

Its own code wrote `tests/fixtures/format-1`, so never edit a file there. The program that drove it is in the commit
that added them.
"""

import json
from pathlib import Path

COMMIT = "f6ec468"
FIXTURES = Path(__file__).parents[2] / "tests/fixtures/format-1"


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())
