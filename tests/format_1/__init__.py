"""What commit f6ec468 stored. Its own code wrote `tests/fixtures/format-1`: never edit a file there by hand."""

import json
from pathlib import Path

COMMIT = "f6ec468"
FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())
