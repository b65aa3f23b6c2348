"""The command that names each video's class."""

from pathlib import Path

from feint.config.annotations import AnnotationConfig
from feint.errors import InputError
from feint.files import write_json
from feint.outputs import PICTURE, check_output, json_figures
from feint.progress import note


def classify(
    model: str,
    *clips: str,
    labels: str | None = None,
    videos: Path | None = None,
    json: Path | None = None,
    picture: Path | None = None,
    overwrite: bool = False,
    trust_model: bool = False,
    reading: AnnotationConfig,
) -> None:
    """Name each video's action, with accuracy and confusion where the true classes are known.

    Args:
        model: A model folder, a run, a hub name or an official checkpoint.
        *clips: Video files or folders; or, with true classes, a folder of class folders or a labelled table.
        labels: The classes to choose among: a file with one a line, or names with commas between them. By
            default, those that the model was trained on and those of the clips.
        videos: The folder of a table's videos; by default the table's own.
        json: Write the predictions and figures to this file.
        picture: Draw the confusion matrix in this PNG file.
        overwrite: Replace the picture if it exists.
        trust_model: Let the model import the custom encoder class that it names.
    """
    inputs = [model, *clips, labels if labels and "," not in labels else None]
    check_output(json, json_figures("predictions"), inputs=[*inputs, picture])
    check_output(picture, PICTURE, overwrite=overwrite, inputs=inputs)
    from feint.eval.classification import classifying, display

    figures = classifying.classify(model, clips, labels, videos=videos, reading=reading, trust=trust_model)
    if json:
        write_json(json, figures)
    if picture and "confusion" in figures:
        display.write_picture(picture, figures)
        note(f"Wrote {picture}.")
    print(*display.text_lines(figures), sep="\n")
    if picture and "confusion" not in figures:
        raise InputError(
            f"{picture} is not drawn: it needs true classes, from class folders or a labelled table."
        )
