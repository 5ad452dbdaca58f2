"""`make simulate`: plays many runs, or prints everything that happens in a single run."""

from __future__ import annotations

import argparse
import functools
import gc
import multiprocessing
import os
import sys
import time
import traceback
from typing import Iterable, NamedTuple

from simulation import run
from simulation.upgrade import run as upgrade

PROGRESS_SECONDS = 30
STORIES = {"careless": run.simulate, "upgrade": upgrade.simulate, "killed": upgrade.simulate_kills}


class Outcome(NamedTuple):
    seed: int
    hooks: int = 0
    error: str | None = None


def attempt(story: str, seed: int) -> Outcome:
    try:
        return Outcome(seed, STORIES[story](seed))
    except Exception as error:
        return Outcome(seed, error=f"{type(error).__name__}: {error}")


def tune_garbage_collection() -> None:
    """Make CPython collect garbage every few hooks.

    Each hook leaves reference cycles behind, and they are cheapest to find while they are still in the CPU's cache.
    """
    if sys.implementation.name == "cpython":
        gc.freeze()
        gc.set_threshold(2000)


def tell(story: str, seed: int) -> None:
    try:
        STORIES[story](seed, print)
    except Exception:
        sys.exit(f"{traceback.format_exc()}0 passed, 1 failed")
    print("1 passed, 0 failed")


def follow(story: str, outcomes: Iterable[Outcome], runs: int) -> list[int]:
    """Print each failure as it comes, and progress now and then. Return the seeds that failed."""
    failed, hooks = [], 0
    began = shown = time.monotonic()
    for done, outcome in enumerate(outcomes, 1):
        hooks, now = hooks + outcome.hooks, time.monotonic()
        if outcome.error:
            failed.append(outcome.seed)
            print(
                f"{outcome.error}\n  replay with: make simulate STORY={story} SEED={outcome.seed} RUNS=1",
                flush=True,
            )
        if now - shown >= PROGRESS_SECONDS or done == runs:
            shown = now
            print(
                f"{done} of {runs} runs, {len(failed)} failed, {hooks} hooks, {now - began:.0f} s", flush=True
            )
    return sorted(failed)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make simulate")
    parser.add_argument(
        "--seed", type=int, default=0, help="of the first run; each further run takes the next"
    )
    parser.add_argument("--runs", type=positive, default=100, help="a single run tells its whole story")
    parser.add_argument(
        "--jobs", type=positive, default=os.cpu_count(), help="how many runs at once; by default, one a core"
    )
    parser.add_argument("--story", choices=STORIES, default="careless", help="who upgrades the cloud")
    options = parser.parse_args()
    if options.runs == 1:
        tell(options.story, options.seed)
        return
    seeds = range(options.seed, options.seed + options.runs)
    # Only a forked worker has this module's functions, and from Python 3.14 fork is not the default.
    with multiprocessing.get_context("fork").Pool(options.jobs, tune_garbage_collection) as pool:
        failed = follow(
            options.story, pool.imap_unordered(functools.partial(attempt, options.story), seeds), options.runs
        )
    print(f"{options.runs - len(failed)} passed, {len(failed)} failed")
    if failed:
        sys.exit(f"Failed seeds: {' '.join(map(str, failed))}")


if __name__ == "__main__":
    main()
