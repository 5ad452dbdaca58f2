"""From blocks of text to the plain lines that may matter. Most of a log is passed over here, quickly."""

from __future__ import annotations

import re
from typing import Iterable, Iterator

from . import wordings

# A block holds any traceback that we need whole. A line that is longer than several is cut into pieces.
BLOCK = 2**16
LONGEST_LINE = 4 * BLOCK

# Colour, as a terminal gets it, and as rsyslog, JSON, apache2 and `cat -v` spell it.
_COLOUR = re.compile(r"(?:\x1b|#033|\\u001b|\\x1b|\^\[)\[[0-9;?]{0,20}[A-Za-z]")
_SIGNS_OF_COLOUR = ("\x1b", "#033", "\\u001b", "\\x1b", "^[")
# journalctl's JSON gives a message that has colour as a list of its bytes.
_CLUES = (*wordings.CLUES, '"MESSAGE":[')
_SEAM = 1000


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text) if any(sign in text for sign in _SIGNS_OF_COLOUR) else text


def has_clue(text: str) -> bool:
    letters = wordings.squashed(without_colour(text))
    return any(clue in letters for clue in _CLUES)


def worth_reading(blocks: Iterable[str]) -> Iterator[str]:
    """The blocks that have a clue to an error, each with the one before and the one after."""
    previous, previous_had_clue, previous_was_given = "", False, True
    for block in blocks:
        this_has_clue = has_clue(previous[-_SEAM:] + block)
        if this_has_clue and not previous_was_given:
            yield "\n" + previous
        is_given = this_has_clue or previous_had_clue
        if is_given:
            yield block
        previous, previous_had_clue, previous_was_given = block, this_has_clue, is_given


def split(blocks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        *whole, rest = (rest + block).split("\n")
        yield from whole
        if len(rest) > LONGEST_LINE:
            yield rest
            rest = ""
    if rest:
        yield rest
