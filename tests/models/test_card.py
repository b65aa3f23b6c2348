"""The model card: what it tells, what it keeps to itself, and what people add to it."""

import json

import pytest
from huggingface_hub import ModelCard

from feint.config.export import ExportConfig
from feint.models.io.card import write_scores
from feint.models.io.export import export
from tests.tiny import tiny_model

RCAD = {"r1": 61.27, "questions": 1200, "intervals": {"r1": [55, 66.04]}}
SCORES = {"verbs|<b>": {"rcad": RCAD, "protocol": {"videos": 300, "overlap": 2}}}
CLUSTER = {"setup": ["export KEY=secret"], "account": "ada-lab"}
RELEASED = """---
base_model: owner/base
pipeline_tag: feature-extraction
tags:
- feint
- video-text-retrieval
---

# A video-text model

It embeds captions, and clips of 8 frames of 224 pixels prepared as preprocessing.json says; their cosine \
is the match. Load this folder with `feint.load`.

## Origin

```yaml
base model: owner/base
```

The licences of the base model and of the data apply to these weights.

## Data

Not recorded.

## Scores

| test set | task | R@1 | R@2 | R@3 | R@5 | R@10 | mean rank |
| --- | --- | --- | --- | --- | --- | --- | --- |
| old | RCAD | 100.0 |  |  |  |  |  |

Recalls are in percent.

## Recipe

```yaml
model: owner/base
cluster:
  setup:
  - export KEY=secret
  account: ada-lab
```
"""


def exported(folder, **card):
    export(tiny_model(), folder, ExportConfig(), None, {"base_model": "owner/base"} | card)
    return folder / "README.md"


def everything(folder):
    return (folder / "README.md").read_text() + (folder / "provenance.json").read_text()


def test_the_card_tells_origin_data_recipe_and_scores_and_nothing_private(tmp_path):
    data = {
        "annotations": "s3://ada:secret@bucket/set?token=secret",
        "videos": "/scratch/secret",
        "test": {"own": "/home/ada/c++/ada+bob/clips.csv"},
        "templates": ["in/out + {}"],
    }
    recipe = {"data": data, "train": {"objective": "lgt"}, "model": "```\n<script>", "cluster": CLUSTER}
    readme = exported(tmp_path / "m", recipe=recipe)
    assert "Not evaluated" in readme.read_text()
    write_scores(tmp_path / "m", SCORES)
    card = ModelCard.load(readme)
    assert card.data.base_model == "owner/base" and "Not evaluated" not in card.text
    for told in ("own: clips.csv", "s3://bucket/set", "objective: lgt", "in/out + {}", "````yaml"):
        assert told in card.text
    assert r"| verbs\|\<b\> | RCAD | 1,200 | 300 | 61.3 [55.0, 66.0] |" in card.text
    assert "trained on 2 of these clips" in card.text
    assert "ada" not in everything(tmp_path / "m") and "secret" not in everything(tmp_path / "m")


def test_a_model_of_two_local_folders_keeps_the_name_of_each(tmp_path):
    for folder in ("ada/video", "ada+bob/start"):
        (tmp_path / folder).mkdir(parents=True)
    for base, shown in [
        (f"flow:{tmp_path}/ada/video+{tmp_path}/ada/text", "flow:video+text"),
        (f"timm/vit+{tmp_path}/ada+bob/text", "timm/vit+text"),
        (f"{tmp_path}/ada+bob/start", "start"),
        (f"open_clip:RN50:{tmp_path}/ada/epoch_3.pt", "open_clip:RN50:epoch_3.pt"),
    ]:
        assert f"base model: {shown}\n" in exported(tmp_path / "m", base_model=base).read_text()


EDITS = [
    ("pipeline_tag:", "license: mit\npipeline_tag:"),
    ("- feint\n", "- feint\n- robots\n"),
    ("# A video-text model", "# Kitchen model"),
    ("\n## Recipe", "\nScored on night shifts only.\n\n## Recipe"),
    ("## Data\n", "## Data\n\nFilmed in 2024.\n"),
]


@pytest.mark.parametrize("written_by", ["the release", "this version"])
def test_what_a_person_adds_outlives_new_scores_and_a_new_export(tmp_path, written_by):
    readme = exported(folder := tmp_path / "m")
    if written_by == "the release":
        facts = {
            "frames": 8,
            "size": 224,
            "trained_videos": None,
            "format": "feint",
            "base_model": "owner/base",
        }
        facts |= {
            "recipe": {"model": "owner/base", "cluster": CLUSTER},
            "scores": {"old": {"rcad": {"r1": 100}}},
        }
        (folder / "provenance.json").write_text(json.dumps(facts))
        readme.write_text(RELEASED)
    text = readme.read_text()
    for old, new in EDITS:
        text = text.replace(old, new)
    readme.write_text(text + "\n## Licence\n\nFree for research.\n")

    for change, rows in [
        (lambda: write_scores(folder, SCORES), 3),
        (lambda: write_scores(folder, {"other": SCORES["verbs|<b>"]}), 3),
        (lambda: exported(folder, base_model="owner/next", step=7), 0),
    ]:
        change()
        card = ModelCard.load(readme)
        assert (card.data.license, card.data.tags) == ("mit", ["feint", "robots", "video-text-retrieval"])
        for own in (
            "# Kitchen model\n",
            "night shifts",
            "Filmed in 2024",
            "## Licence\n\nFree for research.",
        ):
            assert card.text.count(own) == 1
        assert (card.text.count("\n|"), card.text.count("Recalls are")) == (rows, rows > 0)
        assert "A video-text model" not in card.text and "secret" not in everything(folder)
    assert card.data.base_model == "owner/next" and "owner/base" not in card.content
