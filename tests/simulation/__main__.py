import argparse
import multiprocessing
import sys
import time
import traceback

from simulation.run import simulate


def attempt(seed: int) -> tuple:
    try:
        return seed, simulate(seed), None
    except Exception as error:
        return seed, 0, f"{type(error).__name__}: {error}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="make simulate")
    parser.add_argument(
        "--seed", type=int, default=0, help="of the first run; each further run takes the next"
    )
    parser.add_argument("--runs", type=int, default=100, help="a single run tells its whole story")
    parser.add_argument("--processes", type=int)
    options, began = parser.parse_args(), time.monotonic()
    if options.runs == 1:
        try:
            simulate(options.seed, print)
        except Exception:
            sys.exit(f"{traceback.format_exc()}0 passed, 1 failed")
        print("1 passed, 0 failed")
        return
    failed = hooks = 0
    # A run leaves classes and caches behind, so workers are renewed.
    with multiprocessing.Pool(options.processes, maxtasksperchild=50) as pool:
        for done, (seed, count, error) in enumerate(
            pool.imap(attempt, range(options.seed, options.seed + options.runs)), 1
        ):
            hooks += count
            if error:
                failed += 1
                print(f"{error}\n  replay with: make simulate SEED={seed} RUNS=1", flush=True)
            if done % 100 == 0 or done == options.runs:
                print(f"{done} runs, {hooks} hooks, {time.monotonic() - began:.0f} s", flush=True)
    print(f"{options.runs - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
