"""The documents that the charm stored in format 1, for the compatibility tests.

Released code wrote `tests/fixtures/format-1`, so never edit a file there. Commit 6b15226 wrote `rolls`, which holds the
databags at six moments of an unpin. Commit f6ec468 wrote the rest.
"""

import json
from pathlib import Path

COMMIT = "6b15226"  # This commit is the last release that wrote format 1.
FIXTURES = Path(__file__).parents[2] / "tests/fixtures/format-1"


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())
