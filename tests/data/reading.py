"""Reading a file as a user would: with options as they are typed, and by following a refusal's advice."""

import json
import re
import shlex

from feint.config.annotations import AnnotationConfig
from feint.config.fields import build, nest
from feint.data.annotations.reader import read_annotations

_OPTION = r"--(?:columns\.\w+|format) (?:'[^']*'|[^\s']*[^\s'.,])"


def written(folder, content, name=None):
    """Text as a CSV file, and anything else as JSON."""
    path = folder / (name or ("a.csv" if isinstance(content, str) else "a.json"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def settings(options=""):
    typed = shlex.split(options)
    return build(
        AnnotationConfig, nest({key[2:]: value for key, value in zip(typed[::2], typed[1::2], strict=True)})
    )


def spans(path, options=""):
    return [
        (a.clip.video, a.clip.start, a.clip.end, a.caption) for a in read_annotations(path, settings(options))
    ]


def advice(error):
    """Each run of options in a message."""
    return re.findall(rf"{_OPTION}(?: {_OPTION})*", str(error))
