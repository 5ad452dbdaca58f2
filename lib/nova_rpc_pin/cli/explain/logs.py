"""This module runs `explain`: it searches the logs, prints the result and chooses the exit code."""

from __future__ import annotations

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, Sequence

from ...explain.tally import Tally
from ...text import printable
from .. import output
from . import printout
from .archives import Unpacker
from .coverage import Coverage, Unread
from .excerpts import Excerpts
from .hostnames import Hosts
from .printout import Explanation
from .walk import STANDARD_INPUT, Walk

_SEARCH_THREADS = 2  # More would only wait for Python's global lock.


def explain(options: argparse.Namespace) -> int:
    paths = options.logs or [STANDARD_INPUT]
    result = search(paths)
    covered = result.coverage
    # Where the only input is unreadable, the one line on standard error says all that there is to say.
    is_refused = (
        not result.findings and len(paths) == 1 and list(covered.unread) == paths and covered.files <= 1
    )
    if not is_refused:
        is_json = options.format == "json"
        output.say(printout.as_json(result) if is_json else printout.as_text(result, output.width()))
    if covered.gaps:
        output.complain(printable(printout.complaint(covered), 2000))
    if result.findings:
        return 0
    return 2 if covered.gaps else 1


def search(paths: Sequence[str]) -> Explanation:
    tally, covered, hosts = Tally(_calendar), Coverage(), Hosts()
    with ThreadPoolExecutor(_SEARCH_THREADS) as pool:
        excerpts = Excerpts(pool)

        def search_text(name: str, blocks: Iterator[bytes]) -> None:
            tally.read(excerpts.of(blocks), name)

        for name, blocks in Walk(paths, covered, hosts).files():
            Unpacker(name, search_text, covered, hosts).read(blocks)
    if not covered.files and not covered.gaps:
        covered.skip(paths[0], Unread.NO_FILES)
    return Explanation(tally.findings(), tally.left_out, excerpts.events, covered, hosts)


def _calendar(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(seconds))
