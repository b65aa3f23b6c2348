"""Finding the file that a video id names."""

import glob
import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from feint.config.data import VIDEO_SUFFIXES
from feint.data.annotations.ids import split_suffix, video_key, youtube_cut, youtube_id
from feint.errors import InputError
from feint.files import files_below

_YT_DLP_NAME = re.compile(r"\[[^\[\]/]+\]$")  # Title [id]


class VideoFolder:
    """A folder of videos, in which ids may leave out the extension and any subfolder."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"The videos folder {root} does not exist.")
        self.root, self._real_root = root, os.path.realpath(root).rstrip("/") + "/"
        self._identities: dict[str, set[str]] = {}

    def videos(self) -> list[Path]:
        """Every video below the folder, hidden files aside, in a fixed order."""
        return list(files_below(self.root, VIDEO_SUFFIXES))

    def find(self, video: str) -> Path | None:
        """The id's file, or None. An id that fits several files is an error."""
        matches = self.matches(video)
        if len(matches) > 1:
            raise InputError(
                f"The id {video} fits both {matches[0]} and {matches[1]}. Write its path in full."
            )
        return matches[0] if matches else None

    def identity(self, video: str) -> str | None:
        """The key of the id's file, whichever links lead to it, or None if there is no such file."""
        if len(found := self.identities(video)) > 1:
            self.find(video)
        return next(iter(found), None)

    def identities(self, video: str) -> set[str]:
        """Those of all the files that an id fits."""
        if video not in self._identities:
            self._identities[video] = {video_key(self._below_root(path)) for path in self.matches(video)}
        return self._identities[video]

    def _below_root(self, path: Path) -> str:
        real = os.path.realpath(path)
        if real.startswith(self._real_root):
            return real.removeprefix(self._real_root)
        return os.path.relpath(self._links.get(real, path), self.root)

    @cached_property
    def _links(self) -> dict[str, Path]:
        """The first name of each file, for those that are linked in from elsewhere."""
        return {os.path.realpath(path): path for path in reversed(self.videos())}

    def matches(self, video: str) -> list[Path]:
        """All the files that an id fits."""
        if os.path.isfile(self.root / video):  # noqa: PTH113 (Path.is_file raises on overlong names)
            return [self.root / video]
        key, source = video_key(video), youtube_cut(video)
        names = [key, key.casefold(), f"*/{key}", f"[{key}]"]
        if download := source[0] if source else youtube_id(key):  # in full length, under its YouTube id
            names += [download, f"*/{download}", f"[{download}]"]
        matches = next((self._by_name[name] for name in names if name in self._by_name), [])
        if not matches and (key.startswith("/") or ".." in key.split("/")):
            beside = (self.root / key).parent.glob(f"{glob.escape(Path(key).name)}.*")
            matches = sorted(path for path in beside if video_key(path.name) == Path(key).name)
        return [path for path in matches if path.suffix.lower() == split_suffix(video)[1]] or matches

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        names: dict[str, list[Path]] = defaultdict(list)
        for path in self.videos():
            key = video_key(path.relative_to(self.root).as_posix())
            for name in {key, key.casefold(), f"*/{key.rpartition('/')[2]}"}:
                names[name].append(path)
            if downloaded := _YT_DLP_NAME.search(key):
                names[downloaded[0]].append(path)
        return dict(names)
