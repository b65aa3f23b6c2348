"""The vision-language model's own accuracy, on statements of pose that flow does not measure.

python benchmarks/diff_model.py WEIZMANN_FOLDER [options of feint diff-benchmark]

Each pair is one person's one-handed wave against another action of theirs, so the class gives the label.
"""

import json
import sys
import tempfile
from pathlib import Path

from feint.cli import main

# For each other action, statements and whether they are truer of it than of the one-handed wave.
STATEMENTS = {
    "bend": {
        "the person is more bent over": True,
        "the back is more upright": False,
        "the head is nearer the knees": True,
    },
    "wave2": {
        "more arms are in the air": True,
        "one arm hangs down more": False,
        "the pose is more symmetric": True,
    },
}

if __name__ == "__main__":
    records = []
    for person in range(4, 8):
        for action, statements in STATEMENTS.items():
            names = [action, "wave1"][:: 1 if person % 2 else -1]
            record = {
                "sample_key": f"{action}{person}",
                "action": action,
                "action_description": "a person exercising",
                "videos": [{"path": f"{name}/person{person:02d}_{name}.mp4"} for name in names],
                "differences_annotated": {n: {"description": text} for n, text in enumerate(statements)},
                "differences_gt": {
                    n: "ab"[(names[0] == action) != truer] for n, truer in enumerate(statements.values())
                },
            }
            records.append(json.dumps(record))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "records.jsonl")).write_text("\n".join(records))
        sys.exit(
            main(["diff-benchmark", str(path), "--videos", sys.argv[1], "--measure", "false", *sys.argv[2:]])
        )
