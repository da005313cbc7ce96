"""A local file that a command writes: whole or not at all, and only over one of its own."""

from __future__ import annotations

import os
from pathlib import Path

from hashrec_spark.errors import ConfigError
from hashrec_spark.locations import is_uri


class Output:
    """Refuses at once what it would refuse after the work. The text begins with ``mark``."""

    def __init__(self, key: str, location: str, mark: str) -> None:
        self.key, self.path, self.mark = key, Path(location).expanduser(), mark
        if is_uri(location):
            raise ConfigError(f"{key} must be a path on the driver, not {location}.")
        self._check()

    def write(self, body: str) -> None:
        self._check()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        staged = self.path.with_name(f".{self.path.name}.{os.getpid()}")
        try:
            staged.write_text(self.mark + body, "utf-8")
            staged.replace(self.path)
        finally:
            staged.unlink(missing_ok=True)

    def _check(self) -> None:
        if self.path.exists() and not self._is_ours():
            raise ConfigError(
                f"{self.path} exists and was not written by this command. Remove it, or set "
                f"{self.key} to another path."
            )
        folder = next(parent for parent in self.path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise ConfigError(f"Cannot write in {folder}. Set {self.key} to another path.")

    def _is_ours(self) -> bool:
        if not self.path.is_file():
            return False
        with self.path.open(encoding="utf-8", errors="replace") as file:
            return file.read(len(self.mark)) == self.mark
