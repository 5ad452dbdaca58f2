"""Whole-file reads and atomic writes that keep every byte, the mode, the owner and any symlink."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import tempfile

from .text import MAX_FILE_BYTES


def read(path: str, limit: int = MAX_FILE_BYTES) -> str:
    data = bytearray()
    with open(path, "rb") as file:
        # Read in pieces, because /proc/sys refuses one large read.
        while len(data) <= limit and (piece := file.read(2**17)):
            data += piece
    if len(data) > limit:
        raise OSError(errno.EFBIG, f"Over the limit of {limit // 2**20} MiB", path)
    return data.decode(errors="surrogateescape")


def write(path: str, text: str, limit: int = MAX_FILE_BYTES) -> None:
    """Replace the file atomically. A new file is world-readable, since no file that we create holds a secret."""
    data = text.encode(errors="surrogateescape")
    if len(data) > limit:  # `read` would refuse the file, so we could never unpin it.
        raise OSError(errno.EFBIG, f"The edit would take it over the limit of {limit // 2**20} MiB", path)
    target = os.path.realpath(path)
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".nova-rpc-pin-", suffix="~")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if os.path.exists(target):
                _copy_access(target, descriptor)
            else:
                os.fchmod(descriptor, 0o644)
            os.fsync(descriptor)
        os.replace(draft, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _copy_access(source: str, descriptor: int) -> None:
    before = os.stat(source)
    os.fchown(descriptor, before.st_uid, before.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(before.st_mode))
    # Copy ACLs and SELinux labels, where the system and the file system support them.
    with contextlib.suppress(OSError, AttributeError):
        for name in os.listxattr(source):
            os.setxattr(descriptor, name, os.getxattr(source, name))
