"""This module records how much of the input was searched, and what was not read."""

from __future__ import annotations

import enum

MOST_LAYERS = 10
MOST_MEMBERS = 500_000
MOST_LISTED = 10_000
# A file may unpack to the allowance, plus this many times its own size. Logs compress 10 to 100 times.
ALLOWANCE = 2**30
MOST_EXPANSION = 1000


class Unread(enum.Enum):
    """Why a file was not read in full. A message gives the value after the file's name."""

    CUT = "it is cut short, so its end was not read"
    DAMAGED = "it is damaged, so part of it was not read"
    BINARY = "all or part of it is not UTF-8 text; if it is a log, convert it first, as with iconv"
    JOURNAL = "it is a binary journal; pipe `journalctl --file FILE` into this command"
    OTHER_FORMAT = "it is packed in a format other than gzip, xz, bzip2, tar or zip; unpack it first"
    ENCRYPTED = "it is encrypted; decrypt it first"
    TOO_DEEP = f"it is packed in more than {MOST_LAYERS} layers; unpack it first"
    TOO_LARGE = (
        f"it unpacks to more than {ALLOWANCE // 2**30} GiB plus {MOST_EXPANSION:,} times its size, "
        "so the rest was not read"
    )
    TOO_MANY = f"it has more than {MOST_MEMBERS:,} members, so the rest was not read"
    LINK = "it is a link to something that is not in the input"
    SPECIAL = "it is a device, socket or named pipe"
    NO_FILES = "it holds no log"
    CLOSED = "it is closed"
    NOT_A_LOG = "it is source code or documentation, which may quote errors that never happened"


class Coverage:
    def __init__(self) -> None:
        self.files = 0
        self.size = 0
        # Only the first reason is kept for each name, since any later one follows from it.
        self.unread: dict[str, str] = {}
        self.unlisted = 0
        # The first unread file that may have hidden an error, with the reason.
        self.first_gap: tuple[str, str] | None = None
        self.gaps = 0
        self._skipped: set[int] = set()  # Hashes take less memory than the names.
        self._last_file: str | None = None

    def count_file(self, name: str) -> None:
        """Count a file as searched. It counts once, even if packed data splits it into several runs of text."""
        self.files += name != self._last_file
        self._last_file = name

    def is_skipped(self, name: str) -> bool:
        return hash(name) in self._skipped

    def skip(self, name: str, reason: Unread | OSError) -> None:
        if self.is_skipped(name):
            return
        self._skipped.add(hash(name))
        text = reason.value if isinstance(reason, Unread) else reason.strerror or "it cannot be read"
        if reason is not Unread.NOT_A_LOG:
            self.gaps += 1
            self.first_gap = self.first_gap or (name, text)
        # Source code may fill only half of the list, so that it cannot crowd out a damaged log.
        room = MOST_LISTED // 2 if reason is Unread.NOT_A_LOG else MOST_LISTED
        if len(self.unread) < room:
            self.unread[name] = text
        else:
            self.unlisted += 1


def is_source_code(name: str) -> bool:
    """Return whether a file in a directory or an archive is left out. A crashdump has the code of every charm."""
    return name.endswith((".py", ".pyc", ".pyi", ".po", ".pot", ".mo", ".rst")) or (
        name.endswith(".md") and "/var/lib/juju/" in name
    )
