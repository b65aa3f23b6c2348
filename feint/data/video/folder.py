"""Finding the file that a video id names."""

import glob
import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from feint.data.annotations.ids import split_suffix, vatex_source, video_key
from feint.errors import InputError


class VideoFolder:
    """A folder of videos, in which ids may leave out the extension and any subfolder."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"The videos folder {root} does not exist.")
        self.root = root

    def videos(self) -> list[Path]:
        """Every video below the folder, hidden files aside, in a fixed order."""
        found, visited = [], set()
        for folder, subfolders, names in os.walk(self.root, followlinks=True):
            # Datasets are often linked in, and a link may point back up.
            visited.add(os.path.realpath(folder))
            unvisited = (name for name in subfolders if os.path.realpath(Path(folder, name)) not in visited)
            subfolders[:] = sorted(name for name in unvisited if name[0] != ".")
            found += [
                Path(folder, name) for name in sorted(names) if name[0] != "." and split_suffix(name)[1]
            ]
        return found

    def find(self, video: str) -> Path | None:
        """The id's file, or None. An id that fits several files is an error."""
        if os.path.isfile(self.root / video):  # noqa: PTH113 (Path.is_file raises on overlong names)
            return self.root / video
        key, source = video_key(video), vatex_source(video)
        # Last comes the full-length download that a VATEX clip is to be cut from.
        names = [key, key.casefold(), f"*/{key}", *([source[0], f"*/{source[0]}"] if source else [])]
        matches = next((self._by_name[name] for name in names if name in self._by_name), [])
        if not matches and key.startswith(("/", "../")):
            beside = (self.root / key).parent.glob(f"{glob.escape(Path(key).name)}.*")
            matches = sorted(path for path in beside if video_key(path.name) == Path(key).name)
        if len(matches) > 1:
            matches = [path for path in matches if path.suffix.lower() == split_suffix(video)[1]] or matches
        if len(matches) > 1:
            raise InputError(
                f"The id {video} fits both {matches[0]} and {matches[1]}. Write its path in full."
            )
        return matches[0] if matches else None

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        names: dict[str, list[Path]] = defaultdict(list)
        for path in self.videos():
            key = video_key(path.relative_to(self.root).as_posix())
            for name in {key, key.casefold(), f"*/{key.rpartition('/')[2]}"}:
                names[name].append(path)
        return dict(names)
