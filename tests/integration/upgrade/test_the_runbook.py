"""Every command of docs/tutorial/runbook.md, in order."""

import re
from pathlib import Path

from rigs.cloud import Layout

LAYOUT = Layout(controllers=2)
ON = ("simulated",)  # In the lab, the other stories take the same steps.
RUNBOOK = (Path(__file__).parents[3] / "docs/tutorial/runbook.md").read_text()


def test_the_cloud_ends_upgraded_and_unpinned_by_way_of_each_status_that_it_quotes(operator, cloud):
    commands, seen = re.findall(r"^\$ (.*)", RUNBOOK, re.MULTILINE), []
    for command in commands:
        operator.paste(command)
        seen.append(operator.status().partition(": ")[2])

    quoted = re.findall(r"`([^`\n]* 5 units[^`\n]*)`", RUNBOOK)
    assert len(quoted) == 4 and [status for status in quoted if status not in seen] == []
    assert seen[-1] == "gazpacho on 5 units, not pinned"
    assert operator.caps(*operator.units("nova-cloud-controller", "nova-compute")) == {"auto", None}
