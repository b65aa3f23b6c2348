import json
from pathlib import Path
from typing import NamedTuple

import pytest

from feint.data.video.writer import write_video
from tests.eval.oracle import question, scenes

CLIPS = 48


class World(NamedTuple):
    videos: Path
    questions: list[dict]
    captions: list[dict]


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Clips in which four actions take turns, with rows that ask about them or only describe them."""
    videos = tmp_path_factory.mktemp("videos")
    questions = []
    for number, scene in enumerate(scenes(CLIPS)):
        write_video(videos / f"v{number}.mp4", scene.frames(16, 32))
        questions.append({"video": f"v{number}", **question(scene)})
    return World(videos, questions, [{"video": row["video"], "caption": row["caption"]} for row in questions])


@pytest.fixture
def jsonl(tmp_path):
    def write(rows, name="rows.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write
