"""Runs the benchmark, prints its rows, and writes them with the raw figures to `build/bench.json`."""

from __future__ import annotations

import argparse
import dataclasses
import gc
import importlib.util
import json
import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Callable

from bench import juju
from bench.parts import LONG, QUICK, Part, Raw, say
from nova_rpc_pin import files
from rigs.judges import Judges, JudgeUnusable, find
from rigs.lab.cloud import LabUnavailable
from rigs.timed import real_costs

OUTPUT = Path(__file__).parents[2] / "build/bench.json"


def _take(key: str, measurement: Callable[[], Any]) -> Any:
    say(f"Measuring {key}")
    found = measurement()
    say(f"Measured {key}")
    return dataclasses.asdict(found) if dataclasses.is_dataclass(found) else found


def _measure(parts: list[Part]) -> Raw:
    raw: Raw = {"host": {"cores": os.cpu_count(), "python": platform.python_version()}}
    alone = {key: measurement for part in parts for key, measurement in part.alone.items()}
    for key, measurement in alone.items():
        raw[key] = _take(key, measurement)
    shared = {key: measurement for part in parts for key, measurement in part.shared(raw).items()}
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        raw.update(zip(shared, pool.map(_take, shared, shared.values())))
    return raw


def _run(parts: list[Part]) -> bool:
    """Measure these parts and report them. Return whether every row is within its limit, with no fault."""
    raw = _measure(parts)
    rows = [row for part in parts for row in part.rows(raw)]
    faults = [fault for part in parts for fault in part.faults(raw)]
    OUTPUT.parent.mkdir(exist_ok=True)
    files.write(str(OUTPUT), json.dumps({**{row.key: row.value for row in rows}, **raw}, indent=2) + "\n")
    print("", *rows, "", *faults, sep="\n")
    say("Wrote build/bench.json")
    return not faults and all(row.met for row in rows)


def _measure_real_costs(judges: Judges) -> None:
    files.write(str(real_costs.FILE), json.dumps(juju.measure(judges, say), indent=2) + "\n")
    say(f"Wrote {real_costs.FILE.name}, with which the simulation is charged")
    print(real_costs.FILE.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench")
    parser.add_argument("--only", choices=[*QUICK, *LONG, "juju"])
    parser.add_argument("--juju")
    parser.add_argument("--stock-charms")
    options = parser.parse_args()
    if (options.only == "juju") != bool(options.juju and options.stock_charms):
        sys.exit("ONLY=juju needs both JUJU and STOCK_CHARMS, and no other part of the benchmark takes them.")
    if options.only in (None, "unpin") and not importlib.util.find_spec("charmlibs"):
        sys.exit("The benchmark needs the packages in requirements-bench.txt, and so Python 3.10 or later.")
    gc.set_threshold(100_000)  # A thousand simulated machines make every collection slow.
    try:
        if options.only == "juju":
            _measure_real_costs(find(options.juju, options.stock_charms))
        elif options.only:
            sys.exit(not _run({**QUICK, **LONG}[options.only]))
        else:
            passed = _run([part for parts in QUICK.values() for part in parts])
            print(f"The long loads were not run. Run each with ONLY={', ONLY='.join(LONG)}.")
            sys.exit(not passed)
    except (JudgeUnusable, LabUnavailable) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
