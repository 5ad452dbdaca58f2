"""Scrapes a simulated cloud every minute, and has the real promtool run the charm's rules over those series."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import agent, programs

if TYPE_CHECKING:
    from rigs.simulated import SimulatedCloud

_TOLD_APART_BY = "alertname, severity, juju_application, juju_unit, project"


class Promtool:
    def __init__(self, cloud: SimulatedCloud, directory: Path) -> None:
        self._cloud, self._directory = cloud, directory
        self._start = int(cloud.world.now)
        self._minutes: list[dict[str, int]] = []
        self._queries: list[dict[str, Any]] = []
        self._alerts: list[dict[str, Any]] = []
        self._scrape()

    def wait(self, minutes: int) -> None:
        for _ in range(minutes):
            self._cloud.pass_time(60 - (self._cloud.world.now - self._start) % 60)
            self._scrape()

    def wait_hours(self, hours: int) -> None:
        """Let hours pass with `update-status` about as seldom as Juju allows, which is also quicker to simulate."""
        for _ in range(hours):
            self.wait(1)
            self._cloud.world.now += 54 * 60
            self.wait(5)

    def expect(self, *firing: dict[str, str]) -> None:
        """Expect exactly these alerts to be firing now."""
        samples = [{"labels": _selector("", labels), "value": 1} for labels in firing]
        self.expect_of(f'count by ({_TOLD_APART_BY}) (ALERTS{{alertstate="firing"}})', samples)

    def expect_of(self, query: str, samples: list[dict[str, Any]]) -> None:
        self._queries.append({"expr": query, "eval_time": self._now, "exp_samples": samples})

    def expect_words(self, name: str, labels: dict[str, str], annotations: dict[str, str]) -> None:
        alerts = [{"exp_labels": labels, "exp_annotations": annotations}]
        self._alerts.append({"alertname": name, "eval_time": self._now, "exp_alerts": alerts})

    def objections(self) -> str:
        """Run promtool on the expectations so far. Return its output if any fails, and otherwise ""."""
        assert self._queries or self._alerts
        names = dict.fromkeys(name for minute in self._minutes for name in minute)
        test = {
            "interval": "1m",
            "input_series": [{"series": name, "values": self._values(name)} for name in names],
            "promql_expr_test": self._queries,
            "alert_rule_test": self._alerts,
        }
        (self._directory / "rules.yaml").write_text(json.dumps(agent.rules(self._cloud)))
        (self._directory / "test.yaml").write_text(
            json.dumps({"rule_files": ["rules.yaml"], "tests": [test]})
        )
        done = programs.run("promtool", "test", "rules", "test.yaml", cwd=self._directory)
        return done.stdout + done.stderr if done.returncode else ""

    @property
    def _now(self) -> str:
        return f"{len(self._minutes) - 1}m"

    def _scrape(self) -> None:
        """Record a scrape for the current minute. Any minutes skipped since the last scrape repeat its values."""
        while self._minutes and len(self._minutes) < (self._cloud.world.now - self._start) // 60:
            self._minutes.append(self._minutes[-1])
        found = {}
        for labels, text in agent.scrape(self._cloud):
            found[_selector("up", labels)] = int(text is not None)
            lines = (line for line in (text or "").splitlines() if not line.startswith("#"))
            for series, _, value in (line.rpartition(" ") for line in lines):
                name, _, own = series.partition("{")
                # promtool's clock starts at 0.
                shift = self._start if name.endswith("_timestamp_seconds") else 0
                found[_selector(name, labels, own[:-1])] = int(value) - shift
        self._minutes.append(found)

    def _values(self, name: str) -> str:
        """Return a series' values in promtool's notation.

        An agent marks a series as stale when it disappears. An agent that has died with its machine leaves only a gap.
        """
        unit = name[name.index('juju_unit="') :].split('"')[1]
        values, had = [], False
        for minute in self._minutes:
            marks = had and name not in minute and any(f'"{unit}"' in each for each in minute)
            values.append(str(minute.get(name, "stale" if marks else "_")))
            had = name in minute
        return " ".join(values)


def _selector(name: str, labels: dict[str, str], more: str = "") -> str:
    pairs = [*(f'{label}="{value}"' for label, value in labels.items()), more]
    return f"{name}{{{','.join(filter(None, pairs))}}}"
