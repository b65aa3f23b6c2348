"""Results that are costly to make, saved as they arrive so that a rerun finds them."""

import json
import os
import threading
import uuid
from pathlib import Path
from typing import Any


def cache_folder(chosen: Path | None, default_below: str = "") -> Path:
    """The folder that the user chose, or else feint's own in their cache."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return (chosen or Path(home, "feint", default_below)).expanduser()


class Journal:
    """A mapping on disk. Each process appends to a file of its own, which is safe on network file systems."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: dict[str, Any] = {}
        self._own = folder / f"{uuid.uuid4().hex}.jsonl"
        self._read_to: dict[Path, int] = {}
        self._writing = threading.Lock()

    def refresh(self) -> None:
        """Take in what earlier runs and parallel jobs have saved."""
        for path in sorted(self.folder.glob("*.jsonl")):
            with path.open("rb") as file:
                file.seek(self._read_to.get(path, 0))
                for line in file:
                    if not line.endswith(b"\n"):  # being written, or cut short by a kill
                        break
                    self._read_to[path] = self._read_to.get(path, 0) + len(line)
                    try:
                        key, value = json.loads(line)
                    except ValueError:  # damaged, so it is made again
                        continue
                    self.entries.setdefault(key, value)

    def save(self, key: str, value: Any) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)  # captions may be private
        with self._writing, self._own.open("a", encoding="utf-8") as file:
            file.write(json.dumps([key, value]) + "\n")
        self.entries[key] = value
