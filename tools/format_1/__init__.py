"""What was stored in format 1.

The released code itself wrote `tests/fixtures/format-1`, so never edit a file there. Commit 6b15226 wrote `rolls`,
which are its databags at six moments of an unpin, and commit f6ec468 the rest.
"""

import json
from pathlib import Path

COMMIT = "6b15226"  # The last release of this format.
FIXTURES = Path(__file__).parents[2] / "tests/fixtures/format-1"


def recorded(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())
