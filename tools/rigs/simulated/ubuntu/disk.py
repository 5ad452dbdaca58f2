"""A machine's files."""

from __future__ import annotations

from typing import Callable


class Disk:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.files: dict[str, str] = {}
        self.times: dict[str, float] = {}  # The modification time of each file and directory.
        self._entries: dict[str, set[str]] = {"": set()}
        self._clock = clock

    def write(self, path: str, text: str) -> None:
        self.files[path] = text
        self._enter(path)

    def remove(self, path: str) -> bool:
        """Remove a file or an empty directory. Return False if the path is neither."""
        if path not in self.times or self._entries.get(path):
            return False
        self.files.pop(path, None)
        self._entries.pop(path, None)
        del self.times[path]
        parent, _, name = path.rpartition("/")
        self._entries[parent].remove(name)
        return True

    def remove_tree(self, path: str) -> None:
        for name in self.names(path):
            self.remove_tree(f"{path}/{name}")
        self.remove(path)

    def names(self, directory: str) -> list[str]:
        return sorted(self._entries.get(directory, ()))

    def texts(self, directory: str, suffix: str = "") -> list[str]:
        """Return the texts of a directory's files, sorted by file name."""
        return [self.files[f"{directory}/{name}"] for name in self.names(directory) if name.endswith(suffix)]

    def _enter(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        if parent not in self._entries:
            self._entries[parent] = set()
            self._enter(parent)
        self._entries[parent].add(name)
        self.times[path] = self._clock()
